"""JPEG, through libjpeg-turbo. Unlike Pillow, simplejpeg reports data that is lost mid-file."""

import io
from collections.abc import Iterator
from typing import BinaryIO

import simplejpeg

from sar_runtime.chips.limits import check_bytes, check_image
from sar_runtime.chips.options import ReadOptions
from sar_runtime.chips.readers import NamedRaster, Raster
from sar_runtime.chips.readers.picture import exif_orientation, upright

_USUAL = 1 << 15


def read(file: BinaryIO, options: ReadOptions) -> Iterator[NamedRaster]:
    data = file.read(_USUAL)
    if len(data) == _USUAL:
        check_bytes(file.seek(0, io.SEEK_END), "the file")
        file.seek(0)
        data = file.read()
    height, width, space, _ = simplejpeg.decode_jpeg_header(data)
    grey = space == "Gray"
    check_image(height, width, options, 1 if grey else 3)
    pixels = simplejpeg.decode_jpeg(data, "GRAY" if grey else "RGB", strict=True)
    if b"Exif\0\0" in data:
        from PIL.JpegImagePlugin import JpegImageFile

        pixels = upright(pixels, exif_orientation(JpegImageFile(io.BytesIO(data))))
    yield "", Raster(pixels[..., 0] if grey else pixels)
