"""What an array's axes mean: which of them count chips, and which bands the model gets."""

import functools
import logging
import math
from collections.abc import Callable, Iterator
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
_NEAR_SQUARE = 1.25
_UNLIKE, _MARGIN = 0.2, 0.12
"""Fine detail correlates less than the first between chips, and by the second more within one."""
_COPIES = 0.9
"""Above this, neighbours may be copies of one chip."""

_log = logging.getLogger(__name__)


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


def is_stack(
    shape: Shape, dtype: "np.dtype[Any]", options: ReadOptions, batch: bool = False
) -> bool:
    """Whether an axis counts chips. Refuses an array that can hold no chip.

    A `batch` comes from a stream, where two chips at a time are nothing unusual.
    """
    check_type(dtype)
    if len(shape) not in (2, 3, 4):
        raise InvalidChipError(f"an array of shape {shape} is neither a chip nor a stack of chips")
    _check_filled(shape)
    stack = len(shape) == 4
    if len(shape) == 3 and shape[2] > MAX_BANDS:
        stack = shape[0] > MAX_BANDS or not (options.band or options.iq or options.bands > 1)
    chip = shape[stack:]
    if stack and not counts_first(shape):
        chip = shape[:3] if len(shape) == 4 else (min(shape[0], shape[2]), shape[1])
    height, width, bands = (chip[axis] for axis in _axes(chip)) if len(chip) == 3 else (*chip, 1)
    check_image(height, width, options, bands * dtype.itemsize)
    if stack and len(shape) == 3 and 1 < shape[0] <= MAX_BANDS:
        if shape[0] == 2 and not batch:
            raise InvalidChipError(
                f"shape {shape} may be two chips (save them as 2×1×H×W), two polarisations "
                f"(pick one with {option('band')}) or I and Q (say {option('iq', True)})"
            )
        _say_once(
            f"taking arrays of {shape[0]}×H×W for {shape[0]} chips each: "
            f"if they are the bands of one, pick one with {option('band')}"
        )
    return stack


@functools.cache
def _say_once(message: str) -> None:
    _log.warning(message)


def counts_first(shape: Shape) -> bool:
    """Whether a stack's shape leaves no doubt that its first axis counts the chips."""
    if len(shape) == 4:
        return not shape[2] <= MAX_BANDS < min(shape[:2])  # MATLAB's H×W×C×N
    if shape[0] <= MAX_BANDS or shape[1] == shape[2]:
        return True
    return _aspect(shape[:2]) > _NEAR_SQUARE and _aspect(shape[:2]) >= _aspect(shape[1:])


def chips_in(
    array: Pixels, options: ReadOptions, batch: bool = False
) -> Iterator[tuple[str, Pixels]]:
    """Each chip as H×W or H×W×C, after its label: "" for an only chip, and "[3]" in a stack."""
    if not is_stack(array.shape, array.dtype, options, batch):
        yield "", bands_last(array)
        return
    if not counts_first(array.shape) and (array.ndim == 4 or _counts_last(array)):
        array = array.transpose(-1, *range(array.ndim - 1))
    for index, chip in enumerate(array):
        yield f"[{index}]", bands_last(chip)


