"""From a tile's amplitude, which may have gaps and be of any size, to the finder's maps."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from sar_runtime.backends import Backend
from sar_runtime.chips import Floats
from sar_runtime.description import FinderSpec
from sar_runtime.model.finder import OUTPUTS


def maps_of(
    laid: Floats, usable: NDArray[np.bool_], side: int, backend: Backend, finder: FinderSpec
) -> tuple[Floats, Floats]:
    """Objectness and offsets from the corner of C×H×W pixels, in a tile of this side.

    A back end that takes any size is shown no more than the usable pixels and their margin.
    """
    whole = bool(usable.all())
    rows = columns = slice(0, finder.tile)
    if backend.any_size:
        rows, columns = (
            _shown((0, length - 1) if whole else np.flatnonzero(usable.any(1 - axis)), side, finder)
            for axis, length in enumerate(usable.shape)
        )
    laid, usable = laid[:, rows, columns], usable[rows, columns]
    shape = rows.stop - rows.start, columns.stop - columns.start
    if not whole or usable.shape != shape:
        laid = _filled(laid, usable, shape)
    objectness, offset = backend.run(np.ascontiguousarray(laid)[None], OUTPUTS)
    if rows.start or columns.start:
        before = [(0, 0), (0, 0), *((span.start // finder.stride, 0) for span in (rows, columns))]
        objectness, offset = np.pad(objectness, before), np.pad(offset, before)
    return objectness[0, 0], offset[0]


def _shown(usable: Sequence[int] | NDArray[np.intp], side: int, finder: FinderSpec) -> slice:
    """Along one axis. In whole margins, as the back end plans its memory anew for each size."""
    first, last = (int(usable[end]) // finder.margin for end in (0, -1))
    return slice(max(first - 1, 0) * finder.margin, min((last + 2) * finder.margin, side))


def _filled(laid: Floats, usable: NDArray[np.bool_], shape: tuple[int, int]) -> Floats:
    """Of this shape, with the ground's mean in the gaps, which shows the finder no edge."""
    filled = np.empty((len(laid), *shape), np.float32)
    for band, target in zip(laid, filled, strict=True):
        sample = band[::4, ::4][usable[::4, ::4]]
        target[:] = (sample if sample.size else band[usable]).mean()
        np.copyto(target[: band.shape[0], : band.shape[1]], band, where=usable)
    return filled
