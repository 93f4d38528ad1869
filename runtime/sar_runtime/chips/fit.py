"""Check a chip's pixels and fit them to the model's input."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from sar_runtime.chips.amplitude import MAX_PEAK, MIN_PEAK, Floats, to_amplitude
from sar_runtime.chips.geometry import Stated, say_once, warp_for
from sar_runtime.chips.layout import (
    Pixels,
    as_array,
    bands_first,
    bands_last,
    check_type,
    each_band,
    model_bands,
    one_band,
)
from sar_runtime.chips.limits import check_image, scene_advice
from sar_runtime.chips.no_data import may_have_border
from sar_runtime.chips.options import ReadOptions, as_trained
from sar_runtime.chips.readers import Raster
from sar_runtime.chips.speckle import with_fine_speckle
from sar_runtime.chips.warp import UNMOVED, Shape, Warp
from sar_runtime.description import MAX_SIDE, ChipSpec, Scale
from sar_runtime.errors import InvalidChipError, option

Convert = Callable[[Pixels, tuple[slice, slice]], Floats]
"""`to_amplitude`, for one image's scale."""
MIN_RESIZED = 8
"""The shortest side, in pixels, that is resized."""
_ANY_CHIP, _CROPS = 512, 8
"""Up to this side, or this many crops, an image is a chip whatever it shows."""
_EXACT_IN_FLOAT32 = frozenset("BHhef")
_ON_AN_AXIS = frozenset([None, "unknown", 0, 90, 180, 270])
_SILENT = Stated()


def fit_chip(pixels: Pixels, spec: ChipSpec, options: ReadOptions, margin: int = 0) -> Floats:
    """Turn one chip into a new size×size float32 amplitude, or raise InvalidChipError.

    The chip is H×W, H×W×C or C×H×W, real or complex; masked pixels are no-data. For a model of
    several bands the result is C×size×size. A crop keeps `margin` more pixels on each side, for
    training to shift in. They never change the centre.
    """
    plain = type(pixels) is np.ndarray and pixels.ndim == 2 and spec.bands == 1
    if not plain or options.band or _moves(spec, options):
        return fit_raster(Raster(bands_last(as_array(pixels))), spec, options, margin)
    height, width = pixels.shape
    if not 0 < height <= options.max_side >= width > 0 or height > _ANY_CHIP or width > _ANY_CHIP:
        return fit_raster(Raster(pixels), spec, options, margin)
    return _fit(pixels, options.scale or spec.scale, options.db_range, spec, margin)


def fit_raster(
    raster: Raster, spec: ChipSpec, options: ReadOptions, margin: int = 0, *, quiet: bool = False
) -> Floats:
    """As `fit_chip`, with what the chip's file says about it. `quiet` logs no change."""
    pixels = raster.pixels
    check_type(pixels.dtype)
    if not 0 < pixels.shape[0] <= options.max_side >= pixels.shape[1] > 0:
        check_image(pixels.shape[0], pixels.shape[1], as_trained(options, spec))
    stated = Stated(raster.spacing, raster.direction, raster.mirrored, raster.north)
    warp = UNMOVED
    if stated != _SILENT or _moves(spec, options):
        warp = warp_for(stated, spec, options)
        if not quiet:
            say_once(warp, stated, spec, options)
    band = _band(pixels, spec, options, warp)
    if max(band.shape) > _ANY_CHIP and as_trained(options, spec).max_side == MAX_SIDE:
        _refuse_scene(band if band.ndim == 2 else band[..., 0], spec, warp)
    scale = raster.scale or options.scale or spec.scale
    return _fit(band, scale, options.db_range, spec, margin, warp)


