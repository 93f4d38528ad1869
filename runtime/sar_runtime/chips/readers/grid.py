"""What a map grid or control points say about the pixels: spacing, handedness and north."""

import functools
import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from rasterio import warp
from rasterio.crs import CRS

from sar_runtime.errors import InvalidChipError

Doubles = NDArray[np.float64]

_RADIUS, _ECCENTRICITY_SQUARED = 6_378_137.0, 6.694_379_99e-3
"""WGS 84's. Other ellipsoids differ by far less than matters to a spacing."""
_DISTORTION = 0.01
"""Up to this a projection's metres are taken as they are, so that 0.2 m in UTM stays 0.2 m."""
_NEAREST = 36
"""Control points to a fit. Fewer would follow the terrain."""
_MAX_MISFIT = 0.05
"""Of the points' spread."""
_MAX_SHEAR = 0.2
"""The cosine of the angle between the two axes."""


class Geometry(NamedTuple):
    """`Raster`'s fields of the same names."""

    spacing: tuple[float, float] | None = None
    direction: float | None = None
    mirrored: bool | None = None
    north: float | None = None


class ControlPoints(NamedTuple):
    pixels: Doubles
    """N×2: column and row, from the first pixel's outer corner."""
    places: Doubles
    """N×2: x and y, or longitude and latitude."""
    crs: CRS


def is_true(transform: Any, crs: CRS | None, shape: tuple[int, int]) -> bool:
    """Writers with no grid to give write one that counts pixels, or put metres for degrees."""
    a, b, x, d, e, y = terms = transform[:6]
    if not np.isfinite(terms).all() or a * e == b * d:
        return False
    counts_pixels = (abs(a), b, d, abs(e)) == (1, 0, 0, 1)
    if crs and crs.is_geographic:
        latitude = y + (d * shape[1] + e * shape[0]) / 2
        return not counts_pixels and abs(latitude * crs.units_factor[1]) < math.pi / 2
    if not crs:  # Also a reduced image's, or metres from the first pixel: rows that count upward.
        at_origin = max(abs(x), abs(y)) <= max(shape) * max(abs(a), abs(e))
        return not (counts_pixels or (at_origin and b == d == 0 and e > 0))
    return not (counts_pixels and max(abs(x), abs(y)) <= max(shape))


def flips(transform: Any) -> tuple[bool, bool]:
    """Whether to reverse the rows, and the columns, to see the grid as a GIS shows it."""
    a, b, _, d, e, _ = transform[:6]
    if b == d == 0:
        return e > 0, a < 0
    mirror = a * e > b * d
    return mirror and e >= 0, mirror and e < 0


def of_transform(transform: Any, crs: CRS | None, row: float, column: float) -> Geometry:
    """At one place of a true grid that `flips` leaves as it is."""
    a, b, x, d, e, y = transform[:6]
    steps = np.array([[a, b], [d, e]])
    lengths, spacing = np.hypot(*steps), None
    sides = steps.T
    if crs:
        places = (np.array([[0, 0], [1, 0], [0, 1]]) + (column, row)) @ steps.T + (x, y)  # noqa: RUF005
        nominal = lengths * crs.units_factor[1]
        if crs.is_geographic or crs.is_projected:
            if (ground := _metres(places, crs)) is None:
                return Geometry()
            sides = ground[1:]
            lengths = np.hypot(*sides.T)
            if crs.is_projected and np.allclose(lengths, nominal, rtol=_DISTORTION, atol=0):
                lengths = nominal
            spacing = float(lengths[1]), float(lengths[0])
        elif crs.units_factor[0] != "unknown":
            spacing = float(nominal[1]), float(nominal[0])
    if abs(sides[0] @ sides[1]) > _MAX_SHEAR * np.hypot(*sides.T).prod():
        raise InvalidChipError("its grid is sheared: bring it to a square one, as gdalwarp does")
    right, down = np.linalg.solve(steps, (0, 1)) * lengths
    north = round(math.degrees(math.atan2(right, -down)), 3) % 360
    return Geometry(spacing, mirrored=False, north=north or None)


def of_points(points: ControlPoints, row: float, column: float) -> Geometry:
    """From an affine fit to the points around one place. Nothing, if they do not fit one."""
    nearest = np.argsort(np.hypot(*(points.pixels - (column, row)).T))[:_NEAREST]
    if (ground := _metres(points.places[nearest], points.crs)) is None:
        return Geometry()
    pixels = points.pixels[nearest] - points.pixels[nearest].mean(0)
    ground = ground - ground.mean(0)
    steps, _, rank, _ = np.linalg.lstsq(pixels, ground, rcond=1e-3)
    across, down = map(float, np.hypot(*steps.T))
    if (
        rank < 2
        or np.linalg.norm(pixels @ steps - ground) >= _MAX_MISFIT * np.linalg.norm(ground)
        or abs(steps[0] @ steps[1]) >= _MAX_SHEAR * across * down
    ):
        return Geometry()
    return Geometry((down, across), mirrored=bool(np.linalg.det(steps) > 0))


def _metres(places: Doubles, crs: CRS) -> Doubles | None:
    """N×2 places as metres east and north of the first, or None if they are not on the Earth."""
    if crs.is_projected:
        source, crs = crs, _unprojected(crs.to_wkt())
        try:
            places = np.transpose(warp.transform(source, crs, *places.T))
        except Exception:  # rasterio does not export PROJ's errors
            return None
    longitude, latitude = places.T * crs.units_factor[1]
    if not (crs.is_geographic and (abs(latitude) <= math.pi / 2).all()):
        return None
    # Through Earth-centred coordinates, which hold at the poles and across the date line.
    normal = _RADIUS / np.sqrt(1 - _ECCENTRICITY_SQUARED * np.sin(latitude) ** 2)
    radius, turn = normal * np.cos(latitude), longitude - longitude[0]
    out, up = radius * np.cos(turn), normal * (1 - _ECCENTRICITY_SQUARED) * np.sin(latitude)
    north = (up - up[0]) * np.cos(latitude[0]) - (out - out[0]) * np.sin(latitude[0])
    return np.stack([radius * np.sin(turn), north], 1)


@functools.lru_cache(maxsize=16)
def _unprojected(wkt: str) -> CRS:
    """A projection's own longitude and latitude. A change of datum might fetch PROJ's grids."""
    system = CRS.from_wkt(wkt).to_dict(projjson=True)
    while "base_crs" not in system:
        system = system.get("source_crs") or system["components"][0]
    return CRS.from_dict({"type": "GeographicCRS", **system["base_crs"]})
