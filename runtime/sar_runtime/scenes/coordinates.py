"""Where a scene lies on the Earth: from its pixels to WGS 84 degrees, and back."""

import functools
from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, NamedTuple
from xml.etree.ElementTree import Element

import numpy as np
from numpy.typing import ArrayLike

from sar_runtime.scenes.features import Doubles

if TYPE_CHECKING:
    from sar_runtime.chips.readers.gdal import GeoImage

_SAMPLES = 17
"""Along each side of a window, to find its bounds."""


class Bounds(NamedTuple):
    """In degrees, or in columns and rows. Across the antimeridian, `east` goes on beyond 180."""

    west: float
    south: float
    east: float
    north: float


class Placement(ABC):
    """The first pixel's middle is at row 0, column 0. Arguments are numbers or arrays of one shape.

    It outlives its file, and threads may share it.
    """

    def __init__(self, shape: tuple[int, int]) -> None:
        self.shape = shape

    def to_degrees(self, rows: ArrayLike, columns: ArrayLike) -> tuple[Doubles, Doubles]:
        """Longitudes from -180 to 180, and latitudes. NaN where a pixel is not on the Earth."""
        pixels = np.stack([rows, columns], -1).astype(float)
        places, finite = np.full_like(pixels, np.nan), np.isfinite(pixels).all(-1)
        if finite.any():
            places[finite] = self._degrees(pixels[finite])
        places[~(np.abs(places[..., 1]) <= 90)] = np.nan
        return np.asarray(wrapped(places[..., 0])), places[..., 1]

    def to_pixels(self, longitudes: ArrayLike, latitudes: ArrayLike) -> tuple[Doubles, Doubles]:
        """Rows and columns. NaN far from the scene, where a projection may fail or fold back."""
        west, south, east, north = self.surroundings
        places = np.stack([self.unbroken(longitudes), latitudes], -1)
        near = ((places >= (west, south)) & (places <= (east, north))).all(-1)
        pixels = np.full_like(places, np.nan)
        if near.any():
            pixels[near] = self._pixels(places[near])
        return pixels[..., 0], pixels[..., 1]

    def bounds(self, rows: slice = slice(None), columns: slice = slice(None)) -> Bounds:
        """They hold the whole of a window, with a little to spare."""
        west, top, east, bottom = window_bounds(self.shape, rows, columns)
        samples = np.linspace(top, bottom, _SAMPLES), np.linspace(west, east, _SAMPLES)
        longitudes, latitudes = self.to_degrees(*np.meshgrid(*samples))
        if np.isnan(longitudes).any():
            return Bounds(-180, -90, 180, 90)
        west, east = _span(wrapped(longitudes, longitudes[_SAMPLES // 2, _SAMPLES // 2]))
        south, north = _span(latitudes)
        if east - west > 180:
            # It holds a pole or goes round the Earth, so the samples say too little.
            return Bounds(-180, -90 if south < 0 else south, 180, 90 if north > 0 else north)
        return Bounds(west, south, east, north)

    @functools.cached_property
    def surroundings(self) -> Bounds:
        """The scene's bounds, and a tenth more on every side."""
        west, south, east, north = self.bounds()
        across, up = (east - west) / 10, (north - south) / 10
        return Bounds(west - across, south - up, east + across, north + up)

    def unbroken(self, longitudes: ArrayLike) -> Doubles:
        """Counted as `surroundings` counts them, with no jump inside the scene."""
        return wrapped(np.asarray(longitudes, float), sum(self.surroundings[::2]) / 2)

    @abstractmethod
    def _degrees(self, pixels: Doubles) -> Doubles:
        """N×2 rows and columns as N×2 longitudes and latitudes, or NaN."""

    @abstractmethod
    def _pixels(self, places: Doubles) -> Doubles:
        """The inverse, for places near the scene."""


def place(source: "GeoImage | Element | None") -> Placement | None:
    """From an open image's grid or control points, or from a SICD's XML.

    None unless they tie it to the Earth.
    """
    if source is None:
        return None
    if isinstance(source, Element):
        from sar_runtime.scenes.sicd_placement import of_sicd

        placement = of_sicd(source)
    else:
        from sar_runtime.scenes.gdal_placement import of_image

        placement = of_image(source)
    middle = placement and placement.to_degrees(*((side - 1) / 2 for side in placement.shape))
    return placement if middle and np.isfinite(middle).all() else None


def window_bounds(shape: tuple[int, int], rows: slice, columns: slice) -> Bounds:
    """The outer edges of a window's pixels."""
    (top, bottom, _), (left, right, _) = rows.indices(shape[0]), columns.indices(shape[1])
    return Bounds(left - 0.5, top - 0.5, right - 0.5, bottom - 0.5)


def wrapped(longitudes: Doubles, around: float = 0) -> Doubles:
    """The same meridians, counted to within 180° of another."""
    return longitudes - 360 * np.round((longitudes - around) / 360)


def _span(samples: Doubles) -> tuple[float, float]:
    """A smooth curve leaves the chord between two samples by an eighth of its second difference."""
    spare = sum(np.abs(np.diff(samples, 2, axis)).max() for axis in (0, 1)) / 2
    return float(samples.min() - spare), float(samples.max() + spare)
