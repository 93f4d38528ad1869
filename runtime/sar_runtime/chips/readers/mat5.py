"""MATLAB files of versions 5 to 7, through scipy.io: the runtime's only use of scipy."""

import functools
import io
import struct
import zlib
from collections.abc import Iterator
from typing import BinaryIO

import numpy as np

from sar_runtime.chips.layout import Pixels
from sar_runtime.chips.limits import MAX_BYTES, check_bytes
from sar_runtime.chips.options import ReadOptions
from sar_runtime.chips.readers import NamedRaster, needing
from sar_runtime.chips.readers.variables import Variable, pick, rasters

with needing("matlab", "it is a MATLAB file"):
    from scipy.io import loadmat, whosmat

_NUMERIC = {"single", "double", *(f"{u}int{bits}" for u in ("", "u") for bits in (8, 16, 32, 64))}
_HEADER, _COMPRESSED = 128, 15
_ELEMENTS = {*range(1, 8), 9, 12, 13, 16}
"""The types that an array of numbers is made of."""


def read(file: BinaryIO, options: ReadOptions) -> Iterator[NamedRaster]:
    variables = {
        name: Variable(shape, np.dtype(kind), functools.partial(_load, file, index, name))
        for index, (name, shape, kind) in enumerate(whosmat(file))
        if kind in _NUMERIC and not name.startswith("__")
    }
    yield from rasters(pick(variables, options), options)


def _load(file: BinaryIO, index: int, name: str) -> Pixels:
    """scipy gets one array, checked: it trusts lengths, and crashes on a type that it lacks."""
    file.seek(0)
    header = file.read(_HEADER)
    tag = struct.Struct("<II" if header.endswith(b"IM") else ">II")
    for _ in range(index):
        file.seek(tag.unpack(file.read(tag.size))[1], io.SEEK_CUR)
    kind, size = tag.unpack(array := file.read(tag.size))
    check_bytes(size, "the array")
    if kind == _COMPRESSED:
        stream = zlib.decompressobj()
        array = stream.decompress(file.read(size), MAX_BYTES + 1)
        check_bytes(len(array), "the array")
        if not stream.eof:
            raise ValueError("its compressed data ends early")
    else:
        array += file.read(size)
    at = tag.size
    while at < len(array):
        kind, size = tag.unpack_from(array, at)
        at += tag.size + (0 if kind >> 16 else size)  # a small element lies inside its tag
        if kind & 0xFFFF not in _ELEMENTS or at > len(array):
            raise ValueError("an element has no valid type or length")
        at += -at % 8
    array = header + array  # under one name, so that a large stack is not held a third time
    pixels: Pixels = loadmat(io.BytesIO(array))[name]
    return pixels
