"""The same chips in each format that users hold."""

import os
from collections.abc import Callable
from itertools import cycle
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import rasterio
import tifffile
from numpy.typing import NDArray
from PIL import Image
from scipy.io import savemat

Chips = NDArray[np.uint8]
DISTINCT = 200
"""Files in a folder. The rest are links to those, which spares the disk."""


def _picture(path: Path, pixels: NDArray[Any]) -> None:
    Image.fromarray(pixels).save(path)


def _mapped(path: Path, pixels: NDArray[Any], driver: str, **settings: Any) -> None:
    """On a UTM grid, and each file at a place of its own."""
    height, width = pixels.shape
    east = 500_000 + 100 * int(path.stem)
    grid = {"crs": "EPSG:32633", "transform": rasterio.Affine(0.2, 0, east, 0, -0.2, 5_000_000)}
    with rasterio.open(
        path, "w", driver, width, height, 1, dtype=pixels.dtype, **grid, **settings
    ) as dataset:
        dataset.write(pixels, 1)


def _geotiff(path: Path, chip: Chips) -> None:
    """Decibels in deflated tiles, with NaN as no-data."""
    tiles = {"tiled": True, "blockxsize": 64, "blockysize": 64, "compress": "deflate"}
    _mapped(path, 20 * np.log10(chip + np.float32(0.5)), "GTiff", nodata=np.nan, **tiles)


def _hdf5(path: Path, chips: Chips, **settings: Any) -> None:
    with h5py.File(path, "w") as root:
        root.create_dataset("chips", data=chips, **settings)


def _mat5(path: Path, chips: Chips) -> None:
    savemat(path, {"chips": chips}, do_compression=True)


def _mat73(path: Path, chips: Chips) -> None:
    with h5py.File(path, "w", userblock_size=512) as root:
        root["chips"] = chips.T
    with path.open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file")


SINGLE: dict[str, tuple[str, Callable[[Path, Chips], object]]] = {
    "JPEG": ("jpg", _picture),
    "JPEG, 16 times the pixels": ("jpg", lambda path, chip: _picture(path, np.tile(chip, (4, 4)))),
    "PNG": ("png", _picture),
    "PNG, 16 bits": ("png", lambda path, chip: _picture(path, chip * np.uint16(251))),
    "PNG, grey as RGBA": ("png", lambda p, chip: Image.fromarray(chip).convert("RGBA").save(p)),
    "BMP": ("bmp", _picture),
    "PGM": ("pgm", _picture),
    "TIFF": ("tif", tifffile.imwrite),
    "GeoTIFF, 16 bits": ("tif", lambda path, chip: _mapped(path, chip * np.uint16(251), "GTiff")),
    "GeoTIFF, dB": ("tif", _geotiff),
    ".npy, complex": ("npy", lambda path, chip: np.save(path, chip * np.complex64(0.6 + 0.8j))),
    ".npz": ("npz", np.savez_compressed),
    "ENVI": ("img", lambda path, chip: _mapped(path, chip.astype(np.float32), "ENVI")),
    "JPEG 2000": (
        "jp2",
        lambda p, chip: _mapped(p, chip, "JP2OpenJPEG", reversible=1, quality=100),
    ),
    "HDF5": ("h5", _hdf5),
    "MATLAB 5": ("mat", _mat5),
    "MATLAB 7.3": ("mat", _mat73),
}
"""Formats with a file for each chip: the extension, and how to write one."""

STACKED: dict[str, tuple[str, Callable[[Path, Chips], object]]] = {
    "TIFF stack": ("tif", tifffile.imwrite),
    ".npy stack": ("npy", np.save),
    ".npz stack, compressed": ("npz", np.savez_compressed),
    ".npz, an array a chip": ("npz", lambda path, chips: np.savez(path, *chips)),
    "HDF5 stack": ("h5", _hdf5),
    "HDF5 stack, compressed": ("h5", lambda path, chips: _hdf5(path, chips, compression="lzf")),
    # These are read whole, and so at most 256 MiB.
    "MATLAB 5 stack, 64 px": ("mat", lambda path, chips: _mat5(path, chips[:, 32:96, 32:96])),
    "MATLAB 7.3 stack, 64 px": ("mat", lambda path, chips: _mat73(path, chips[:, 32:96, 32:96])),
}


def write_folder(folder: Path, name: str, chips: Chips) -> None:
    """A file for each chip."""
    suffix, write = SINGLE[name]
    folder.mkdir()
    for index, chip in enumerate(chips):
        write(folder / f"{index}.{suffix}", chip)


def multiply(folder: Path, count: int) -> None:
    """Link to a folder's chips, each with its side files, until it holds `count`."""
    first: dict[str, list[Path]] = {}
    for path in folder.iterdir():
        first.setdefault(path.name.partition(".")[0], []).append(path)
    for index, (stem, paths) in zip(range(len(first), count), cycle(first.items())):
        for path in paths:
            os.link(path, folder / f"link{index}{path.name.removeprefix(stem)}")
