"""Read a model's chips again as the finder needs them: at their own size, with their ground."""

import math
import statistics
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import avg_pool2d

from sar_runtime.chips import ReadOptions, fit_raster, read_rasters
from sar_runtime.chips.hashes import chip_hash
from sar_runtime.chips.options import as_trained
from sar_runtime.chips.readers import Raster
from sar_runtime.description import ChipSpec
from sar_runtime.errors import InvalidChipError, SarError
from sar_runtime.progress import track
from sar_train.augment.windows import background
from sar_train.data.shadows import find_shadows
from sar_train.finder.network import mixed, pooling

_MOST, _SAMPLE = 4000, 200
_MISSING = "most of the chips that made this model are not there, or do not give amplitude"
_WIDEST = 64
"""Of a window, in pooled pixels. The network sees no further."""
_EMPTY = 1e-4
"""A band with less of the ground's amplitude holds nothing, as the third of a composite may."""


@dataclass(frozen=True)
class ChipFiles:
    """Files that hold a model's chips, among any others, and the hashes of its two sets."""

    paths: Sequence[str]
    spec: ChipSpec
    read: ReadOptions
    training: Collection[str]
    held: Collection[str]


class Targets(NamedTuple):
    training: Tensor
    """N×1×H×H amplitude about each target, averaged to `fine` pixels for a pooled one."""
    held: Tensor
    side: int
    """Of a chip in the files' pixels: the crop, or the typical chip that is resized."""
    pool: int
    fine: int
    turns: int | None
    """Anticlockwise quarter turns that bring the range direction to up. None if it is unknown."""
    mix: Tensor | None
    """The weights by which several bands were made one."""


def crop_spec(spec: ChipSpec, side: int) -> ChipSpec:
    """Reads amplitude as the model's input lies, and at the size of the model's files."""
    return replace(spec, size=side, fit="crop", eight_bit=False, calibrated=False)


def read_targets(files: ChipFiles) -> Targets:
    side = files.spec.size if files.spec.fit == "crop" else _typical_side(files)
    pool = pooling(side)
    fine = min(pool, 2)
    width = 2 * pool * math.ceil(min(1.5 * side / pool, _WIDEST) / 2)
    inner = min(width, side - side % 2)
    crop, margin = crop_spec(files.spec, inner), (width - inner) // 2
    # Hashes are as good as random, so the first of them are a fair sample, in any folder.
    sets = [sorted(hashes)[:_MOST] for hashes in (files.training, files.held)]
    wanted, windows = {*sets[0], *sets[1]}, {}
    for digest, raster in _hashed(files, track("reading", files.paths)):
        with suppress(InvalidChipError):
            if digest in wanted:
                window = fit_raster(raster, crop, files.read, margin, quiet=True)
                bands = torch.from_numpy(window).view(-1, width, width)
                windows[digest] = avg_pool2d(bands, pool // fine)
    training, held = ([windows[each] for each in hashes if each in windows] for hashes in sets)
    if 2 * len(training) <= len(sets[0]) or 2 * len(held) <= len(sets[1]):
        raise SarError(_MISSING)
    mix = _mix(torch.stack(training[:_SAMPLE])) if files.spec.bands > 1 else None
    stacked, others = (mixed(torch.stack(each), mix) for each in (training, held))
    return Targets(stacked, others, side, pool, fine, _turns(files.spec, stacked), mix)


def _mix(windows: Tensor) -> Tensor:
    """Each band counts by its contrast with its own usual ground, however weak that is."""
    grounds = background(windows.flatten(0, 1)).view(windows.shape[:2])
    shares = (grounds / grounds.sum(1, keepdim=True)).mean(0)
    weights = torch.where(shares > _EMPTY, 1 / shares, 0)
    return weights / weights.sum()


def _hashed(files: ChipFiles, paths: Iterator[str]) -> Iterator[tuple[str, Raster]]:
    for path in paths:
        for _, raster in read_rasters(path, as_trained(files.read, files.spec)):
            with suppress(InvalidChipError):
                if isinstance(raster, Raster):
                    yield chip_hash(fit_raster(raster, files.spec, files.read, quiet=True)), raster


def _typical_side(files: ChipFiles) -> int:
    sides = [
        math.sqrt(math.prod(raster.pixels.shape[:2]))
        for digest, raster in _hashed(files, track("measuring", files.paths))
        if digest in files.training
    ]
    if not sides:
        raise SarError(_MISSING)
    return round(statistics.median_low(sides))


def _turns(spec: ChipSpec, windows: Tensor) -> int | None:
    degrees = spec.input_direction
    if spec.range_direction is None:  # format 1 did not record it
        shadows = find_shadows(np.asarray(windows[:_SAMPLE, 0]))
        degrees = shadows.degrees if shadows else None
    return None if degrees is None or degrees % 90 else round(degrees / 90)
