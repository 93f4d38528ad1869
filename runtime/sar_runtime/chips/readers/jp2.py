"""JPEG 2000, through GDAL."""

from collections.abc import Iterator
from typing import BinaryIO

from sar_runtime.chips.options import ReadOptions
from sar_runtime.chips.readers import NamedRaster, gdal
from sar_runtime.chips.readers.windows import NamedWindows


def read(file: BinaryIO, options: ReadOptions) -> Iterator[NamedRaster]:
    yield "", gdal.read_chip(file, "JP2OpenJPEG", options)


def windows(file: BinaryIO, options: ReadOptions) -> Iterator[NamedWindows]:
    return (("", image) for image in gdal.windows(file, "JP2OpenJPEG", options))
