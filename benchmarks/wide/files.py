"""The same chips in each format that users hold."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import rasterio
import tifffile
from numpy.typing import NDArray
from PIL import Image

Chips = NDArray[np.uint8]
_DISTINCT = 200


def _picture(path: Path, pixels: NDArray[Any]) -> None:
    Image.fromarray(pixels).save(path)


def _geotiff(path: Path, chip: Chips) -> None:
    """Decibels in deflated tiles, with a grid and NaN as no-data."""
    height, width = chip.shape
    grid = {"crs": "EPSG:32633", "transform": rasterio.Affine(0.2, 0, 500_000, 0, -0.2, 5_000_000)}
    tiles = {"tiled": True, "blockxsize": 64, "blockysize": 64, "compress": "deflate"}
    with rasterio.open(
        path, "w", "GTiff", width, height, 1, dtype="float32", nodata=np.nan, **grid, **tiles
    ) as dataset:
        dataset.write(20 * np.log10(chip + np.float32(0.5)), 1)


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