def _refuse_scene(band: Pixels, spec: ChipSpec, warp: Warp) -> None:
    """However wide a chip's margin is, its target is in the middle and is its brightest object."""
    crop = spec.size * max(warp.zooms)
    block = math.ceil(crop / 4)
    if spec.fit != "crop" or max(band.shape) <= _CROPS * crop or min(band.shape) < block:
        return
    rows, columns = (side // block for side in band.shape)
    values = band[: rows * block, : columns * block]
    with np.errstate(all="ignore"):
        values = np.ma.masked_invalid(np.abs(values) if values.dtype.kind == "c" else values)
        levels = values.reshape(rows, block, columns, block).mean((1, 3), np.float64)
    brightest = (np.array(divmod(levels.argmax(), columns)) + 0.5) * block
    if (
        levels.max() > levels.min()
        and np.abs(brightest - np.divide(band.shape, 2)).max() > crop / 2
    ):
        raise InvalidChipError(
            f"{band.shape[0]}×{band.shape[1]} px with its brightest object away from the middle "
            f"is a scene, not a chip ({scene_advice()})"
        )


def _moves(spec: ChipSpec, options: ReadOptions) -> bool:
    """Whether a chip that says nothing of itself may need turning or resampling."""
    return not (
        options.range_direction is options.mirrored is options.pixel_spacing is options.zoom is None
        and spec.range_direction in _ON_AN_AXIS
    )


def _band(pixels: Pixels, spec: ChipSpec, options: ReadOptions, warp: Warp) -> Pixels:
    if spec.bands > 1:
        return model_bands(pixels, as_trained(options, spec))
    if pixels.ndim == 2 or pixels.shape[2] == 1:  # Training's band is no demand on these.
        return one_band(pixels, options)
    options = as_trained(options, spec)
    try:
        return one_band(pixels, options)
    except InvalidChipError:
        if spec.fit != "crop":
            raise
    # A mark in colour is no matter where the model does not look.
    side = max(warp.extent((spec.size, spec.size))) if warp.resamples else spec.size
    top, left = (max(0, (length - side) // 2) for length in pixels.shape[:2])
    return one_band(pixels[top : len(pixels) - top, left : pixels.shape[1] - left], options)


def _fit(
    band: Pixels,
    scale: Scale,
    db_range: float | None,
    spec: ChipSpec,
    margin: int,
    warp: Warp = UNMOVED,
) -> Floats:
    """`band` is H×W, or H×W×C for a model of several."""
    if spec.eight_bit:
        check_levels(band, scale, spec)
        scale = "amplitude"  # the levels go in as they are
    if warp is not UNMOVED:
        band = warp.orient(band)
    if spec.any_turn and any((side - spec.size) % 2 for side in band.shape[:2]):
        band = _one_way_up(band)
    if warp is UNMOVED and spec.fit == "crop" and not margin and scale == "amplitude":
        chip = _plain_crop(band, spec.size) if band.ndim == 2 else _plain_crops(band, spec.size)
        if chip is not None:
            return chip
    check_type(band.dtype)
    convert = partial(
        to_amplitude,
        scale=scale,
        db_range=db_range or spec.db_range,
        calibrated=spec.calibrated,
        centre=(spec.least_side or math.inf) * max(warp.zooms),
    )
    if spec.fit == "resize":
        return _resize(band, convert, scale == "amplitude", spec.size, warp)
    size = spec.size
    least = [math.ceil((spec.least_side or size / 2) * zoom) for zoom in warp.zooms]
    if band.shape[0] < least[0] or band.shape[1] < least[1]:
        why = f"half of the model's {size} px crop"
        raise InvalidChipError(
            f"{band.shape[0]}×{band.shape[1]} px is too small: a side must be at least "
            f"{max(least)} px, {'going by the training chips' if spec.least_side else why}"
        )
    if not warp.resamples:
        return _window(band, convert, (size, size), margin)
    roughen = partial(with_fine_speckle, zooms=warp.zooms, calibrated=spec.calibrated)
    chip = roughen(_resampled(band, convert, (size, size), 0, warp))
    if not margin:
        return chip
    wide = roughen(_resampled(band, convert, (size, size), margin, warp))
    wide[..., margin:-margin, margin:-margin] = chip
    return wide


def _one_way_up(band: Pixels) -> Pixels:
    """The same quarter turn of a chip, whichever is given. A crop that must lie half a pixel off
    the centre then takes the same pixels from each."""
    check_type(band.dtype)
    top, left = (max(0, side // 2 - 16) for side in band.shape[:2])
    values = np.asarray(band)[top : len(band) - top, left : band.shape[1] - left]
    values = values[..., 0] if values.ndim == 3 else values
    values = np.nan_to_num(np.abs(values) if values.dtype.kind == "c" else values)
    # By rank and in whole numbers, so that neither the scale nor rounding matters.
    down, right = (
        int((2 * places + 1 - side).sum())
        for places, side in zip(np.nonzero(values >= np.median(values)), values.shape, strict=True)
    )
    ways = [(down, right), (-right, down), (-down, -right), (right, -down)]
    return np.rot90(band, ways.index(max(ways)))


def _plain_crop(band: Pixels, size: int) -> Floats | None:
    """The usual chip needs only a copy. None for anything else, faults included."""
    height, width = band.shape
    top, left = (height - size) // 2, (width - size) // 2
    if (
        top < 0
        or left < 0
        or type(band) is not np.ndarray
        or band.dtype.char not in _EXACT_IN_FLOAT32
    ):
        return None
    chip = band[top : top + size, left : left + size].astype(np.float32, order="C")
    # argmin and argmax stop at a NaN, and cost a third of what min and max do.
    at = chip.item
    low, high = at(chip.argmin()), at(chip.argmax())
    if not (0 <= low < high and MIN_PEAK <= high <= MAX_PEAK):
        return None
    return chip if low or not may_have_border(chip) else None


def _plain_crops(bands: Pixels, size: int) -> Floats | None:
    crops = [chip for band in bands_first(bands) if (chip := _plain_crop(band, size)) is not None]
    return np.array(crops) if len(crops) == bands.shape[2] else None


def check_levels(band: Pixels, scale: Scale, spec: ChipSpec) -> None:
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


def _window(band: Pixels, convert: Convert, shape: Shape, margin: int) -> Floats:
    """The centre of `band` with its margin, as amplitude, with background where there is none.

    Several bands come last in `band`, and first in the result.
    """
    height, width = (side + 2 * margin for side in shape)
    top, left = (band.shape[0] - height) // 2, (band.shape[1] - width) // 2
    window = band[max(top, 0) : top + height, max(left, 0) : left + width]
    down, across = max(-top, 0), max(-left, 0)
    judged = (
        slice(max(margin - down, 0), margin - down + shape[0]),
        slice(max(margin - across, 0), margin - across + shape[1]),
    )
    amplitude = convert(window, judged)
    chip = np.full((*band.shape[2:], height, width), np.nan, np.float32)
    inside = np.s_[..., down : down + window.shape[0], across : across + window.shape[1]]
    chip[inside] = bands_first(amplitude)
    if chip.ndim == 2:
        return _fill(chip, amplitude[judged])
    return np.array(list(map(_fill, chip, bands_first(amplitude[judged]))))


def _resampled(band: Pixels, convert: Convert, shape: Shape, margin: int, warp: Warp) -> Floats:
    wide = shape[0] + 2 * margin, shape[1] + 2 * margin
    # With as many pixels left out on each side, the window has the chip's own centre.
    rows, columns = (
        n + (n - had) % 2 for n, had in zip(warp.extent(shape), band.shape[:2], strict=True)
    )
    more = max(
        0,
        *(math.ceil((a - b) / 2) for a, b in zip(warp.extent(wide), (rows, columns), strict=True)),
    )
    window = _window(band, convert, (rows, columns), more)
    return each_band(partial(warp.resample, shape=wide), window)


def _resize(band: Pixels, convert: Convert, linear: bool, size: int, warp: Warp) -> Floats:
    from PIL import Image

    shape = band.shape[0], band.shape[1]
    if min(shape) < MIN_RESIZED:
        raise InvalidChipError(
            f"{band.shape[0]}×{band.shape[1]} px is too small: a side must be at least "
            f"{MIN_RESIZED} px"
        )
    # torchvision resizes 8-bit images in 8 bits, and so rounds.
    levels = band.dtype == np.uint8 and linear and not np.ma.is_masked(band)
    if warp.resamples:
        band = _resampled(band, convert, shape, 0, warp)
    elif not levels or (band == band[0, 0]).all():
        band = _window(band, convert, shape, 0)
    else:
        band = bands_first(band)

    def resized(plane: Pixels) -> Floats:
        image = Image.fromarray(np.ascontiguousarray(plane))
        return np.array(image.resize((size, size), Image.Resampling.BILINEAR), np.float32)

    return each_band(resized, band)


def _fill(chip: Floats, judged: Floats) -> Floats:
    """Put the background in place of NaN: the median of the judged pixels' edge."""
    if (holes := np.isnan(chip)).any():
        edge = np.concatenate([judged[0], judged[-1], judged[:, 0], judged[:, -1]])
        edge = edge[~np.isnan(edge)]
        chip[holes] = np.median(edge) if edge.size else np.nanmedian(judged)
    return chip
