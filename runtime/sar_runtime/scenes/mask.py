"""Polygons to leave out of a scan, such as land."""

import os
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from sar_runtime.errors import InvalidChipError, SarError, option
from sar_runtime.scenes.coordinates import Bounds, Placement, window_bounds
from sar_runtime.scenes.features import IN_PIXELS, Doubles, Feature, parse_features, read_text

_MAX_JUMP = 270
"""Degrees. An edge this long was more likely meant to take the short way round."""


class _Edges(NamedTuple):
    """Straight in longitude and latitude, as RFC 7946 has them, or in pixels."""

    ends: Doubles
    """4×N: x and y of the end with the lower y, then of the other."""
    polygon: NDArray[np.intp]
    """The number of each edge's polygon."""

    def take(self, chosen: NDArray[np.bool_]) -> "_Edges":
        return _Edges(self.ends[:, chosen], self.polygon[chosen])

    def beside(self, bounds: Bounds) -> "_Edges":
        """Those that a ray to the east from within these bounds can meet."""
        x0, y0, x1, y1 = self.ends
        level = (y0 <= bounds.north) & (y1 >= bounds.south)
        return self.take(level & ((x0 >= bounds.west) | (x1 >= bounds.west)))

    def around(self, x: Doubles, y: Doubles) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
        """Each point and polygon such that a ray from the point crosses an odd number of edges."""
        order = np.argsort(y)
        first, last = np.searchsorted(y[order], self.ends[1::2])
        counts = last - first
        edge = np.repeat(np.arange(len(counts)), counts)
        point = order[np.arange(len(edge)) - (np.cumsum(counts) - last)[edge]]
        crossed = _side(self.ends[:, edge], x[point], y[point]) > 0
        pairs = self.polygon[edge[crossed]] * len(x) + point[crossed]
        pairs, crossings = np.unique(pairs, return_counts=True)
        polygons, points = np.divmod(pairs[crossings % 2 == 1], len(x))
        return points, polygons

    def through(self, bounds: Bounds) -> NDArray[np.intp]:
        """The polygons with an edge that touches these bounds."""
        ends, polygon = self.beside(bounds)
        sides = np.array([_side(ends, x, y) for x in bounds[::2] for y in bounds[1::2]])
        touches = (ends[::2].min(0) <= bounds.east) & (sides.min(0) <= 0) & (sides.max(0) >= 0)
        polygons: NDArray[np.intp] = polygon[touches]
        return polygons


class Mask:
    """A GeoJSON file's polygons. It is read once, and laid `over` one scene after another."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.name = os.fspath(path)
        features, self.in_pixels = parse_features(read_text(Path(path)), self.name)
        for feature in features:
            _check(feature, self.in_pixels)
        polygons = [polygon for feature in features for polygon in feature.polygons]
        rings = [ring for polygon in polygons for ring in polygon]
        # Rolling closes a ring that the file left open.
        ends = np.vstack([np.empty((0, 4)), *(np.hstack([r, np.roll(r, -1, 0)]) for r in rings)])
        falling = ends[:, 1] > ends[:, 3]
        ends[falling] = np.roll(ends[falling], 2, 1)
        sizes = [sum(map(len, polygon)) for polygon in polygons]
        self._edges = _Edges(ends.T.copy(), np.repeat(np.arange(len(sizes)), sizes))
        self._wests = np.array([min(ring[:, 0].min() for ring in rings) for rings in polygons])

    def over(self, shape: tuple[int, int], placement: Placement | None) -> "SceneMask":
        """Raises `InvalidChipError` for polygons in degrees on a scene without georeferencing."""
        if self.in_pixels:
            bounds = window_bounds(shape, slice(None), slice(None))
            return SceneMask(self._edges.beside(bounds), shape, None)
        if placement is None:
            raise InvalidChipError(
                f"it has no georeferencing, and {option('mask', self.name)} is in longitude and "
                f"latitude: give its positions as [column, row], with {IN_PIXELS} at the top"
            )
        # The scene and the file may count longitudes from different turns of the Earth.
        west, south, east, north = placement.surroundings
        turns = []
        for turn, shift in enumerate((-720, -360, 0, 360, 720)):
            edges = self._edges.beside(Bounds(west - shift, south, east - shift, north))
            ends, polygon = edges.take(self._wests[edges.polygon] <= east - shift)
            ends[::2] += shift
            turns.append((ends, polygon + turn * len(self._wests)))
        near = _Edges(*(np.hstack(parts) for parts in zip(*turns, strict=True)))
        return SceneMask(near, shape, placement)


class SceneMask:
    """What a mask covers of one scene, in the scene's own pixels. Threads may share it."""

    def __init__(self, edges: _Edges, shape: tuple[int, int], placement: Placement | None) -> None:
        self._edges, self._shape, self._placement = edges, shape, placement

    def covers(self, rows: ArrayLike, columns: ArrayLike) -> NDArray[np.bool_]:
        """For each of these points of the scene, whether it is in a polygon and not in a hole."""
        x, y = np.ravel(columns).astype(float), np.ravel(rows).astype(float)
        covered = np.zeros(len(x), bool)
        if len(x) and len(self._edges.polygon):
            if self._placement:
                x, y = self._placement.to_degrees(y, x)
                x = self._placement.unbroken(x)
            covered[self._edges.around(x, y)[0]] = True
        return covered.reshape(np.shape(rows))

    def covers_window(self, rows: slice, columns: slice) -> bool:
        """True only if all of it is covered. It may be False near any polygon's edge."""
        if not len(self._edges.polygon):
            return False
        if self._placement:
            west, south, east, north = self._placement.bounds(rows, columns)
            start = float(self._placement.unbroken(west))
            bounds = Bounds(start, south, start + east - west, north)
        else:
            bounds = window_bounds(self._shape, rows, columns)
        edges = self._edges.beside(bounds)
        _, polygons = edges.around(np.array([bounds.west]), np.array([bounds.south]))
        return bool(np.setdiff1d(polygons, edges.through(bounds)).size)


def _side(ends: Doubles, x: float | Doubles, y: float | Doubles) -> Doubles:
    """Positive where a point is west of an edge's line."""
    x0, y0, x1, y1 = ends
    side: Doubles = (x1 - x0) * (y - y0) - (y1 - y0) * (x - x0)
    return side


def _check(feature: Feature, in_pixels: bool) -> None:
    if feature.points:
        raise SarError(f"{feature.where}: it is a point, and {option('mask')} takes polygons")
    if in_pixels:
        return
    for ring in (ring for polygon in feature.polygons for ring in polygon):
        jumps = np.abs(np.diff(ring[:, 0], append=ring[0, 0]))
        # A whole turn is the side of a band or a cap, and an edge along a pole has no length.
        if (wrong := (jumps > _MAX_JUMP) & (jumps < 359.999) & (abs(ring[:, 1]) < 90)).any():
            raise SarError(
                f"{feature.where}: an edge spans {jumps[wrong][0]:g}° of longitude. Across the "
                "antimeridian, cut the polygon in two or count on beyond 180. If the long way "
                "round is meant, put a corner between"
            )
