"""Measure a sample of the training chips: their size, their targets and their brightness."""

import math
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from sar_runtime.chips import Floats, ReadOptions, fit_raster
from sar_runtime.chips.options import as_trained
from sar_runtime.description import ChipSpec
from sar_runtime.errors import InvalidChipError
from sar_train.data.sample import Sample

_CELL = 4
_REACH = 256
"""Pixels from the centre, or one and a half crops if that is more."""
_CONTRAST = 8
"""A cell is target where its mean power is this many times the background's. Speckle never is."""
_GAP = 20
"""Pixels. What lies beyond so wide a ring of background is another object, such as a tree."""
_CENTRE = 16
_GRAIN = 0.1

Numbers = NDArray[np.float64]


@dataclass(frozen=True)
class Measures:
    """One entry for each chip of the sample, but for `energy`."""

    labels: NDArray[np.intp]
    sides: Numbers
    """The longer one, in pixels."""
    levels: Numbers
    """Decibels of the mean amplitude at the chip's own gain. NaN for whole numbers, as pictures
    and most other integer products are stretched."""
    grains: Numbers
    """The logarithm of how much faster the pixels vary down a column than along a row."""
    energy: Numbers
    """For each target, the share of its energy within each distance of the centre."""

    @property
    def extents(self) -> Numbers:
        """For each target, the side of the centre crop that holds 90% of its energy."""
        return np.asarray(2.0 * np.argmax(self.energy >= 0.9, 1) + _CELL)

    @property
    def have_an_axis(self) -> bool:
        """Whether the grain runs one way in nearly all. Range and azimuth differ in resolution."""
        return bool(max(np.mean(sign * self.grains > _GRAIN) for sign in (1, -1)) > 0.8)

    @property
    def level_tells_class(self) -> bool:
        """Whether classes differ more in brightness than the chips of one class do."""
        if np.isnan(self.levels).any():
            return False
        means = {label: self.levels[self.labels == label].mean() for label in set(self.labels)}
        own = np.array([means[label] for label in self.labels])
        alone = len(means) > len(own) / 3
        return not alone and bool(own.std() > max(1, (self.levels - own).std()))


def measure(sample: Sample, spec: ChipSpec, read: ReadOptions) -> Measures:
    """Chips that cannot be fitted are passed over: loading names them."""
    reach = max(_REACH, 3 * spec.size // 2 // _CELL * _CELL)
    centre = replace(spec, size=_CENTRE, fit="crop", eight_bit=False, least_side=1)
    labels, sides, levels, grains, energy = [], [], [], [], []
    for label, _, raster in sample.read(as_trained(read, spec)):
        with suppress(InvalidChipError):
            whole = raster.pixels.dtype.kind in "iu"
            margin = (
                min(reach, _CELL * math.ceil(max(raster.pixels.shape[:2]) / _CELL)) - _CENTRE // 2
            )
            window = fit_raster(
                raster, replace(centre, calibrated=not whole), read, max(margin, 0), quiet=True
            )
            window = window.reshape(-1, *window.shape[-2:]).mean(0)
            level, profile = _look_at(window, reach)
            grains.append(_grain(window))
            labels.append(label)
            sides.append(max(raster.pixels.shape[:2]))
            levels.append(math.nan if whole else level)
            energy += [] if profile is None else [profile]
    return Measures(
        np.array(labels),
        np.array(sides),
        np.array(levels),
        np.array(grains),
        np.reshape(energy, (-1, reach)),
    )


def _grain(window: Floats) -> float:
    down, along = (np.abs(np.diff(np.sqrt(window), axis=axis)).mean() + 1e-30 for axis in (0, 1))
    return math.log(down / along)


def _look_at(window: Floats, reach: int) -> tuple[float, Numbers | None]:
    """Its level in decibels, and its target's energy by distance if it has one."""
    cells = len(window) // _CELL
    blocks = window.astype(np.float64).reshape(cells, _CELL, cells, _CELL)
    measured = blocks.max((1, 3)) > blocks.min((1, 3))  # padding is constant
    if not measured.any():
        return math.nan, None
    level = 20 * math.log10(blocks.mean((1, 3))[measured].mean())
    power = np.square(blocks).mean((1, 3))
    target = np.where(measured & (power > _CONTRAST * np.median(power[measured])), power, 0)
    if not target.any():
        return level, None
    offsets = np.abs((np.arange(cells) + 0.5) * _CELL - len(window) / 2).astype(int)
    rings = np.bincount(np.maximum(offsets[:, None], offsets).ravel(), target.ravel(), reach)
    filled = rings.nonzero()[0]
    for last in filled[:-1][np.diff(filled) > _GAP][:1]:
        rings[last + 1 :] = 0
    return level, rings.cumsum() / rings.sum()
