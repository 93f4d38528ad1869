"""Turn pixels of any scale into amplitude, and refuse those that cannot be one."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sar_runtime.chips.layout import Pixels, bands_first
from sar_runtime.chips.no_data import zero_border
from sar_runtime.description import Scale
from sar_runtime.errors import InvalidChipError, option

Floats = NDArray[np.float32]

MIN_PEAK, MAX_PEAK = 2.0**-10, 2.0**24
"""Within these the graph's float32 sums are safe. Other chips are moved by a power of two."""
MAX_DECIBELS = 120
"""No radar has this range between a chip's peak and its background."""
MIN_DECIBELS = 3
"""Speckle alone spans far more."""
_UNDERSHOOT = 0.25
"""Of the peak: how far cubic resampling or noise removal may leave a pixel below zero."""
_SAMPLE = 4096
"""Pixels of a scene's window by which its scale is checked."""
MAX_NO_DATA = 0.1
"""The share of a chip's centre, where the target is, that may be no-data."""
_TO_AMPLITUDE: dict[Scale, Callable[[Pixels], Pixels]] = {
    "amplitude": lambda values: values,
    "power": np.sqrt,
    "db": lambda values: 10 ** (values / 20),
    "sqrt": lambda values: values * np.abs(values),
}


def to_amplitude(
    pixels: Pixels,
    judged: tuple[slice, slice],
    scale: Scale,
    db_range: float | None = None,
    calibrated: bool = False,
    centre: float = math.inf,
) -> Floats:
    """H×W or H×W×C pixels as a new float32 amplitude, with NaN where a pixel is unusable.

    Only `pixels[judged]` is checked and sets the gain: one for all bands, or none if `calibrated`.
    Inside it, only no-data can become NaN. Its middle half, up to `centre` px, must hold data.
    """
    with np.errstate(all="ignore"):
        values = np.asarray(pixels)
        if values.dtype.kind == "c":
            values, scale = np.abs(values.astype(np.complex128, order="C")), "amplitude"
        else:
            values = values.astype(np.float64, order="C")
        missing = np.isnan(values)
        if type(pixels) is not np.ndarray:
            missing |= np.ma.getmaskarray(pixels)
        missing = _in_any_band(missing)
        # The judged pixels go by themselves, so that no margin can change them.
        border = zero_border(values)
        if values[judged].shape != values.shape:
            border[judged] = zero_border(values[judged])
        missing |= border
        seen = values[judged]
        if missing.any():
            _check_centre(missing[judged], centre)
            values[missing] = np.nan
            seen = seen[~missing[judged]]
        peak = _checked_peak(seen, scale, pixels.dtype == np.uint8)
        values = _linear(values, peak, scale, pixels.dtype == np.uint8, db_range, calibrated)
        amplitude = values.astype(np.float32)
        amplitude[(amplitude < 0) | (amplitude > MAX_PEAK**2)] = np.nan
    if _is_flat(amplitude[judged]):
        raise _constant(peak)  # in each band, or its pixels differ by less than float32 can tell
    return amplitude


