"""What picture formats have in common: orientation, transparency, no-data values and scale."""

import contextlib
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from sar_runtime.chips.layout import MAX_BANDS, Pixels
from sar_runtime.chips.options import ReadOptions

if TYPE_CHECKING:
    from PIL.Image import Image

ORIENTATION = 274
"""The tag's number in TIFF and EXIF."""


def upright(pixels: Pixels, orientation: object) -> Pixels:
    """The pixels as a viewer shows them, given the orientation tag."""
    if orientation in (5, 6, 7, 8):
        pixels = pixels.swapaxes(0, 1)
    if orientation in (3, 4, 7, 8):
        pixels = pixels[::-1]
    if orientation in (2, 3, 6, 7):
        pixels = pixels[:, ::-1]
    return pixels


def exif_orientation(image: "Image") -> object:
    # A viewer shows an image with damaged EXIF data as it is stored.
    with contextlib.suppress(Exception):
        if "exif" in image.info:
            return image.getexif().get(ORIENTATION)
    return None


def masked(pixels: Pixels, missing: Pixels) -> Pixels:
    """Mark as no-data where `missing` is true. It is H×W for all bands, or has the same shape."""
    if not missing.any():
        return pixels
    if missing.ndim < pixels.ndim:
        missing = np.broadcast_to(missing[..., None], pixels.shape)
    return np.ma.masked_array(pixels, missing)


def is_alpha(dtype: "np.dtype[Any]", bands: int, options: ReadOptions) -> bool:
    """Writers call any fourth band alpha, so signed or float data, or an option, outweighs them."""
    wanted = options.band == bands or options.bands == bands == MAX_BANDS
    return dtype.kind == "u" and not (options.iq or wanted)


def without_alpha(pixels: Pixels) -> Pixels:
    """H×W×C pixels less their last band, as no-data where that is fully transparent."""
    return masked(pixels[..., :-1], pixels[..., -1] == 0)


def unscaled(pixels: Pixels, scale: ArrayLike, offset: ArrayLike) -> Pixels:
    """With a scale and an offset applied, for all bands or each, as to decibels in integers."""
    scale, offset = np.asarray(scale, float), np.asarray(offset, float)
    if (scale == 1).all() and not offset.any():
        return pixels
    with np.errstate(all="ignore"):
        values: Pixels = pixels * scale + offset
    return values


def holds_no_data(pixels: Pixels, value: float) -> Pixels:
    """Where a whole image holds its file's declared no-data value."""
    same = equals(pixels, value)
    return Footprint([same]).outside() if may_be_data(pixels.dtype, value) else same


def equals(pixels: Pixels, value: float) -> Pixels:
    """Where the pixels have a value that was stored as text, with too many digits or too few."""
    if np.isnan(value):
        return np.isnan(pixels)
    with np.errstate(all="ignore"):
        if 3.4e38 < abs(value) < 3.41e38:  # float32's limit, however it was rounded
            return np.isclose(pixels, np.float64(value), rtol=1e-5)
        same: Pixels = pixels == (pixels.dtype.type(value) if pixels.dtype.kind in "fc" else value)
    return same


def may_be_data(dtype: "np.dtype[Any]", value: float) -> bool:
    """Shadows and clipped scatterers have these values too. Only runs from the border count."""
    return bool(value == 0 or (dtype.kind == "u" and value == np.iinfo(dtype).max))


class Footprint:
    """The first and last pixel with data in each row and each column of an image."""

    def __init__(self, strips: Iterable[Pixels]) -> None:
        """From where it holds the no-data value, in strips of whole rows from the top."""
        across, height = [], 0
        first: Any = np.inf
        last: Any = -np.inf
        for strip in strips:
            across.append(self._ends(strip, 1))
            top, bottom = self._ends(strip, 0) + height
            first, last = np.minimum(first, top), np.maximum(last, bottom)
            height += len(strip)
        self._across, self._down = np.concatenate(across, 1), np.stack([first, last])

    @staticmethod
    def _ends(empty: Pixels, axis: int) -> Pixels:
        first, last = empty.argmin(axis), empty.shape[axis] - 1 - np.flip(empty, axis).argmin(axis)
        none = empty.all(axis)
        return np.stack([np.where(none, np.inf, first), np.where(none, -np.inf, last)])

    def outside(self, rows: slice = slice(None), columns: slice = slice(None)) -> Pixels:
        """Where a window is in a run of the no-data value that reaches the image's border."""
        bands = (1,) * (self._across.ndim - 2)
        row = np.arange(self._across.shape[1])[rows].reshape(-1, 1, *bands)
        column = np.arange(self._down.shape[1])[columns].reshape(1, -1, *bands)
        (left, right), (top, bottom) = self._across[:, rows, None], self._down[:, None, columns]
        runs: Pixels = (column < left) | (column > right) | (row < top) | (row > bottom)
        return runs


def decoded(image: "Image") -> Pixels:
    """A Pillow image's values: a palette looked up, and alpha turned into no-data."""
    image.load()  # numpy before 1.23 swallows an error that is raised while it converts
    if image.mode in ("P", "PA"):
        image = image.convert("RGBA")
    pixels = np.asarray(image)
    return without_alpha(pixels) if image.mode in ("LA", "RGBA") else pixels
