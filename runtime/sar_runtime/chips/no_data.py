"""Pixels that hold no measurement, though the file does not say so."""

import functools
import math

import numpy as np
from numpy.typing import NDArray

from sar_runtime.chips.layout import Pixels, bands_first

_LEAST = 16
"""Pixels. Fewer may be chance, and do no harm."""
_RARE = 0.1
"""The share of zeros above which they are the image's own dark ground."""


def zero_border(values: Pixels, *, chip: bool = True) -> NDArray[np.bool_]:
    """The fill that lies beyond an image's edge, straight or slanted, in H×W or H×W×C values.

    It is zero, or what stands for zero: -inf dB, -1, -9999. Such a pixel has only that value
    between itself and a corner. Shadows lie inside, and are kept. The answer is H×W: a pixel is
    fill only if no band rises above it.
    """
    if values.ndim == 3:
        values = functools.reduce(np.maximum, bands_first(values))
    border = np.zeros(values.shape, bool)
    fills = {values.item(row, column) for row in (0, -1) for column in (0, -1)}
    for fill in fills if chip else fills | {0}:
        if fill <= 0:
            border |= _border(values == fill, chip)
    return border


def may_have_border(values: Pixels) -> bool:
    """A quick look at H×W values that are not negative. If False, `zero_border` finds nothing."""
    at, room = values.item, 0
    for row, column in ((0, 0), (0, -1), (-1, 0), (-1, -1)):
        if not at(row, column):
            # A corner's fill lies within its runs along the two edges.
            across, down = values[row, :: column or 1], values[:: row or 1, column]
            room += math.prod(int(np.argmax(edge > 0)) or len(edge) for edge in (across, down))
    return room >= _LEAST


def _border(zero: NDArray[np.bool_], chip: bool) -> NDArray[np.bool_]:
    if np.count_nonzero(zero) < _LEAST:
        return np.zeros_like(zero)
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
