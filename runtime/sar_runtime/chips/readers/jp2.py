"""JPEG 2000, through GDAL."""

from collections.abc import Iterator
from typing import BinaryIO

from sar_runtime.chips.options import ReadOptions
from sar_runtime.chips.readers import NamedRaster, gdal


def read(file: BinaryIO, options: ReadOptions) -> Iterator[NamedRaster]:
    yield "", gdal.read_chip(file, "JP2OpenJPEG", options)
