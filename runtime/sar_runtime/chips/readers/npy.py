"""NumPy arrays, from a file or a pipe. A stack is read chip by chip, and nothing is unpickled."""

import functools
import io
import math
from collections.abc import Iterator
from typing import IO, Any, NamedTuple

import numpy as np
from numpy.lib import format as npy_format

from sar_runtime.chips.layout import (
    Pixels,
    Shape,
    bands_last,
    check_type,
    chips_in,
    counts_first,
    is_stack,
)
from sar_runtime.chips.limits import MAX_BYTES, check_bytes
from sar_runtime.chips.options import ReadOptions
from sar_runtime.chips.readers import NamedRaster, Raster, fault
from sar_runtime.chips.readers.windows import (
    NamedWindows,
    Windows,
    read_stored,
    require_length,
    scenes_in,
)
from sar_runtime.errors import InvalidChipError

MAX_HEADER = 10_000
_CHUNK = 1 << 20


class LostStreamError(InvalidChipError):
    """An array is refused and nothing tells where the next one starts, so reading must stop."""


class Header(NamedTuple):
    shape: Shape
    fortran: bool
    dtype: "np.dtype[Any]"

    @property
    def size(self) -> int:
        """The data's length in bytes."""
        return math.prod(self.shape) * self.dtype.itemsize


def read(file: IO[bytes], options: ReadOptions) -> Iterator[NamedRaster]:
    return read_body(file, read_header(file), options)


def windows(file: IO[bytes], options: ReadOptions) -> Iterator[NamedWindows]:
    header = read_header(file)
    start, item = file.tell(), header.dtype.itemsize
    check_type(header.dtype)
    require_length(file, start + header.size)
    # It has no pixels, but its views tell where each scene's lie in the file.
    steps = np.cumprod([item, *header.shape[:: 1 if header.fortran else -1]])[:-1]
    steps = steps[:: 1 if header.fortran else -1].tolist()
    outline = np.lib.stride_tricks.as_strided(np.empty(1, header.dtype), header.shape, steps)
    for label, view in scenes_in(outline):
        read = functools.partial(_window, file, start, view.ctypes.data - outline.ctypes.data, view)
        yield label, Windows((view.shape[0], view.shape[1]), read, 1)


def _window(file: IO[bytes], start: int, offset: int, view: Pixels, *where: slice) -> Raster:
    """Of the scene that lies `offset` bytes after the array's `start`, as `view` does."""
    shape, steps, dtype = view.shape, view.strides, view.dtype
    order = -1 if steps[0] < steps[1] else 1
    across = min(steps[:2])
    # What lies between one pixel and the next is read too: other bands, or other scenes.
    stored = (*shape[:2][::order], across // dtype.itemsize)
    bands = [band * steps[2] for band in range(shape[2])] if len(shape) == 3 else [0]
    planes: dict[int, Pixels] = {}
    layers = []
    for band in bands:
        plane, rest = divmod(offset + band, across)
        if plane not in planes:
            at = start + plane * across
            planes[plane] = read_stored(file, at, stored, dtype, *where[::order])
        layers.append(planes[plane][..., rest // dtype.itemsize])
    pixels = np.dstack(layers) if len(layers) > 1 else np.ascontiguousarray(layers[0])
    return Raster(pixels.swapaxes(0, 1) if order < 0 else pixels)


def read_header(stream: IO[bytes], start: bytes = b"") -> Header:
    """Read an array's header, of which `start` has been read already."""
    magic = start + _exactly(stream, 8 - len(start))
    if magic[:6] != npy_format.MAGIC_PREFIX or magic[6] not in (1, 2, 3):
        raise InvalidChipError("it is not a .npy array of version 1, 2 or 3")
    field = _exactly(stream, 2 if magic[6] == 1 else 4)
    length = int.from_bytes(field, "little")
    if length > MAX_HEADER:
        raise InvalidChipError(f"its header claims {length:,} bytes; the limit is {MAX_HEADER:,}")
    return _parse(magic[6], bytes(field + _exactly(stream, length)))


# A detector sends the same header with every chip, and parsing costs more than the chip does.
@functools.lru_cache(maxsize=16)
def _parse(version: int, text: bytes) -> Header:
    parse = npy_format.read_array_header_1_0 if version == 1 else npy_format.read_array_header_2_0
    header = Header(*parse(io.BytesIO(text)))
    if min(header.shape, default=0) < 0:
        raise ValueError(f"negative shape {header.shape}")
    return header


def read_body(stream: IO[bytes], header: Header, options: ReadOptions) -> Iterator[NamedRaster]:
    """The chips that follow a header."""
    if not is_stack(header.shape, header.dtype, options):
        yield "", Raster(bands_last(_array(stream, header)))
    elif header.fortran or not counts_first(header.shape):
        kind = "in Fortran order" if header.fortran else f"of shape {header.shape}"
        check_bytes(header.size, f"a stack {kind} is read whole, which")
        for label, chip in chips_in(_array(stream, header), options):
            yield label, Raster(chip)
    else:
        one = header._replace(shape=header.shape[1:])
        for index in range(header.shape[0]):
            try:
                chip = _array(stream, one)
            except InvalidChipError:
                cause = f"the stack is truncated after {index:,} of {header.shape[0]:,} chips"
                yield f"[{index}]", InvalidChipError(cause)
                return
            yield f"[{index}]", Raster(bands_last(chip))


def read_npy(stream: IO[bytes], options: ReadOptions) -> Pixels | None:
    """The next .npy array on a stream that need not seek, or None at its clean end.

    After an InvalidChipError the stream is at the next array, unless it is a LostStreamError.
    """
    if not (start := stream.read(1)):
        return None
    refusal = None
    try:
        header = read_header(stream, start)
        try:
            is_stack(header.shape, header.dtype, options, batch=True)
            check_bytes(header.size, "the array")
        except InvalidChipError as error:
            if header.dtype.hasobject or header.size > MAX_BYTES:
                raise
            refusal = error
        else:
            return _array(stream, header)
        for offset in range(0, header.size, _CHUNK):
            _exactly(stream, min(_CHUNK, header.size - offset))
    except Exception as error:
        raise LostStreamError(str(refusal or fault(error, "NPY"))) from error
    raise refusal


def _array(stream: IO[bytes], header: Header) -> Pixels:
    values = np.frombuffer(_exactly(stream, header.size), header.dtype)
    return values.reshape(header.shape, order="F" if header.fortran else "C")


def _exactly(stream: IO[bytes], size: int) -> bytearray:
    """A pipe hands over what it has, which may be less than was asked for."""
    data = bytearray()
    while len(data) < size:
        if not (chunk := stream.read(min(_CHUNK, size - len(data)))):
            raise InvalidChipError(
                f"the array is truncated: {size - len(data):,} bytes are missing"
            )
        data += chunk
    return data
