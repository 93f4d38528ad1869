"""PGM and PPM, through Pillow."""

from collections.abc import Iterator
from typing import BinaryIO

from PIL.PpmImagePlugin import PpmImageFile

from sar_runtime.chips.limits import check_image
from sar_runtime.chips.options import ReadOptions
from sar_runtime.chips.readers import NamedRaster, Raster
from sar_runtime.chips.readers.picture import decoded


def read(file: BinaryIO, options: ReadOptions) -> Iterator[NamedRaster]:
    image = PpmImageFile(file)
    check_image(image.height, image.width, options, 4)
    yield "", Raster(decoded(image))
