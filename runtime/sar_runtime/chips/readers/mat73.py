"""MATLAB files of version 7.3, which are HDF5 with each array's axes in reverse."""

from collections.abc import Iterator
from typing import Any, BinaryIO

from sar_runtime.chips.options import ReadOptions
from sar_runtime.chips.readers import NamedRaster, needing
from sar_runtime.chips.readers.variables import Variable, pick, rasters

with needing("matlab", "it is a MATLAB file"):
    import h5py

    from sar_runtime.chips.readers import hdf5


def read(file: BinaryIO, options: ReadOptions) -> Iterator[NamedRaster]:
    with h5py.File(file, "r") as root:
        variables = {
            name: _reversed(hdf5.variable(dataset))
            for name, dataset in hdf5.datasets(root).items()
            if _is_numeric(name, dataset)
        }
        yield from rasters(pick(variables, options), options)


def _is_numeric(name: str, dataset: Any) -> bool:
    """Text and logicals are stored as integers, and the contents of cells under #refs#."""
    kind = dataset.attrs.get("MATLAB_class")
    return hdf5.holds_numbers(dataset) and name[0] != "#" and kind not in (b"char", b"logical")


def _reversed(stored: Variable) -> Variable:
    return Variable(stored.shape[::-1], stored.dtype, lambda: stored.whole().T)
