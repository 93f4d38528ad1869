"""ENVI, through GDAL. Raw pixels have no signature, so the header beside them marks the file."""

from collections.abc import Iterator
from typing import BinaryIO

from sar_runtime.chips.options import ReadOptions
from sar_runtime.chips.readers import NamedRaster, gdal
from sar_runtime.chips.readers.windows import NamedWindows


def read(file: BinaryIO, options: ReadOptions) -> Iterator[NamedRaster]:
    yield "", gdal.read_chip(file, "ENVI", options)


def windows(file: BinaryIO, options: ReadOptions) -> Iterator[NamedWindows]:
    return (("", image) for image in gdal.windows(file, "ENVI", options))
