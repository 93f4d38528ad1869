"""What an array's axes mean: which of them count chips, and which band is the chip."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from sar_runtime.chips.limits import check_image
from sar_runtime.chips.options import ReadOptions
from sar_runtime.errors import InvalidChipError, option

Pixels = NDArray[Any]
Shape = tuple[int, ...]

MAX_BANDS = 4
"""An array does not name its axes, so one of up to this length may be taken for bands."""


def as_array(pixels: Any) -> Pixels:
    """A plain or masked array of whatever a caller passed."""
    try:
        return pixels if np.ma.isMaskedArray(pixels) else np.asarray(pixels)
    except (ValueError, TypeError, RuntimeError) as error:
        raise InvalidChipError(f"it is not an array of numbers ({error})") from error


def check_type(dtype: "np.dtype[Any]") -> None:
    if dtype.hasobject:
        raise InvalidChipError("it holds Python objects, not numbers (pickles are never loaded)")
    if dtype.kind == "b":
        raise InvalidChipError("its pixels are true or false: this is a mask, not a SAR image")
    if dtype.kind not in "uifc":
        raise InvalidChipError(f"its pixels are of type {dtype}, not real or complex numbers")


def is_stack(shape: Shape, dtype: "np.dtype[Any]", options: ReadOptions) -> bool:
    """Whether the first axis counts chips. Refuses an array that can hold no chip."""
    check_type(dtype)
    if len(shape) not in (2, 3, 4):
        raise InvalidChipError(f"an array of shape {shape} is neither a chip nor a stack of chips")
    _check_filled(shape)
    stack = len(shape) == 4
    if len(shape) == 3 and shape[2] > MAX_BANDS:
        stack = shape[0] > MAX_BANDS or not (options.band or options.iq)
        if stack and shape[0] == shape[1] != shape[2]:
            raise InvalidChipError(
                f"shape {shape} may be N×H×W or H×W×N: save the stack as N×1×H×W"
            )
    chip = shape[stack:]
    height, width, bands = (chip[axis] for axis in _axes(chip)) if len(chip) == 3 else (*chip, 1)
    check_image(height, width, options, bands * dtype.itemsize)
    return stack


def bands_last(pixels: Pixels) -> Pixels:
    """One chip of H×W, H×W×C or C×H×W as H×W or H×W×C."""
    return pixels if pixels.ndim == 2 else pixels.transpose(_axes(pixels.shape))


def _check_filled(shape: Shape) -> None:
    if 0 in shape:
        raise InvalidChipError(f"the array is empty (shape {shape})")


def _axes(shape: Shape) -> Shape:
    if len(shape) == 3 and min(shape[0], shape[2]) <= MAX_BANDS:
        return (0, 1, 2) if shape[2] <= MAX_BANDS else (1, 2, 0)
    raise InvalidChipError(
        f"one chip is H×W, or has up to {MAX_BANDS} bands first or last, and this has shape {shape}"
    )


def one_band(pixels: Pixels, options: ReadOptions) -> Pixels:
    """The H×W band to judge, out of H×W or H×W×C. Never a guess between bands that differ."""
    _check_filled(pixels.shape)
    if pixels.ndim == 2:
        if options.band in (None, 1):
            return pixels
        pixels = pixels[..., None]
    if options.iq and pixels.dtype.kind != "c" and pixels.shape[2] % 2 == 0:
        pairs = np.ascontiguousarray(pixels, np.float64).view(np.complex128)
        mask = np.ma.getmaskarray(pixels)
        pixels = np.ma.masked_array(pairs, mask[..., ::2] | mask[..., 1::2])
    count = pixels.shape[2]
    if options.band is not None:
        if options.band > count:
            raise InvalidChipError(
                f"{option('band', options.band)} was asked for, and it has only {count}"
            )
        return pixels[..., options.band - 1]
    values = np.asarray(pixels)
    opaque = count == 4 and values[..., 3].min() == values[..., 3].max()
    others = range(1, 3 if opaque else count)
    nan = values.dtype.kind in "fc"  # looking for NaN costs more than the comparison
    if all(np.array_equal(values[..., 0], values[..., b], equal_nan=nan) for b in others):
        return pixels[..., 0]
    if count == 3 or (opaque and values.dtype.kind == "u"):
        raise InvalidChipError(
            f"it is in colour, or has three different bands: pick one with {option('band')} "
            "(a colour map cannot be turned back into amplitude)"
        )
    if count % 2 or values.dtype.kind == "c":
        raise InvalidChipError(f"it has {count} different bands: pick one with {option('band')}")
    raise InvalidChipError(
        f"its {count} bands may be polarisations (pick one with {option('band')}) "
        f"or I and Q (say {option('iq', True)})"
    )
