"""Tell from the training chips how many bands a model takes."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from sar_runtime.chips import ReadOptions
from sar_runtime.chips.layout import MAX_BANDS, Pixels, paired
from sar_runtime.chips.readers.colourmaps import levels
from sar_runtime.errors import InvalidChipError, SarError, option
from sar_train.data.sample import Sample

_STRAYS = 0.2
"""Up to this share of the chips may be unlike the rest. Loading names them and leaves them out."""
_MARKS = 0.1
"""Up to this share of a grey picture may be in colour, as a frame or a caption is."""
_ROUNDING = 3
"""The 8-bit levels by which compression may set a grey pixel's colours apart."""
_SIGNED = 0.3, 0.7
"""I and Q are each negative about half of the time."""


def count_bands(sample: Sample, read: ReadOptions) -> int:
    """1 unless the bands really differ."""
    # C×H×W is one chip if nearly every file agrees, and else a short stack among longer ones.
    for bands in (MAX_BANDS, 1):
        rasters = sample.read(read.with_bands(bands))
        chips = {name: _bands(raster.pixels, read) for _, name, raster in rasters}
        differing = [chip for chip in chips.values() if _differ(chip)]
        if len(differing) <= _STRAYS * len(chips):
            return 1
        counts = Counter(chip.shape[2] for chip in chips.values())
        count, alike = counts.most_common(1)[0]
        if alike >= (1 - _STRAYS) * len(chips):
            if read.scale != "db":
                _refuse_i_and_q([chip for chip in differing if chip.shape[2] == count])
            return count if count <= MAX_BANDS else 1
    examples = {chip.shape[2]: name for name, chip in chips.items()}
    kinds = "; ".join(f"{n} with {each}, such as {examples[each]}" for each, n in counts.items())
    raise SarError(
        f"the chips differ in their number of bands (of those looked at, {kinds}): keep one "
        f"kind, or take one band of each with {option('band')}"
    )


def _bands(pixels: Pixels, read: ReadOptions) -> Pixels:
    """H×W×C, without a fourth band that is opacity."""
    values = np.asarray(paired(np.atleast_3d(pixels), read))
    if values.shape[2] == 4:
        last = values[..., 3]
        ends = last.dtype.kind == "u" and np.isin(last, (0, np.iinfo(last.dtype).max)).mean() > 0.9
        if last.min() == last.max() or (ends and np.median(last[last > 0]) == last.max()):
            return values[..., :3]
    return values


def _differ(chip: Pixels) -> bool:
    """Whether its bands hold more than one grey image, plain or through a colour map."""
    if chip.shape[2] == 1:
        return False
    pixels = chip[np.isfinite(chip).all(2) & chip.any(2)]
    if chip.dtype != np.uint8:
        return bool((pixels != pixels[:, :1]).any(1).sum() > _MARKS * len(pixels))
    if (np.ptp(pixels, axis=1) > _ROUNDING).sum() <= _MARKS * len(pixels):
        return False
    # A colour bar or a frame may lie around a mapped picture.
    top, left = (side // 4 for side in chip.shape[:2])
    middle = chip[top : len(chip) - top, left : chip.shape[1] - left]
    try:
        return chip.shape[2] != 3 or levels(middle) is None
    except InvalidChipError:  # It is a map, and loading says what is wrong with it.
        return False


def _refuse_i_and_q(chips: Sequence[Pixels]) -> None:
    if not chips or chips[0].shape[2] % 2 or any(chip.dtype.kind == "c" for chip in chips):
        return
    negative = [(chip < 0).sum((0, 1)) / (abs(chip) > 0).sum((0, 1)).clip(1) for chip in chips]
    shares = np.median(negative, 0)
    if _SIGNED[0] < shares.min() and shares.max() < _SIGNED[1]:
        raise SarError(
            f"the chips' {len(shares)} bands are negative half of the time, as I and Q are: say "
            f"{option('iq', True)}, or {option('scale', 'db')} if they are polarisations in "
            "decibels"
        )
