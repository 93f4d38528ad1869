"""The table of file formats. A format is one module with a `read` function, and one row here."""

import contextlib
import functools
import importlib
import math
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO, NamedTuple

from sar_runtime.chips.layout import Pixels
from sar_runtime.chips.options import ReadOptions
from sar_runtime.chips.readers.beside import has_envi_header
from sar_runtime.description import Scale
from sar_runtime.errors import InvalidChipError

if TYPE_CHECKING:
    from sar_runtime.chips.readers.windows import NamedWindows


class Raster(NamedTuple):
    """One image as its file holds it."""

    pixels: Pixels
    """H×W or H×W×bands, upright, of the file's own type. No-data is masked."""
    scale: Scale | None = None
    """What the pixels mean, if the format says so."""
    spacing: tuple[float, float] | None = None
    """Metres between rows and between columns, if the file says so."""
    direction: float | None = None
    """The way that shadows fall in `pixels`, in degrees clockwise from up, if the file says so."""
    mirrored: bool | None = None
    """Whether `pixels` are a mirror image of the view from above, if the file says so."""
    north: float | None = None
    """For a map grid that is turned: where the map's up points, in degrees clockwise from up."""


NamedRaster = tuple[str, Raster | InvalidChipError]
"""What follows the path in an image's name ("" or "[3]"), and the image or what spoilt it."""

Read = Callable[[BinaryIO, ReadOptions], Iterator[NamedRaster]]
"""Yields a file's images one by one, each checked with `check_image` before it is decoded.

Whatever it raises becomes one invalid result.
"""


class Format(NamedTuple):
    name: str
    module: str
    signature: bytes
    """A regular expression for the first `HEAD` bytes."""
    suffixes: str
    """A regular expression for the extensions that mark even a damaged file as a chip."""


HEAD = 288
# It has no signature, so its own never matches.
ENVI = Format("ENVI", "envi", rb"(?!)", "img|bsq|bil|bip")
FORMATS = (
    Format("JPEG", "jpeg", rb"\xff\xd8\xff", "jpe?g"),
    Format("PNG", "png", rb"\x89PNG\r\n\x1a\n", "png"),
    # "BM" alone would match a note about the BMP2.
    Format("BMP", "bmp", rb"BM.{12}[\x0c\x28\x34\x38\x40\x6c\x7c]\0\0\0", "bmp"),
    Format("TIFF", "tiff", rb"II[*+]\0|MM\0[*+]", "g?tiff?"),
    Format("NPY", "npy", rb"\x93NUMPY", "npy"),
    # A zip archive whose first member is an array, unlike a spreadsheet.
    Format("NPZ", "npz", rb"PK\x03\x04.{26}[^\0]*?\.npy", "npz"),
    Format("Phoenix", "phoenix", rb"\s*\[PhoenixHeaderVer", r"0\d\d"),
    Format("SICD", "sicd", rb"(?:NITF|NSIF)0\d\.\d\d", "ni?tf|si[cd]d"),
    Format("PGM", "pgm", rb"P[2356]\s+(?:#|\d+\s+\d+\s)", "p[gpn]m"),
    Format("JPEG 2000", "jp2", rb"\0\0\0\x0cjP  |\xff\x4f\xff\x51", "jp2|j2[kc]"),
    Format("MATLAB", "mat5", rb"MATLAB 5\.0 MAT-file", "mat"),
    Format("MATLAB 7.3", "mat73", rb"MATLAB 7\.3 MAT-file", "mat"),
    Format("HDF5", "hdf5", rb"\x89HDF\r\n\x1a\n", "h5|hdf5|he5"),
    ENVI,
)
_SIGNATURES = re.compile(b"|".join(b"(%s)" % row.signature for row in FORMATS), re.DOTALL)


def sniff(head: bytes, path: str | Path | None = None) -> Format | None:
    """The format of a file that starts with these bytes, and is at this path if it has one."""
    if (match := _SIGNATURES.match(head)) and match.lastindex:
        return FORMATS[match.lastindex - 1]
    return ENVI if path and has_envi_header(Path(path)) else None


@functools.cache
def reader(row: Format) -> Read:
    """A format's `read`. Its libraries are imported only once such a file turns up."""
    read: Read = importlib.import_module(f"{__name__}.{row.module}").read
    return read


def window_reader(
    row: Format,
) -> "Callable[[BinaryIO, ReadOptions], Iterator[NamedWindows]] | None":
    """A format's `windows`, which is as `read` for images of any size, if it has one."""
    return getattr(importlib.import_module(f"{__name__}.{row.module}"), "windows", None)


@contextlib.contextmanager
def needing(extra: str, what: str, note: str = "") -> Iterator[None]:
    """Around the imports of an extra's libraries. `what` says what the file is."""
    try:
        yield
    except ImportError as error:
        raise InvalidChipError(
            f"{what}: it needs sar-edge's '{extra}' extra "
            f"(pip install '.[{extra}]' in the checkout{note})"
        ) from error


def stated_spacing(rows: str | None, columns: str | None) -> tuple[float, float] | None:
    """A header's two spacings. Writers leave them blank or zero when they do not know."""
    try:
        spacing = float(rows or ""), float(columns or "")
    except ValueError:
        return None
    return spacing if all(0 < metres < math.inf for metres in spacing) else None


def fault(error: Exception, kind: str) -> InvalidChipError:
    """A decoder's error in a user's words. Decoders raise nearly anything on damaged input.

    It is a new error, because a kept traceback would keep the pixels of every frame in it.
    """
    if isinstance(error, InvalidChipError):
        return InvalidChipError(str(error))
    if isinstance(error, ImportError):
        return InvalidChipError(f"reading this {kind} needs a library that is missing ({error})")
    detail = " ".join(str(error).split())[:200] or type(error).__name__
    return InvalidChipError(f"the {kind} data is truncated, damaged or unsupported ({detail})")
