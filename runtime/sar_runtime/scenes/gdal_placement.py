"""The placement of an image that GDAL opened, so rasterio is there: by grid or control points."""

import math
from typing import Any

import numpy as np
import rasterio
from rasterio import warp
from rasterio.control import GroundControlPoint
from rasterio.crs import CRS
from rasterio.session import DummySession
from rasterio.transform import GCPTransformer

from sar_runtime.chips.readers.gdal import GeoImage
from sar_runtime.chips.readers.grid import ControlPoints
from sar_runtime.scenes.coordinates import Placement, wrapped
from sar_runtime.scenes.features import Doubles, on_earth

_WGS84 = CRS.from_epsg(4326)
_MAX_POINTS = 1000
"""A spline's cost grows with the cube of its control points."""
_MIN_BREADTH = 1e-4
"""Of the control points' length. Narrower than this, they lie on one line."""


def of_image(image: GeoImage) -> Placement | None:
    if not image.crs or not (image.crs.is_geographic or image.crs.is_projected):
        return None
    if image.transform is not None:
        return _Grid(image.shape, image.transform, image.crs)
    return of_points(image.shape, image.points) if image.points else None


def of_points(shape: tuple[int, int], points: ControlPoints) -> Placement | None:
    """None unless three or more are on the Earth, and not in a line."""
    _, distinct = np.unique(points.pixels, axis=0, return_index=True)
    if len(distinct) > _MAX_POINTS:
        distinct = np.random.default_rng(0).choice(distinct, _MAX_POINTS, replace=False)
    pixels, places = points.pixels[distinct], _convert(points.places[distinct], points.crs, _WGS84)
    if not (_has_breadth(pixels) and on_earth(*places.T)):
        return None
    # Degrees jump at the antimeridian and bend near a pole. Metres from the scene's middle do not.
    longitude, latitude = places[np.hypot(*(pixels - pixels.mean(0)).T).argmin()].tolist()
    plane = CRS.from_dict(proj="aeqd", lon_0=longitude, lat_0=latitude, datum="WGS84")
    metres = _convert(places, _WGS84, plane)
    return _Spline(shape, pixels, metres, plane) if _has_breadth(metres) else None


class _Grid(Placement):
    """GDAL's transform counts from the first pixel's corner, also in a PixelIsPoint file."""

    def __init__(self, shape: tuple[int, int], transform: Any, crs: CRS) -> None:
        super().__init__(shape)
        a, b, x, d, e, y = transform[:6]
        self._steps, self._crs = np.array([[b, e], [a, d]]), crs
        self._first = self._steps.sum(0) / 2 + np.array([x, y])

    def _degrees(self, pixels: Doubles) -> Doubles:
        return _convert(pixels @ self._steps + self._first, self._crs, _WGS84)

    def _pixels(self, places: Doubles) -> Doubles:
        places = _convert(places, _WGS84, self._crs)
        if self._crs.is_geographic:
            degrees = math.degrees(self._crs.units_factor[1])
            middle = (np.array(self.shape) / 2 @ self._steps + self._first)[0]
            places[:, 0] = wrapped(places[:, 0] * degrees, middle * degrees) / degrees
        pixels: Doubles = (places - self._first) @ np.linalg.inv(self._steps)
        return pixels


class _Spline(Placement):
    """GDAL's thin-plate spline, which passes through every control point."""

    def __init__(
        self, shape: tuple[int, int], pixels: Doubles, metres: Doubles, plane: CRS
    ) -> None:
        super().__init__(shape)
        table = np.hstack([pixels[:, ::-1], metres]).tolist()
        self._spline = GCPTransformer([GroundControlPoint(*row) for row in table], tps=True)
        self._plane = plane

    def _degrees(self, pixels: Doubles) -> Doubles:
        metres = self._spline.xy(*(pixels.T + 0.5), offset="ul")
        return _convert(np.transpose(metres), self._plane, _WGS84)

    def _pixels(self, places: Doubles) -> Doubles:
        metres = _convert(places, _WGS84, self._plane)
        pixels: Doubles = np.transpose(self._spline.rowcol(*metres.T, op=float)) - 0.5
        return pixels


def _has_breadth(points: Doubles) -> bool:
    if len(points) < 3 or not np.isfinite(points).all():
        return False
    length, breadth = np.linalg.svd(points - points.mean(0), compute_uv=False)
    return bool(breadth > _MIN_BREADTH * length)


def _convert(places: Doubles, source: CRS, target: CRS) -> Doubles:
    """N×2 places in another system, with NaN for those that have no place in it."""
    try:
        with rasterio.Env(session=DummySession()):
            converted = np.transpose(warp.transform(source, target, *places.T))
    except Exception:  # rasterio does not export PROJ's errors, and one point fails them all
        if len(places) == 1:
            return np.full((1, 2), np.nan)
        return np.vstack([_convert(half, source, target) for half in np.array_split(places, 2)])
    return np.where(np.isfinite(converted), converted, np.nan)