def _counts_last(stack: Pixels) -> bool:
    """H×W×N or N×H×W? Speckle carries over from a row to the next, but not from chip to chip."""
    middle = tuple(slice(max(n // 2 - 32, 0), n // 2 + 32) for n in stack.shape)
    with np.errstate(all="ignore"):
        values = np.asarray(stack)[middle]
        values = np.abs(values) if values.dtype.kind == "c" else values
        # Ranks keep a few bright scatterers, which chips may share, from deciding.
        ranks = np.unique(values, return_inverse=True)[1].reshape(values.shape).astype(float)
        for image, count in ((0, 2), (2, 0)):
            within = _likeness(ranks, image, 1), _likeness(ranks, 1, image)
            between = abs(_likeness(ranks, count, 1))
            if between < _UNLIKE and all(between + _MARGIN < each < _COPIES for each in within):
                return count == 2
    if _aspect(stack.shape[1:]) <= _aspect(stack.shape[:2]):
        return False
    raise InvalidChipError(
        f"shape {stack.shape} may be N×H×W or H×W×N, and its pixels do not tell: "
        "save the stack as N×1×H×W"
    )


def _likeness(values: Pixels, along: int, detail: int) -> float:
    """The correlation between neighbours along one axis, of the differences along another."""
    steps = np.moveaxis(np.diff(values, axis=detail), along, 0)
    steps = steps - steps.mean()
    power = float(np.square(steps).sum())
    return float((steps[1:] * steps[:-1]).sum()) / power if power else math.nan


def _aspect(sides: Shape) -> float:
    return max(sides) / min(sides)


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


def model_bands(pixels: Pixels, options: ReadOptions) -> Pixels:
    """What the model takes of H×W or H×W×C: H×W, or H×W×`options.bands` in the stored order."""
    if options.bands == 1:
        return one_band(pixels, options)
    _check_filled(pixels.shape)
    pixels = np.atleast_3d(pixels)
    if pixels.shape[2] != options.bands:  # A chip that a scan saved is amplitude, also of I and Q.
        pixels = paired(pixels, options)
    count = pixels.shape[2]
    if count == options.bands:
        return pixels
    if options.bands == 3 and _is_opaque(np.asarray(pixels)):
        return pixels[..., :3]
    pairs = count == 2 * options.bands and pixels.dtype.kind in "if"
    raise InvalidChipError(
        f"it has {count} band{'s' * (count > 1)}, and the model takes {options.bands} in one "
        "image, in the order of its training chips"
        + (f": if they are pairs of I and Q, say {option('iq', True)}" if pairs else "")
    )


def paired(pixels: Pixels, options: ReadOptions) -> Pixels:
    """H×W×C with each I and Q as one complex band, if the options say that they are such."""
    if not options.iq or pixels.dtype.kind == "c" or pixels.shape[2] % 2:
        return pixels
    pairs = np.ascontiguousarray(pixels, np.float64).view(np.complex128)
    mask = np.ma.getmaskarray(pixels)
    return np.ma.masked_array(pairs, mask[..., ::2] | mask[..., 1::2])


def _is_opaque(values: Pixels) -> bool:
    return bool(values.shape[2] == 4 and values[..., 3].min() == values[..., 3].max())


def each_band(change: Callable[[Pixels], Pixels], pixels: Pixels) -> Pixels:
    """A change of H×W pixels, made alike to each band if they are C×H×W."""
    return change(pixels) if pixels.ndim == 2 else np.stack([change(band) for band in pixels])


def bands_first(pixels: Pixels) -> Pixels:
    """A view of H×W or H×W×C as H×W or C×H×W."""
    return pixels if pixels.ndim == 2 else pixels.transpose(2, 0, 1)


def one_band(pixels: Pixels, options: ReadOptions) -> Pixels:
    """The H×W band to judge, out of H×W or H×W×C. Never a guess between bands that differ."""
    _check_filled(pixels.shape)
    if pixels.ndim == 2:
        if options.band in (None, 1):
            return pixels
        pixels = pixels[..., None]
    pixels = paired(pixels, options)
    count = pixels.shape[2]
    if options.band is not None:
        if options.band > count:
            raise InvalidChipError(
                f"{option('band', options.band)} was asked for, and it has only {count}"
            )
        return pixels[..., options.band - 1]
    values = np.asarray(pixels)
    opaque = _is_opaque(values)
    others = range(1, 3 if opaque else count)
    nan = values.dtype.kind in "fc"  # looking for NaN costs more than the comparison
    if all(np.array_equal(values[..., 0], values[..., b], equal_nan=nan) for b in others):
        return pixels[..., 0]
    if count == 3 or (opaque and values.dtype.kind == "u"):
        from sar_runtime.chips.readers.colourmaps import levels

        if values.dtype == np.uint8 and (grey := levels(pixels[..., :3])) is not None:
            return grey
        raise InvalidChipError(
            f"it is in colour, or has three different bands: pick one with {option('band')} "
            "(its colours are not exactly those of a colour map that can be turned back)"
        )
    if count % 2 or values.dtype.kind == "c":
        raise InvalidChipError(f"it has {count} different bands: pick one with {option('band')}")
    raise InvalidChipError(
        f"its {count} bands may be polarisations (pick one with {option('band')}) "
        f"or I and Q (say {option('iq', True)})"
    )
