"""Turn pixels of any scale into amplitude, and refuse those that cannot be one."""

import math

import numpy as np
from numpy.typing import NDArray

from sar_runtime.chips.layout import Pixels
from sar_runtime.description import Scale
from sar_runtime.errors import InvalidChipError, option

Floats = NDArray[np.float32]

MIN_PEAK, MAX_PEAK = 2.0**-10, 2.0**24
"""Within these the graph's float32 sums are safe. Other chips are moved by a power of two."""
MAX_DECIBELS = 120
"""No radar has this range between a chip's peak and its background."""
MAX_NO_DATA = 0.1
"""The share of a chip's centre, where the target is, that may be no-data."""


def to_amplitude(pixels: Pixels, judged: tuple[slice, slice], scale: Scale) -> Floats:
    """H×W pixels as a new float32 amplitude, with NaN where a pixel is unusable.

    Only `pixels[judged]` is checked and sets the gain. Inside it, only no-data can become NaN.
    """
    with np.errstate(all="ignore"):
        values = np.asarray(pixels)
        if values.dtype.kind == "c":
            values, scale = np.abs(values.astype(np.complex128, order="C")), "amplitude"
        else:
            values = values.astype(np.float64, order="C")
        seen = values[judged]
        if type(pixels) is not np.ndarray:
            missing = np.ma.getmaskarray(pixels)
            _check_centre(missing[judged])
            values[missing] = np.nan
            seen = seen[~missing[judged]]
        peak = stored_peak = _checked_peak(seen, scale)
        if scale == "db":
            values = 10 ** ((values - peak) / 20)
        else:
            if scale == "power":
                values, peak = np.sqrt(values), math.sqrt(peak)
            if not MIN_PEAK <= peak <= MAX_PEAK:
                values = np.ldexp(values, -math.frexp(peak)[1])
        amplitude = values.astype(np.float32)
        amplitude[(amplitude < 0) | (amplitude > MAX_PEAK**2)] = np.nan
    if np.fmin.reduce(amplitude[judged], None) == np.fmax.reduce(amplitude[judged], None):
        raise _constant(stored_peak)  # its pixels differed by less than float32 can tell
    return amplitude


def _constant(value: float) -> InvalidChipError:
    return InvalidChipError(f"it is constant: every pixel that would be judged is {value:g}")


def _check_centre(missing: Pixels) -> None:
    height, width = missing.shape
    share = missing[height // 4 : height - height // 4, width // 4 : width - width // 4].mean()
    if share > MAX_NO_DATA:
        raise InvalidChipError(
            f"{share:.0%} of its centre is no-data (masked or transparent); "
            f"the limit is {MAX_NO_DATA:.0%}"
        )


def _checked_peak(values: Pixels, scale: Scale) -> float:
    low, high = float(values.min()), float(values.max())
    if math.isnan(low):
        raise InvalidChipError(f"it has NaN pixels ({np.isnan(values).sum():,} of {values.size:,})")
    # -inf dB is an amplitude of zero.
    if high == math.inf or (low == -math.inf and scale != "db" and _only_infinite_below(values)):
        count = np.isinf(values).sum()
        raise InvalidChipError(f"it has infinite pixels ({count:,} of {values.size:,})")
    if low == high:
        raise _constant(high)
    if scale != "db" and low < 0:
        raise InvalidChipError(
            f"it has negative pixels (down to {low:g}), and {scale} cannot be negative: "
            f"if they are decibels, say {option('scale', 'db')}"
        )
    if scale == "db" and high > MAX_DECIBELS and high - np.median(values) > MAX_DECIBELS:
        raise InvalidChipError(
            f"its peak of {high:g} is over {MAX_DECIBELS} above its background, so its pixels "
            f"cannot be decibels: say {option('scale', 'amplitude')} or {option('scale', 'power')}"
        )
    return high


def _only_infinite_below(values: Pixels) -> bool:
    """Whether -inf stands alone. Among other negative pixels it points to decibels."""
    return bool(np.isinf(values[values < 0]).all())
