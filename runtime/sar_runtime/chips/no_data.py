"""Pixels that hold no measurement, though the file does not say so."""

import numpy as np
from numpy.typing import NDArray

from sar_runtime.chips.layout import Pixels

_LEAST = 16
"""Pixels. Fewer may be chance, and do no harm."""
_RARE = 0.1
"""The share of zeros above which they are the image's own dark ground."""


def zero_border(values: Pixels, *, chip: bool = True) -> NDArray[np.bool_]:
    """The zeros that lie beyond an image's edge, straight or slanted, in H×W values.

    Such a pixel has only zeros between itself and a corner. Shadows lie inside, and are kept.
    """
    zero: NDArray[np.bool_] = values == 0
    border = np.zeros_like(zero)
    corners = 0
    for view in (np.s_[:, :], np.s_[::-1, :], np.s_[:, ::-1], np.s_[::-1, ::-1]):
        if zero[view][0, 0]:
            corners += 1
            border[view] |= np.logical_and.accumulate(np.logical_and.accumulate(zero[view], 0), 1)
    if not chip:  # Between the bursts or the frames of a scene, a gap runs right across.
        border[zero.all(1)] = border[:, zero.all(0)] = True
    count = np.count_nonzero(border)
    inside = zero.size - count
    # A target that was cut out and set on black has such zeros all around.
    cut_out = chip and corners == 4 and count > inside
    if count < _LEAST or cut_out or np.count_nonzero(zero) - count > _RARE * inside:
        border[:] = False
    return border