def scene_amplitude(
    pixels: Pixels, scale: Scale, db_range: float | None = None, calibrated: bool = False
) -> Floats | None:
    """A window of a scene as `to_amplitude` gives a chip, or None if it shows nothing.

    It works in float32 where that is exact enough, and any share of it may be no-data.
    """
    with np.errstate(all="ignore"):
        values, levels = np.asarray(pixels), pixels.dtype == np.uint8
        if values.dtype.kind == "c":
            values, scale = np.abs(values), "amplitude"
        low, high = values.min(), values.max()
        if low == high:
            return None
        missing = getattr(pixels, "mask", np.False_)  # importing numpy.ma would slow the start
        if not (np.isfinite(low) and np.isfinite(high)):
            missing = missing | ~np.isfinite(values)
        missing = _in_any_band(missing)
        if not low > 0 and (border := zero_border(values, chip=False)).any():
            missing = missing | border
        values = values.astype(np.float64 if values.dtype.itemsize > 4 else np.float32)
        seen = values
        if missing.any():
            seen = values[~missing]
            values[missing] = np.nan
            low, high = (seen.min(), seen.max()) if seen.size else (0, 0)
            if low == high:
                return None
        # A sliver at a border is too little to doubt the scale by.
        if (scale == "db" or low < 0) and seen.size >= _SAMPLE:
            sample = seen.ravel()[:: seen.size // _SAMPLE]
            _checked_peak(np.append(sample, [low, high]), scale, levels)
        if scale != "db" and low < 0:
            if high <= 0:
                return None
            values[values < 0] = 0
        if scale != "amplitude" or not MIN_PEAK <= high <= MAX_PEAK:
            # Nor is a sliver's gain any reason to refuse a scene.
            kept = calibrated and seen.size >= _SAMPLE
            values = _linear(values, float(high), scale, levels, db_range, kept)
        return values.astype(np.float32, copy=False)


def _linear(
    values: Pixels,
    peak: float,
    scale: Scale,
    levels: bool,
    db_range: float | None,
    calibrated: bool,
) -> Pixels:
    """Floats of any scale as amplitude, at a gain that is safe. `values` may be changed."""
    if scale == "db" and levels:
        step = _decibels_a_level(db_range)
        values, peak = values * step, peak * step
    elif scale != "db":
        values[(values < 0) & (values >= -_UNDERSHOOT * peak)] = 0
    if calibrated:
        return _calibrated(values, peak, scale)
    if scale == "db":
        values = np.exp((values - peak) * (math.log(10) / 20))  # many times quicker than a power
    else:
        if scale == "power":
            values, peak = np.sqrt(values), math.sqrt(peak)
        elif scale == "sqrt":
            values, peak = np.sign(values) * np.square(values / peak), 1.0
        if not MIN_PEAK <= peak <= MAX_PEAK:
            values = np.ldexp(values, -math.frexp(peak)[1])
    return values


def _calibrated(values: Pixels, peak: float, scale: Scale) -> Pixels:
    convert = _TO_AMPLITUDE[scale]
    if not MIN_PEAK <= (highest := convert(np.array(peak))) <= MAX_PEAK:
        raise InvalidChipError(
            f"its peak is an amplitude of {highest:.3g}, and a model of calibrated brightness "
            f"takes {MIN_PEAK:.3g} to {MAX_PEAK:.3g}: calibrate it as the training chips were, "
            f"and check {option('scale')}"
        )
    return convert(values)


def _in_any_band(missing: Any) -> Any:
    """A pixel that lacks one band has no ratio between them, so it is no-data in all."""
    return functools.reduce(np.logical_or, bands_first(missing)) if missing.ndim == 3 else missing


def _is_flat(amplitude: Floats) -> bool:
    bands = bands_first(amplitude) if amplitude.ndim == 3 else [amplitude]
    return all(np.fmin.reduce(band, None) == np.fmax.reduce(band, None) for band in bands)


def _constant(value: float) -> InvalidChipError:
    return InvalidChipError(f"it is constant: every pixel that would be judged is {value:g}")


def _check_centre(missing: Pixels, centre: float) -> None:
    height, width = missing.shape
    top, left = (int(max(side / 4, (side - centre) / 2)) for side in missing.shape)
    share = missing[top : height - top, left : width - left].mean()
    if share > MAX_NO_DATA:
        raise InvalidChipError(
            f"{share:.0%} of its centre is no-data (masked, transparent, NaN or a zero border); "
            f"the limit is {MAX_NO_DATA:.0%}"
        )


def _decibels_a_level(db_range: float | None) -> float:
    if db_range is None:
        raise InvalidChipError(
            "its 8-bit levels are a display stretch of decibels: say how many lie between black "
            f"and white with {option('db_range')}, or let sar-calib diagnose find it"
        )
    return db_range / 255


def _checked_peak(values: Pixels, scale: Scale, levels: bool) -> float:
    low, high = float(values.min()), float(values.max())
    # -inf dB is an amplitude of zero.
    if high == math.inf or (low == -math.inf and scale != "db" and _only_infinite_below(values)):
        count = np.isinf(values).sum()
        raise InvalidChipError(f"it has infinite pixels ({count:,} of {values.size:,})")
    if low == high:
        raise _constant(high)
    if scale != "db" and low < 0 and not _undershoots(low, float(np.median(values)), high):
        raise InvalidChipError(
            f"it has negative pixels (down to {low:g}), and {scale} cannot be negative: "
            f"if they are decibels, say {option('scale', 'db')}"
        )
    if scale == "db" and not levels and high - low < MIN_DECIBELS:
        raise InvalidChipError(
            f"its pixels span only {high - low:.2g}, so they cannot be decibels: "
            f"say {option('scale', 'amplitude')} or {option('scale', 'power')}"
        )
    if (
        scale == "db"
        and not levels
        and high > MAX_DECIBELS
        and high - np.median(values) > MAX_DECIBELS
    ):
        raise InvalidChipError(
            f"its peak of {high:g} is over {MAX_DECIBELS} above its background, so its pixels "
            f"cannot be decibels: say {option('scale', 'amplitude')} or {option('scale', 'power')}"
        )
    return high


def _undershoots(low: float, median: float, high: float) -> bool:
    """Whether the negative pixels are noise. Unlike decibels, amplitude has its long tail up."""
    return -low <= _UNDERSHOOT * high and high - median > 1.5 * (median - low)


def _only_infinite_below(values: Pixels) -> bool:
    """Whether -inf stands alone. Among other negative pixels it points to decibels."""
    return bool(np.isinf(values[values < 0]).all())
