"""An image of any size, read a window at a time."""

import io
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import IO, Any

import numpy as np

from sar_runtime.chips.layout import Pixels, Shape, bands_last, check_type, counts_first
from sar_runtime.chips.readers import Raster
from sar_runtime.errors import InvalidChipError


@dataclass
class Windows:
    """One thread may read it at a time."""

    shape: tuple[int, int]
    read: Callable[[slice, slice], Raster]
    """These rows and columns, which lie inside the image and take no step."""
    block_rows: int = 0
    """How many rows the file decodes together. 0 if the pixels are in memory."""
    georeferencing: Any = None
    """What may place it on a map: its `GeoImage`, or a SICD's XML."""

    @classmethod
    def of(cls, raster: Raster) -> "Windows":
        def read(rows: slice, columns: slice) -> Raster:
            return raster._replace(pixels=raster.pixels[rows, columns])

        return cls((raster.pixels.shape[0], raster.pixels.shape[1]), read)


NamedWindows = tuple[str, Windows | InvalidChipError]
"""As `NamedRaster`. The image can be read until the next is asked for."""


def scenes_in(array: Pixels) -> Iterator[tuple[str, Pixels]]:
    """Views of each scene in an array, as H×W or H×W×C, after its label."""
    check_type(array.dtype)
    if array.ndim not in (2, 3, 4) or not array.size:
        raise InvalidChipError(f"an array of shape {array.shape} is no image")
    if array.ndim == 2 or (array.ndim == 3 and min(array.shape[::2]) <= 4):
        yield "", bands_last(array)
    else:
        stack = array if counts_first(array.shape) else np.moveaxis(array, -1, 0)
        yield from ((f"[{index}]", bands_last(scene)) for index, scene in enumerate(stack))


def require_length(file: IO[bytes], length: int) -> None:
    if (lacking := length - file.seek(0, io.SEEK_END)) > 0:
        raise InvalidChipError(f"the file is truncated: {lacking:,} bytes are missing")


def read_stored(
    file: IO[bytes], offset: int, shape: Shape, dtype: "np.dtype[Any]", rows: slice, columns: slice
) -> Pixels:
    """A window of H×W or H×W×C pixels that a file holds plainly, row after row from `offset`.

    A memory map would count as the process's memory, and kill it if the file were cut.
    """
    pixel = math.prod(shape[2:]) * dtype.itemsize
    window = np.empty((rows.stop - rows.start, columns.stop - columns.start, *shape[2:]), dtype)
    whole = window.shape[1] == shape[1]
    for row, piece in enumerate(window.reshape(1 if whole else len(window), -1), rows.start):
        file.seek(offset + (row * shape[1] + columns.start) * pixel)
        if file.readinto(piece.view(np.uint8)) != piece.nbytes:  # type: ignore[attr-defined]
            raise InvalidChipError("the file is truncated")
    return window
