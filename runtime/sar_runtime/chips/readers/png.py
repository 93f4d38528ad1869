"""PNG, through Pillow, and through libpng where Pillow would cut 16 bits to 8."""

import io
from collections.abc import Iterator
from typing import BinaryIO

from PIL.PngImagePlugin import PngImageFile

from sar_runtime.chips.limits import check_bytes, check_image
from sar_runtime.chips.options import ReadOptions
from sar_runtime.chips.readers import NamedRaster, Raster
from sar_runtime.chips.readers.picture import (
    decoded,
    exif_orientation,
    holds_no_data,
    masked,
    upright,
    without_alpha,
)
from sar_runtime.errors import InvalidChipError

_BIT_DEPTH = 24
"""Its offset in the file."""


def read(file: BinaryIO, options: ReadOptions) -> Iterator[NamedRaster]:
    image = PngImageFile(file)
    check_image(image.height, image.width, options, 2 * len(image.getbands()))
    if image.n_frames > 1:
        raise InvalidChipError("it is an animated PNG: save a stack as .npy or a multi-page TIFF")
    check_bytes(file.seek(0, io.SEEK_END), "the file")
    file.seek(0)
    data = file.read()
    PngImageFile(io.BytesIO(data)).verify()  # decoding alone skips the checksums
    image = PngImageFile(io.BytesIO(data))
    if data[_BIT_DEPTH] == 16 and image.mode in ("RGB", "RGBA"):
        import imagecodecs

        pixels = imagecodecs.png_decode(data)
        if pixels.shape[2] != 3:
            pixels = without_alpha(pixels)
    else:
        pixels = decoded(image)
        if pixels.ndim == 2 and "transparency" in image.info:
            pixels = masked(pixels, holds_no_data(pixels, image.info["transparency"]))
    yield "", Raster(upright(pixels, exif_orientation(image)))
