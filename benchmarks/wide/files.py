"""The same chips in each format that users hold."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import tifffile
from numpy.typing import NDArray
from PIL import Image

Chips = NDArray[np.uint8]
_DISTINCT = 200


def _picture(path: Path, pixels: NDArray[Any]) -> None:
    Image.fromarray(pixels).save(path)


def _geotiff(path: Path, chip: Chips) -> None:
    """As GDAL writes it: decibels in deflated tiles, with a grid and NaN as no-data."""
    keys = (1, 1, 0, 2, 1024, 0, 1, 1, 3072, 0, 1, 32633)
    tags = [
        (33550, "d", 3, (0.2, 0.2, 0), True),
        (34735, "H", 12, keys, True),
        (42113, "s", 0, "nan", True),
    ]
    decibels = 20 * np.log10(chip + np.float32(0.5))
    tifffile.imwrite(
        path, decibels, tile=(64, 64), compression="zlib", metadata=None, extratags=tags
    )


SINGLE: dict[str, tuple[str, Callable[[Path, Chips], object]]] = {
    "JPEG": ("jpg", _picture),
    "JPEG, 16 times the pixels": ("jpg", lambda path, chip: _picture(path, np.tile(chip, (4, 4)))),
    "PNG": ("png", _picture),
    "PNG, 16 bits": ("png", lambda path, chip: _picture(path, chip * np.uint16(251))),
    "PNG, grey as RGBA": ("png", lambda p, chip: Image.fromarray(chip).convert("RGBA").save(p)),
    "BMP": ("bmp", _picture),
    "TIFF": ("tif", tifffile.imwrite),
    "GeoTIFF, dB": ("tif", _geotiff),
    ".npy, complex": ("npy", lambda path, chip: np.save(path, chip * np.complex64(0.6 + 0.8j))),
}
"""Formats with a file for each chip: the extension, and how to write one."""

STACKED: dict[str, tuple[str, Callable[[Path, Chips], object]]] = {
    "TIFF stack": ("tif", tifffile.imwrite),
    ".npy stack": ("npy", np.save),
    ".npz stack, compressed": ("npz", np.savez_compressed),
}


def write_folder(folder: Path, name: str, chips: Chips) -> None:
    """A file for each chip. Most are links to the first few, which spares the disk."""
    suffix, write = SINGLE[name]
    folder.mkdir()
    for index, chip in enumerate(chips[:_DISTINCT]):
        write(folder / f"{index}.{suffix}", chip)
    multiply(folder, len(chips))


def multiply(folder: Path, count: int) -> None:
    """Link to a folder's files until it holds `count`."""
    first = list(folder.iterdir())
    for index in range(len(first), count):
        source = first[index % len(first)]
        os.link(source, source.with_stem(f"link{index}"))
