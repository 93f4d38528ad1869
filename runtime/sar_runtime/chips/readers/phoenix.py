"""Raw MSTAR: a Phoenix text header, then big-endian magnitudes, then as many phases."""

import hashlib
import io
import math
from collections.abc import Iterator
from typing import BinaryIO

import numpy as np

from sar_runtime.chips.limits import check_image
from sar_runtime.chips.options import ReadOptions
from sar_runtime.chips.readers import NamedRaster, Raster, stated_spacing
from sar_runtime.errors import InvalidChipError

MAX_HEADER = 1 << 16
_SHADOWS = {"bottom": 0.0, "left": 90.0, "top": 180.0, "right": 270.0}
"""Their direction, by RadarPosition."""


def read(file: BinaryIO, options: ReadOptions) -> Iterator[NamedRaster]:
    text, end, _ = file.read(MAX_HEADER).partition(b"[EndofPhoenixHeader]")
    if not end:
        raise InvalidChipError("its Phoenix header is truncated or has no end")
    lines = (line.partition("=") for line in text.decode("latin-1").splitlines())
    fields = {key.strip(): value.strip() for key, _, value in lines}
    shape = _count(fields, "NumberOfRows"), _count(fields, "NumberOfColumns")
    check_image(*shape, options, 8)
    native = _count(fields, "native_header_length", "0")
    start = _count(fields, "PhoenixHeaderLength") + native
    if start < len(text) + len(end):
        raise InvalidChipError("its PhoenixHeaderLength is shorter than its header")
    count, stored = math.prod(shape), file.seek(0, io.SEEK_END) - start
    # A full scene has a native header and 16-bit samples. A chip cut in half has neither.
    dtype = np.dtype(">u2" if native and stored == 4 * count else ">f4")
    size = 2 * count * dtype.itemsize
    if stored < size:
        raise InvalidChipError(
            f"the Phoenix file is truncated: {size - stored:,} bytes are missing"
        )
    file.seek(start)
    data = file.read(size)
    checksum = fields.get("Chip_MD5_CheckSum", "").lower()
    if checksum and checksum != hashlib.md5(data, usedforsecurity=False).hexdigest():
        raise InvalidChipError("its pixels do not match its Chip_MD5_CheckSum: the file is damaged")
    spacing = stated_spacing(fields.get("RangePixelSpacing"), fields.get("CrossRangePixelSpacing"))
    direction = _SHADOWS.get(fields.get("RadarPosition", "").lower())
    if spacing and direction in (90, 270):
        spacing = spacing[1], spacing[0]
    pixels = np.frombuffer(data, dtype, count).reshape(shape)
    yield "", Raster(pixels, "amplitude", spacing, direction, mirrored=False)


def _count(fields: dict[str, str], key: str, default: str = "") -> int:
    value = fields.get(key, default)
    if not (value.isascii() and value.isdigit() and len(value) < 19):
        raise InvalidChipError(f"its Phoenix header has no valid {key}")
    return int(value)
