"""JPEG, through libjpeg-turbo. Unlike Pillow, simplejpeg reports data that is lost mid-file."""

import contextlib
import io
from collections.abc import Iterator
from typing import BinaryIO

import numpy as np
import simplejpeg

from sar_runtime.chips.layout import Pixels
from sar_runtime.chips.limits import check_bytes, check_image
from sar_runtime.chips.options import ReadOptions
from sar_runtime.chips.readers import NamedRaster, Raster
from sar_runtime.chips.readers.picture import decoded, exif_orientation, upright

_USUAL = 1 << 15
_END, _RESTARTS = b"\xff\xd9", b"\xff\xdd\0\x04"


def read(file: BinaryIO, options: ReadOptions) -> Iterator[NamedRaster]:
    data = file.read(_USUAL)
    if len(data) == _USUAL:
        check_bytes(file.seek(0, io.SEEK_END), "the file")
        file.seek(0)
        data = file.read()
    try:
        pixels = _strictly(data, options)
    except ValueError as error:
        if "subsampling" in str(error):
            pixels = _oddly_sampled(data, options)
        elif "extraneous bytes before marker 0xd9" in str(error):
            pixels = _unpadded(data, options, error)
        else:
            raise
    if b"Exif\0\0" in data:
        from PIL.JpegImagePlugin import JpegImageFile

        pixels = upright(pixels, exif_orientation(JpegImageFile(io.BytesIO(data))))
    yield "", Raster(pixels)


def _strictly(data: bytes, options: ReadOptions) -> Pixels:
    height, width, space, _ = simplejpeg.decode_jpeg_header(data)
    grey = space == "Gray"
    check_image(height, width, options, 1 if grey else 3)
    pixels: Pixels = simplejpeg.decode_jpeg(data, "GRAY" if grey else "RGB", strict=True)
    return pixels[..., 0] if grey else pixels


def _unpadded(data: bytes, options: ReadOptions, error: ValueError) -> Pixels:
    """Without the zeros that some writers put before the end. Other spare bytes mean damage."""
    scan = data[: data.rfind(_END)].rstrip(b"\0")
    for own in range(3):  # the scan itself may end in a zero or two
        with contextlib.suppress(ValueError):
            return _strictly(scan + bytes(own) + _END, options)
    raise error


def _oddly_sampled(data: bytes, options: ReadOptions) -> Pixels:
    """Through Pillow, for the chroma samplings that simplejpeg lacks, such as 4:1:0."""
    from PIL.JpegImagePlugin import JpegImageFile

    image = JpegImageFile(io.BytesIO(data))
    check_image(image.height, image.width, options, 4)
    if image.mode == "CMYK" or "progressive" in image.info or _RESTARTS in data:
        raise ValueError("its chroma sampling is read only in a baseline JPEG without restarts")
    # A scan that lost data runs out early, and so decodes whatever is put after it.
    longer = JpegImageFile(io.BytesIO(data[: data.rfind(_END)] + bytes(range(1, 255)) + _END))
    pixels = decoded(image)
    if not np.array_equal(pixels, decoded(longer)):
        raise ValueError("premature end of data segment")
    return pixels
