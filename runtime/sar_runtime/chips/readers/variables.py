"""Files that hold arrays by name: which array is the image, and its chips."""

import math
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from sar_runtime.chips.layout import Pixels, Shape, bands_last, chips_in, counts_first, is_stack
from sar_runtime.chips.limits import check_bytes
from sar_runtime.chips.options import ReadOptions
from sar_runtime.chips.readers import NamedRaster, Raster
from sar_runtime.errors import InvalidChipError, option

MIN_SIDE = 16
"""An array with fewer than two axes of this length is taken for labels, angles or an orbit."""
_IN_PHASE = re.compile(r"(?:^|(?<=[_/]))(?:i|re|real)$", re.IGNORECASE)
_QUADRATURE = {"i": "q", "re": "im", "real": "imag"}
_LISTED = 12


class Variable(NamedTuple):
    """An array of numbers that has not been read yet."""

    shape: Shape
    dtype: "np.dtype[Any]"
    whole: Callable[[], Pixels]
    parts: Callable[[], Iterator[Pixels]] | None = None
    """Each index of the first axis in turn, if the format can read a few at a time."""


def pick(variables: Mapping[str, Variable], options: ReadOptions) -> Variable:
    """The one that was asked for, or else the only image. I and Q go by the name of I."""
    variables = _paired(variables)
    if options.variable is not None:
        return variables[named(variables, options.variable)]
    images = [n for n, v in variables.items() if sum(side >= MIN_SIDE for side in v.shape) > 1]
    if len(images) == 1:
        return variables[images[0]]
    if images:
        raise InvalidChipError(
            f"it holds several images ({_listed(images)}): name one with {option('variable')}"
        )
    raise InvalidChipError(
        f"it holds no image: no array of numbers is {MIN_SIDE}×{MIN_SIDE} or more "
        f"(it has {_listed(variables)}; cells and structs are not searched)"
    )


def named(names: Iterable[str], wanted: str) -> str:
    """The name that a user means. A path in HDF5 may start with a slash."""
    names = list(names)
    if (name := wanted.lstrip("/")) not in names:
        raise InvalidChipError(
            f"{option('variable', wanted)} was asked for, and its arrays are: {_listed(names)}"
        )
    return name


def rasters(variable: Variable, options: ReadOptions) -> Iterator[NamedRaster]:
    """Its chips, by the rules for a .npy file."""
    shape, dtype = variable.shape, variable.dtype
    if is_stack(shape, dtype, options) and counts_first(shape) and variable.parts:
        for index, chip in enumerate(variable.parts()):
            yield f"[{index}]", Raster(bands_last(chip))
        return
    check_bytes(math.prod(shape) * dtype.itemsize, "this array is read whole, which")
    for label, chip in chips_in(variable.whole(), options):
        yield label, Raster(chip)


def as_complex(i: Pixels, q: Pixels) -> Pixels:
    return i + np.complex64(1j) * q


def _paired(variables: Mapping[str, Variable]) -> dict[str, Variable]:
    found, spelt = dict(variables), {name.lower(): name for name in variables}
    for name, i in variables.items():
        other = spelt.get(_IN_PHASE.sub(lambda end: _QUADRATURE[end[0]], name.lower()), name)
        if other != name and other in found and found[other].shape == i.shape:
            found[name] = _pair(i, found.pop(other))
    return found


def _pair(i: Variable, q: Variable) -> Variable:
    first, second = i.parts, q.parts
    return Variable(
        i.shape,
        np.result_type(i.dtype, np.complex64),
        lambda: as_complex(i.whole(), q.whole()),
        (lambda: map(as_complex, first(), second())) if first and second else None,
    )


def _listed(names: Iterable[str]) -> str:
    names = list(names)
    more = f" and {len(names) - _LISTED:,} more" if len(names) > _LISTED else ""
    return (", ".join(names[:_LISTED]) or "none") + more
