"""Give an enlarged chip the fine speckle that its coarser pixels could not hold.

A model has only met ground that is rough from pixel to pixel, and rejects a smooth chip more often.
"""

import functools
import math

import numpy as np

from sar_runtime.chips.amplitude import Floats

_STRENGTH = 1.0
_APART = 4
"""Pixels at which speckle is independent, even at the coarsest spacing that is taken."""


def with_fine_speckle(chip: Floats, zooms: tuple[float, float], calibrated: bool = False) -> Floats:
    """As strong as the chip's own speckle, by the share of the spectrum that it lacks.

    The pattern is fixed, so a chip's answer repeats, and is the same in every band, so their ratio
    stays. If `calibrated`, the mean stays too.
    """
    lacking = 1 - math.prod(min(1.0, zoom) for zoom in zooms)
    if not lacking:
        return chip
    logs = np.log(chip[..., ::_APART, ::_APART] + np.float32(1e-20))
    contrast = float(np.median(np.abs(np.diff(logs))))
    spread = _STRENGTH * min(contrast, 0.5) * math.sqrt(lacking)
    rough: Floats = chip * np.exp(_pattern(chip.shape[-2:]) * spread)
    return rough * math.exp(-(spread**2) / 2) if calibrated else rough


@functools.lru_cache(8)
def _pattern(shape: tuple[int, ...]) -> Floats:
    # The legacy generator's stream is the same in every version of NumPy.
    return np.random.RandomState(0).standard_normal(shape).astype(np.float32)
