"""Check a chip's pixels and fit them to the model's input."""

import numpy as np

from sar_runtime.chips.amplitude import MAX_PEAK, MIN_PEAK, Floats, to_amplitude
from sar_runtime.chips.layout import Pixels, as_array, bands_last, check_type, one_band
from sar_runtime.chips.limits import check_image
from sar_runtime.chips.options import ReadOptions
from sar_runtime.chips.readers import Raster
from sar_runtime.description import ChipSpec, Scale
from sar_runtime.errors import InvalidChipError, option

MAX_SPACING_RATIO = 1.25
MIN_RESIZED = 8
"""The shortest side, in pixels, that is resized."""
_EXACT_IN_FLOAT32 = frozenset("BHhef")


def fit_chip(pixels: Pixels, spec: ChipSpec, options: ReadOptions, margin: int = 0) -> Floats:
    """Turn one chip into a new size×size float32 amplitude, or raise InvalidChipError.

    The chip is H×W, H×W×C or C×H×W, real or complex; masked pixels are no-data. A crop keeps
    `margin` more pixels on each side, for training to shift in. They never change the centre.
    """
    if type(pixels) is not np.ndarray or pixels.ndim != 2 or options.band:
        return fit_raster(Raster(bands_last(as_array(pixels))), spec, options, margin)
    height, width = pixels.shape
    check_image(height, width, options)
    return _fit(pixels, options.scale or spec.scale, spec, margin)


def fit_raster(raster: Raster, spec: ChipSpec, options: ReadOptions, margin: int = 0) -> Floats:
    """As `fit_chip`, with what the chip's file says about it."""
    pixels, scale, spacing = raster[:3]
    check_type(pixels.dtype)
    check_image(pixels.shape[0], pixels.shape[1], options)
    if spacing and spec.pixel_spacing:
        _check_spacing(spacing, spec.pixel_spacing)
    return _fit(one_band(pixels, options), scale or options.scale or spec.scale, spec, margin)


def _check_spacing(spacing: tuple[float, float], trained: float) -> None:
    if max(spacing) > trained * MAX_SPACING_RATIO or min(spacing) < trained / MAX_SPACING_RATIO:
        raise InvalidChipError(
            f"its pixel spacing is {spacing[0]:.3g}×{spacing[1]:.3g} m and the model's is "
            f"{trained:.3g} m: resample it, or use a model trained at its spacing"
        )


def _fit(band: Pixels, scale: Scale, spec: ChipSpec, margin: int) -> Floats:
    if spec.eight_bit:
        _check_levels(band, scale, spec)
        scale = "amplitude"  # the levels go in as they are
    if spec.fit == "resize":
        return _resize(band, scale, spec.size)
    size = spec.size
    height, width = band.shape
    top, left = (height - size) // 2, (width - size) // 2
    # The usual chip needs only a copy. Anything else, faults included, takes the full path.
    if (
        min(top, left) >= 0
        and not margin
        and scale == "amplitude"
        and type(band) is np.ndarray
        and band.dtype.char in _EXACT_IN_FLOAT32
    ):
        chip = band[top : top + size, left : left + size].astype(np.float32, order="C")
        # argmin and argmax stop at a NaN, and cost a third of what min and max do.
        high = chip.item(chip.argmax())
        if 0 <= chip.item(chip.argmin()) < high and MIN_PEAK <= high <= MAX_PEAK:
            return chip
    return _crop(band, scale, size, margin)


def _check_levels(band: Pixels, scale: Scale, spec: ChipSpec) -> None:
    if band.dtype != np.uint8:
        found = band.dtype.name
    elif scale != spec.scale:
        found = f"{scale} ({option('scale')}) where it was trained on {spec.scale}"
    else:
        return
    raise InvalidChipError(
        f"this model depends on 8-bit grey levels, and the chip is {found}: "
        "a model of the default recipe takes any type and scale"
    )


def _crop(band: Pixels, scale: Scale, size: int, margin: int) -> Floats:
    check_type(band.dtype)
    if 2 * min(band.shape) < size:
        raise InvalidChipError(
            f"{band.shape[0]}×{band.shape[1]} px is too small: a side must be at least "
            f"{(size + 1) // 2} px, half of the model's {size} px crop"
        )
    side = size + 2 * margin
    top, left = ((length - side) // 2 for length in band.shape)
    window = band[max(top, 0) : top + side, max(left, 0) : left + side]
    down, across = max(-top, 0), max(-left, 0)
    judged = (
        slice(max(margin - down, 0), margin - down + size),
        slice(max(margin - across, 0), margin - across + size),
    )
    amplitude = to_amplitude(window, judged, scale)
    chip = np.full((side, side), np.nan, np.float32)
    chip[down : down + window.shape[0], across : across + window.shape[1]] = amplitude
    return _fill(chip, amplitude[judged])


def _resize(band: Pixels, scale: Scale, size: int) -> Floats:
    from PIL import Image

    check_type(band.dtype)
    if min(band.shape) < MIN_RESIZED:
        raise InvalidChipError(
            f"{band.shape[0]}×{band.shape[1]} px is too small: a side must be at least "
            f"{MIN_RESIZED} px"
        )
    # torchvision resizes 8-bit images in 8 bits, and so rounds.
    levels = band.dtype == np.uint8 and scale == "amplitude" and not np.ma.is_masked(band)
    if not levels or band.min() == band.max():
        amplitude = to_amplitude(band, (slice(None), slice(None)), scale)
        band = _fill(amplitude, amplitude)
    image = Image.fromarray(np.ascontiguousarray(band))
    return np.array(image.resize((size, size), Image.Resampling.BILINEAR), np.float32)


def _fill(chip: Floats, judged: Floats) -> Floats:
    """Put the background in place of NaN: the median of the judged pixels' edge."""
    if (holes := np.isnan(chip)).any():
        edge = np.concatenate([judged[0], judged[-1], judged[:, 0], judged[:, -1]])
        edge = edge[~np.isnan(edge)]
        chip[holes] = np.median(edge) if edge.size else np.nanmedian(judged)
    return chip
