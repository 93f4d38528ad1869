"""A user's GeoJSON file as points and polygons, in degrees or, where it says so, in pixels."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sar_runtime.errors import SarError

Doubles = NDArray[np.float64]

IN_PIXELS = '"units": "pixels"'
"""The top-level member of a file whose positions are [column, row]."""
_WGS84 = re.compile(r"(?i).*(?:CRS:?84|EPSG[:/](?:[\d.]*[:/])?(?:4326|4979))")
_CONVERT = "ogr2ogr -t_srs EPSG:4326 converts it"


class Feature(NamedTuple):
    """Positions are x and y: longitude and latitude, or column and row."""

    where: str
    """Its file and number, for a message."""
    properties: dict[str, Any]
    points: list[Doubles]
    """Each of 2."""
    polygons: list[list[Doubles]]
    """Each is its outline and then its holes, all N×2."""


class Features(NamedTuple):
    features: list[Feature]
    in_pixels: bool


def read_text(path: Path) -> str:
    try:
        return path.read_text("utf-8-sig")
    except OSError as error:
        raise SarError(f"{path} cannot be read: {error.strerror}") from error
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise SarError(
            f"{path}, line {line}: it is not UTF-8 text: save it as CSV UTF-8 or as GeoJSON"
        ) from error


def parse_features(text: str, name: str) -> Features:
    """Of a collection, one feature or a bare geometry. `name` is the file's, for messages."""
    try:
        top = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise SarError(f"{name} is not GeoJSON: {error}") from error
    if not isinstance(top, dict) or "type" not in top:
        raise SarError(f'{name} is not GeoJSON: it has no "type"')
    if top.get("units", "degrees") not in ("pixels", "degrees"):
        raise SarError(f'{name}: its "units" must be "pixels" or "degrees"')
    in_pixels = top.get("units") == "pixels"
    features, where = [], name
    try:
        _check_crs(top, in_pixels)
        members = top["features"] if top["type"] == "FeatureCollection" else [top]
        for number, member in enumerate(members, 1):
            where = f"{name}, feature {number}"
            features.append(_feature(member, where, in_pixels))
    except SarError as error:
        raise SarError(f"{where}: {error}") from None
    except KeyError as error:
        raise SarError(f"{where}: it is not GeoJSON: it has no {error}") from error
    except (AttributeError, IndexError, OverflowError, TypeError, ValueError) as error:
        raise SarError(f"{where}: it is not GeoJSON: a member has the wrong form") from error
    return Features(features, in_pixels)


def on_earth(longitude: float | Doubles, latitude: float | Doubles) -> bool:
    """Longitudes may count from 0 to 360. Published coastlines overshoot a pole by a rounding."""
    return bool(np.all(np.abs(longitude) <= 360.001) and np.all(np.abs(latitude) <= 90.001))


def _feature(member: Any, where: str, in_pixels: bool) -> Feature:
    feature = Feature(where, dict(member.get("properties") or {}), [], [])
    for kind, part in _parts(member, in_pixels):
        if kind == "Point":
            feature.points.append(_positions([part], in_pixels)[0])
        else:
            rings = [_positions(ring, in_pixels) for ring in part]
            if min(map(len, rings)) < 3:
                raise SarError("a ring of its polygon has fewer than three corners")
            feature.polygons.append(rings)
    return feature


def _parts(member: Any, in_pixels: bool) -> Iterator[tuple[str, Any]]:
    if member is None:
        return
    _check_crs(member, in_pixels)
    kind = member["type"]
    if kind == "Feature":
        yield from _parts(member["geometry"], in_pixels)
    elif kind == "GeometryCollection":
        for geometry in member["geometries"]:
            yield from _parts(geometry, in_pixels)
    elif kind in ("Point", "Polygon", "MultiPoint", "MultiPolygon"):
        parts = member["coordinates"] if kind.startswith("Multi") else [member["coordinates"]]
        yield from ((kind.removeprefix("Multi"), part) for part in parts if part != [])
    else:
        raise SarError(f"it is a {kind}, and only points and polygons are read")


def _check_crs(member: Any, in_pixels: bool) -> None:
    """GeoJSON before RFC 7946 could name any system, on any of its objects."""
    if member.get("crs") is None:
        return
    stated = member["crs"].get("properties", {}).get("name") or json.dumps(member["crs"])
    if in_pixels:
        raise SarError(f'it has both {IN_PIXELS} and a "crs": remove the one that is untrue')
    if not _WGS84.fullmatch(stated):
        raise SarError(f"its crs is {stated}, not WGS 84 longitude and latitude ({_CONVERT})")


def _positions(positions: Any, in_pixels: bool) -> Doubles:
    table = np.stack([np.fromiter((each[k] for each in positions), float) for k in (0, 1)], 1)
    if not np.isfinite(table).all():
        raise SarError("one of its coordinates is not a number")
    if not (in_pixels or on_earth(*table.T)):
        x, y = next(each for each in table if not on_earth(*each))
        raise SarError(
            f"[{x:.10g}, {y:.10g}] is no [longitude, latitude]. If these are [column, row], put "
            f"{IN_PIXELS} at the top of the file. If it is in a map projection, {_CONVERT}"
        )
    return table
