"""HDF5, through h5py. Only data inside the file is read."""

import math
from collections.abc import Iterator
from typing import Any, BinaryIO

import numpy as np

from sar_runtime.chips.layout import Pixels, Shape
from sar_runtime.chips.limits import check_bytes
from sar_runtime.chips.options import ReadOptions
from sar_runtime.chips.readers import NamedRaster, Raster, needing, picture, stated_spacing
from sar_runtime.chips.readers.unread import NETCDF
from sar_runtime.chips.readers.variables import Variable, as_complex, pick, rasters
from sar_runtime.errors import InvalidChipError

with needing("hdf5", "it is an HDF5 file"):
    import h5py

_COMPLEX_FIELDS = (("real", "imag"), ("r", "i"), ("re", "im"), ("i", "q"))
_LEAST_SLAB, _MOST_SLAB = 1 << 20, 64 << 20
"""Bytes of a stack that are read at a time."""


def read(file: BinaryIO, options: ReadOptions) -> Iterator[NamedRaster]:
    with h5py.File(file, "r") as root:
        # Its grid is in other variables, and often runs south to north.
        if "_NCProperties" in root.attrs:
            raise InvalidChipError(NETCDF.cause)
        found = datasets(root)
        chosen = pick(
            {name: variable(each) for name, each in found.items() if holds_numbers(each)}, options
        )
        for label, raster in rasters(chosen, options):
            if isinstance(raster, Raster) and "s_i" in found:
                raster = _iceye(raster, found, chosen.shape)
            yield label, raster


def datasets(root: Any) -> dict[str, Any]:
    """By path. The walk follows no link, so none leads to another file."""
    found: dict[str, Any] = {}
    root.visititems(found.__setitem__)
    return {name: item for name, item in found.items() if isinstance(item, h5py.Dataset)}


def holds_numbers(dataset: Any) -> bool:
    fields = tuple(name.lower() for name in dataset.dtype.names or ())
    return bool(dataset.shape) and (dataset.dtype.kind in "uifc" or fields in _COMPLEX_FIELDS)


def variable(dataset: Any) -> Variable:
    dtype = dataset.dtype
    if dtype.names:
        dtype = np.result_type(dtype[0], np.complex64)
    return Variable(dataset.shape, dtype, lambda: _whole(dataset), lambda: _parts(dataset))


def _whole(dataset: Any) -> Pixels:
    _check_inside(dataset)
    return _values(dataset[()], *_conventions(dataset))


def _parts(dataset: Any) -> Iterator[Pixels]:
    """By whole chunks. h5py's own span hundreds of chips, and would be unpacked again for each."""
    _check_inside(dataset)
    chip_bytes, conventions = dataset.nbytes // len(dataset), _conventions(dataset)
    depth = dataset.chunks[0] if dataset.chunks else 1
    step = max(
        1, min(depth * max(1, _LEAST_SLAB // (depth * chip_bytes)), _MOST_SLAB // chip_bytes)
    )
    for start in range(0, len(dataset), step):
        try:
            slab = dataset[start : start + step]
        except OSError:  # The chips before the damage are still good.
            slab = map(dataset.__getitem__, range(start, min(start + step, len(dataset))))
        # A view would keep its whole slab alive.
        yield from (_values(chip.copy(), *conventions) for chip in slab)


def _conventions(dataset: Any) -> list[Any]:
    """The attributes of the CF conventions."""
    return [dataset.attrs.get(name) for name in ("scale_factor", "add_offset", "_FillValue")]


def _values(stored: Pixels, scale: Any, offset: Any, fill: Any) -> Pixels:
    if fields := stored.dtype.names:
        return as_complex(stored[fields[0]], stored[fields[1]])
    pixels = picture.unscaled(stored, 1 if scale is None else scale, offset or 0)
    if fill is None:
        return pixels
    return picture.masked(pixels, picture.holds_no_data(stored, np.ravel(fill)[0].real))


def _check_inside(dataset: Any) -> None:
    if dataset.is_virtual or dataset.external:
        raise InvalidChipError(f"{dataset.name} keeps its data in other files, which are not read")
    check_bytes(math.prod(dataset.chunks or ()) * dataset.dtype.itemsize, "one chunk")


def _iceye(raster: Raster, found: dict[str, Any], shape: Shape) -> Raster:
    """With the geometry of an ICEYE SLC, if it says that its rows are azimuth."""

    def field(name: str) -> str:
        dataset = found.get(name)
        if dataset is None or dataset.size != 1 or dataset.dtype.itemsize > 256:
            return ""
        _check_inside(dataset)
        value = np.ravel(dataset[()])[0]
        return (value.decode() if isinstance(value, bytes) else str(value)).lower()

    stated = tuple(field(f"number_of_{axis}_samples") for axis in ("azimuth", "range"))
    if stated != tuple(map(str, shape)) or field("data_orientation") not in ("", "native"):
        return raster
    return raster._replace(
        spacing=stated_spacing(field("azimuth_ground_spacing"), field("slant_range_spacing")),
        direction=90.0,
        mirrored={"right": True, "left": False}.get(field("look_side")),
    )
