"""Find chip files, read them and fit them to a model's input."""

from sar_runtime.chips.amplitude import Floats
from sar_runtime.chips.fit import fit_chip, fit_raster
from sar_runtime.chips.folders import (
    SkipCount,
    Skipped,
    find_files,
    is_chip_file,
    is_litter,
    labelled_files,
)
from sar_runtime.chips.load import (
    ChipFile,
    Content,
    Loaded,
    is_content,
    load_array,
    load_chips,
    load_files,
    read_rasters,
)
from sar_runtime.chips.options import ReadOptions
from sar_runtime.chips.readers.npy import LostStreamError, read_npy

__all__ = [
    "ChipFile",
    "Content",
    "Floats",
    "Loaded",
    "LostStreamError",
    "ReadOptions",
    "SkipCount",
    "Skipped",
    "find_files",
    "fit_chip",
    "fit_raster",
    "is_chip_file",
    "is_content",
    "is_litter",
    "labelled_files",
    "load_array",
    "load_chips",
    "load_files",
    "read_npy",
    "read_rasters",
]
