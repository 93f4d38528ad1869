"""MATLAB files of versions 5 to 7, through scipy.io: the runtime's only use of scipy."""

import functools
from collections.abc import Iterator
from typing import BinaryIO

import numpy as np

from sar_runtime.chips.layout import Pixels
from sar_runtime.chips.options import ReadOptions
from sar_runtime.chips.readers import NamedRaster, needing
from sar_runtime.chips.readers.variables import Variable, pick, rasters

with needing("matlab", "it is a MATLAB file"):
    from scipy.io import loadmat, whosmat

_NUMERIC = {"single", "double", *(f"{u}int{bits}" for u in ("", "u") for bits in (8, 16, 32, 64))}


def read(file: BinaryIO, options: ReadOptions) -> Iterator[NamedRaster]:
    variables = {
        name: Variable(shape, np.dtype(kind), functools.partial(_load, file, name))
        for name, shape, kind in whosmat(file)
        if kind in _NUMERIC and not name.startswith("__")
    }
    yield from rasters(pick(variables, options), options)


def _load(file: BinaryIO, name: str) -> Pixels:
    file.seek(0)
    pixels: Pixels = loadmat(file, variable_names=[name])[name]
    return pixels
