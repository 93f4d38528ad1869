"""Find the range direction from the chips: a target's shadow falls away from the radar."""

import math
from typing import NamedTuple

import numpy as np

from sar_runtime.chips import Floats

_CELLS = 16
_AGREEMENT, _SLANTED_AGREEMENT = 0.6, 0.8
"""The least length of the mean of the chips' unit directions. Chance gives about 1 / √chips, and
a mix of two axes 0.7 at most."""
_NEAR_AN_AXIS = 15
"""Degrees. Products have range along an axis, and a target's own shape tilts its shadow."""


class Shadows(NamedTuple):
    degrees: float
    """Clockwise from up."""
    agreement: float
    """From 0 to 1, where all fall one way."""


def find_shadows(chips: Floats) -> Shadows | None:
    """In N×H×H or N×C×H×H amplitudes. None if there are none, or they fall several ways."""
    chips = chips.mean(1) if chips.ndim == 4 else chips
    count, cell = len(chips), max(1, chips.shape[-1] // _CELLS)
    cells = chips.shape[-1] // cell
    start = (chips.shape[-1] - cells * cell) // 2
    inside = chips[:, start : start + cells * cell, start : start + cells * cell]
    level = np.sqrt(inside).reshape(count, cells, cell, cells, cell).mean((2, 4))
    level /= np.median(level, (1, 2), keepdims=True) + 1e-30
    axis = np.arange(cells)
    places = axis * 1j - axis[:, None]  # real is up and imaginary right, so angles are clockwise

    def centre(weights: Floats) -> np.typing.NDArray[np.complex128]:
        mass = weights.sum((1, 2))
        with np.errstate(invalid="ignore"):
            return np.asarray((weights * places).sum((1, 2)) / mass)

    ways = centre((0.85 - level).clip(0) ** 2) - centre((level - 1.25).clip(0))
    with np.errstate(invalid="ignore"):
        mean = complex(np.nan_to_num(ways / np.abs(ways)).mean())
    degrees = math.degrees(math.atan2(mean.imag, mean.real))
    nearest = 90 * round(degrees / 90)
    slanted = abs(degrees - nearest) > _NEAR_AN_AXIS
    if abs(mean) < max(_SLANTED_AGREEMENT if slanted else _AGREEMENT, 2.5 / math.sqrt(count)):
        return None
    return Shadows(float(round(degrees) if slanted else nearest) % 360, abs(mean))
