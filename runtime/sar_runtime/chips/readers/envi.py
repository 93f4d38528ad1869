"""ENVI, through GDAL. Raw pixels have no signature, so the header beside them marks the file."""

from collections.abc import Iterator
from typing import BinaryIO

from sar_runtime.chips.options import ReadOptions
from sar_runtime.chips.readers import NamedRaster, gdal


def read(file: BinaryIO, options: ReadOptions) -> Iterator[NamedRaster]:
    yield "", gdal.read_chip(file, "ENVI", options)
