"""Check that the crop holds the targets."""

import math
from collections.abc import Sequence

import numpy as np

from sar_runtime.chips import Floats, ReadOptions, load_chips
from sar_runtime.description import ChipSpec
from sar_runtime.errors import SarError, option

_SAMPLE = 100
_CELL = 4
_CONTRAST = 8
"""A cell is target where its mean power is this many times the background's. Speckle never is."""


def require_coverage(paths: Sequence[str], spec: ChipSpec, options: ReadOptions) -> None:
    """Stop with advice if the typical chip has most of its target's energy outside the crop."""
    margin = max(spec.size, 256 - spec.size // 2)
    profiles = [
        profile
        for path in paths[:: math.ceil(len(paths) / _SAMPLE)]
        for _, window in [next(load_chips(path, spec, options, margin), (path, None))]
        if isinstance(window, np.ndarray) and (profile := _energy_within(window)) is not None
    ]
    if not profiles:
        return
    typical = np.median(profiles, axis=0)
    inside = float(typical[spec.size // 2])
    if inside < 0.5:
        enough = 16 * math.ceil(2 * int(np.argmax(typical >= 0.9)) / 16)
        raise SarError(
            f"only {inside:.0%} of a typical target's energy lies inside the {spec.size} px centre "
            f"crop: use {option('crop', enough)}, which holds 90%, "
            "or cut the chips around their targets"
        )


def _energy_within(window: Floats) -> Floats | None:
    """The share of a target's energy within each distance of the centre; None if it has none."""
    window = window.mean(0) if window.ndim == 3 else window
    cells = len(window) // _CELL
    power = np.square(window[: cells * _CELL, : cells * _CELL] / window.max())
    blocks = power.reshape(cells, _CELL, cells, _CELL)
    mean = blocks.mean((1, 3))
    measured = blocks.max((1, 3)) > blocks.min((1, 3))  # padding is constant
    if not measured.any():
        return None
    target = np.where(measured & (mean > _CONTRAST * np.median(mean[measured])), mean, 0)
    if not target.any():
        return None
    offsets = np.abs((np.arange(cells) + 0.5) * _CELL - len(window) / 2).astype(int)
    rings = np.maximum(offsets[:, None], offsets)
    energy = np.bincount(rings.ravel(), target.ravel(), len(window)).cumsum()
    return np.asarray(energy / energy[-1], np.float32)
