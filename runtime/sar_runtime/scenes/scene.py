"""One scene against one model: how it lies, and its pixels as the two graphs take them."""

import math
from dataclasses import replace

import numpy as np

from sar_runtime.chips import Floats, ReadOptions, fit_raster
from sar_runtime.chips.amplitude import scene_amplitude
from sar_runtime.chips.fit import check_levels
from sar_runtime.chips.geometry import Stated, say_once, warp_for
from sar_runtime.chips.layout import Pixels, check_type, model_bands
from sar_runtime.chips.options import as_trained
from sar_runtime.chips.readers.windows import Windows
from sar_runtime.chips.warp import Shape
from sar_runtime.description import ChipSpec, Description, spacing_pair
from sar_runtime.errors import InvalidChipError
from sar_runtime.scenes.tiles import Window


class Scene:
    """What its file states at its centre holds for all of it. Safe to share between threads."""

    def __init__(self, image: Windows, description: Description, options: ReadOptions) -> None:
        spec, finder = description.chip, description.finder
        chip_side = finder.chip_side if finder and spec.fit == "resize" else spec.size
        self.shape = height, width = image.shape
        if min(self.shape) < 1:
            raise InvalidChipError(f"the image is empty ({height}×{width} px)")
        middle = image.read(*(slice(side // 2, side // 2 + 1) for side in self.shape))
        check_type(middle.pixels.dtype)
        self.pixel_bytes = middle.pixels.nbytes
        # A chip is cut from the band, and is as large as it has to be.
        self._spec, self._options = spec, replace(options, band=None, max_side=1 << 20)
        self._bands = as_trained(options, spec)
        if middle.pixels.size == spec.bands == 1:  # Training's band is no demand on this.
            self._bands = options
        self._stated = middle._replace(pixels=np.empty((0, 0)))
        self._scale = middle.scale or options.scale or spec.scale
        stated = Stated(middle.spacing, middle.direction, middle.mirrored, middle.north)
        self.warp = warp_for(stated, spec, options)
        say_once(self.warp, stated, spec, options)
        self._margin = spec.size // 2 if spec.fit == "crop" else 0
        self.cut = self._cut(chip_side)
        """The rows and columns that are cut about a target."""
        self.chip_side = chip_side * max(self.warp.zooms)
        """Of what is judged, in the scene's pixels."""
        self.pixel_m2 = _pixel_area(stated, spec, options)
        shortest = spec.least_side or chip_side / 2
        least = np.ceil(np.abs(self.warp._replace(rest=0.0).steps).sum(1) * shortest)
        if (self.shape < least).any():
            kind = "the least that is judged" if spec.least_side else "half of a chip"
            raise InvalidChipError(
                f"{height}×{width} px is too small to scan: it must be at least "
                f"{least[0]:.0f}×{least[1]:.0f} px, {kind}"
            )

    def band(self, pixels: Pixels) -> Pixels:
        """H×W, or H×W×C for a model of several."""
        band = model_bands(pixels, self._bands)
        if self._spec.eight_bit:
            check_levels(band, self._scale, self._spec)
        return band

    def amplitude(self, band: Pixels) -> Floats | None:
        """With NaN for no-data, or None if it shows nothing."""
        db_range = self._options.db_range or self._spec.db_range
        # A model of grey levels needs no range to judge them, and the finder makes do.
        levels = self._spec.eight_bit and self._scale == "db" and not db_range
        scale = "amplitude" if levels else self._scale
        return scene_amplitude(band, scale, db_range, self._spec.calibrated)

    def around(self, row: float, column: float) -> Window:
        """What is cut about a `Target`'s row and column. It may reach outside the scene."""
        top, left = math.ceil(row - self.cut[0] / 2), math.ceil(column - self.cut[1] / 2)
        return slice(top, top + self.cut[0]), slice(left, left + self.cut[1])

    def chip(self, band: Pixels, window: Window, cut: Window, margin: bool) -> Floats:
        """The model's input for `cut`, out of the `band` of `window`. Raises InvalidChipError."""
        inside = overlap(cut, window)
        pixels = band[within(inside, window)]
        if inside != cut:
            padded = np.ma.masked_array(np.zeros(self.cut + band.shape[2:], band.dtype), True)
            padded[within(inside, cut)] = pixels
            pixels = padded
        if band.dtype.kind in "fc" and (overflown := np.asarray(pixels).real == np.inf).any():
            pixels = np.ma.masked_where(overflown, pixels)
        raster = self._stated._replace(pixels=pixels)
        chip = fit_raster(raster, self._spec, self._options, self._margin * margin, quiet=True)
        # Resampling leaves fractions of a level, which no saved chip could hold.
        return np.rint(chip).clip(0, 255) if self._spec.eight_bit else chip

    def _cut(self, chip_side: int) -> Shape:
        side = chip_side + 2 * self._margin
        if not self.warp.resamples or self._spec.fit == "resize":
            return side, side
        rows, columns = self.warp.extent((side, side))
        return (columns, rows) if self.warp.quarters % 2 else (rows, columns)


def overlap(first: Window, second: Window) -> Window:
    rows, columns = (
        slice(max(a.start, b.start), min(a.stop, b.stop))
        for a, b in zip(first, second, strict=True)
    )
    return rows, columns


def within(part: Window, window: Window) -> Window:
    """A part of the scene, counted from the corner of a window that holds it."""
    rows, columns = (
        slice(a.start - b.start, a.stop - b.start) for a, b in zip(part, window, strict=True)
    )
    return rows, columns


def _pixel_area(stated: Stated, spec: ChipSpec, options: ReadOptions) -> float | None:
    if spacing := options.pixel_spacing or stated.spacing:
        return math.prod(spacing_pair(spacing))
    if spec.pixel_spacing:
        return math.prod(spacing_pair(spec.pixel_spacing)) / (options.zoom or 1) ** 2
    return None
