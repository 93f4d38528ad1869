"""Turn and resample a tile for the finder."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from sar_runtime.chips import Floats
from sar_runtime.chips.layout import Pixels

_NAN = (255,) * 4
_PIECE = 128


def copied(pixels: Pixels) -> Pixels:
    """Row after row. A quarter turn is twice as quick in pieces that fit the processor's cache."""
    copy = np.empty_like(pixels, order="C")
    for left in range(0, pixels.shape[1], _PIECE):
        copy[:, left : left + _PIECE] = pixels[:, left : left + _PIECE]
    return copy


def coarsely(
    amplitude: Floats, steps: NDArray[np.float64], corner: NDArray[np.float64], side: int
) -> Floats:
    """side×side pixels, whose point p lies at `corner + steps @ p`. NaN outside `amplitude`.

    Whole pixels are averaged, and then the nearest is taken. That keeps speckle as it is. The
    finder sees no finer detail, and `Warp.resample`, by which the chips are judged, would take
    many times as long as the rest of a scan.
    """
    from PIL import Image

    factors = np.rint(np.hypot(*steps.T)).clip(1)
    amplitude = _averaged(_averaged(amplitude, int(factors[0])).T, int(factors[1])).T
    ((yy, yx), (xy, xx)), (y, x) = steps / factors[:, None], corner / factors
    # Pillow would copy floats, and takes four bytes of a colour where they are.
    stored: Any = np.ascontiguousarray(amplitude)
    image = Image.frombuffer("CMYK", amplitude.shape[::-1], stored, "raw", "CMYK", 0, 1)
    terms = xx, xy, x, yx, yy, y
    laid = image.transform((side, side), Image.Transform.AFFINE, terms, fillcolor=_NAN)
    return np.frombuffer(laid.tobytes(), np.float32).reshape(side, side)


def _averaged(amplitude: Floats, factor: int) -> Floats:
    """With every `factor` rows as one. The last may be of fewer."""
    if factor == 1:
        return amplitude
    sums = amplitude[::factor].copy(order="K")
    for first in range(1, factor):
        rows = amplitude[first::factor]
        sums[: len(rows)] += rows
    sums[:-1] /= factor
    sums[-1] /= len(amplitude) % factor or factor
    return sums
