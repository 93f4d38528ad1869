"""The user's own points or boxes, from a CSV or GeoJSON file."""

import csv
import io
import math
import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sar_runtime.errors import InvalidChipError, SarError
from sar_runtime.scenes.coordinates import Placement, window_bounds
from sar_runtime.scenes.features import Doubles, Feature, on_earth, parse_features, read_text

_AXES = {
    "row": ("row", "row_min row_max", "min_row max_row", "top bottom"),
    "column": (
        *("column", "col", "column_min column_max", "col_min col_max"),
        *("min_column max_column", "min_col max_col", "left right"),
    ),
    "longitude": ("longitude", "lon", "long", "lng", "west east"),
    "latitude": ("latitude", "lat", "south north"),
}
"""The titles that give each coordinate: its own, or those of a box's two sides."""
_PAIRS = ("row", "column"), ("longitude", "latitude")
_SCENE = "scene", "path", "file", "filename", "file_name", "image"
_NEEDED = (
    "row and column, longitude and latitude, or for a box top, left, bottom and right or "
    "west, south, east and north (x and y could be either, so rename them)"
)
_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")


@dataclass(frozen=True, slots=True)
class Point:
    """A point, or a box's centre. It has a row and a column, a longitude and a latitude, or all."""

    where: str
    """Its file and line, for a message."""
    scene: str | None = None
    """As the user wrote it. Without one, the point is for every scene."""
    row: float | None = None
    column: float | None = None
    longitude: float | None = None
    latitude: float | None = None
    fields: Mapping[str, str] = field(default_factory=dict)
    """All of its cells or properties, by their titles in lower case and with _ for a space."""


class Located(NamedTuple):
    """One entry for each point, in a scene's own pixels."""

    rows: Doubles
    """NaN for a place that is far from the scene."""
    columns: Doubles
    inside: NDArray[np.bool_]


def read_points(path: str | os.PathLike[str]) -> list[Point]:
    """In the file's order. A scan's own results are points, but for those of invalid scenes."""
    name, text = os.fspath(path), read_text(Path(path))
    if not text.lstrip().startswith("{"):
        return list(_of_table(text, name))
    features, in_pixels = parse_features(text, name)
    return [point for feature in features for point in _of_feature(feature, in_pixels)]


def for_scene(points: Sequence[Point], scene: str | os.PathLike[str]) -> list[Point]:
    """Those that name this scene or none, in their order."""
    names = {name for name in {p.scene for p in points} if name is None or is_scene(name, scene)}
    return [point for point in points if point.scene in names]


def is_scene(name: str, scene: str | os.PathLike[str]) -> bool:
    """Whether a user's name means this scene. It may leave out the extension and outer folders."""
    path = Path(scene)
    parts = [part for part in PurePosixPath(name.replace("\\", "/")).parts if part != ".."]
    # An image of a stack or a product has a label, as in a.npy[3].
    if not parts or parts[-1] not in (path.name, path.stem, re.sub(r"\[.*]$", "", path.name)):
        return False
    folders = tuple(parts[:-1])
    return not folders or any(
        spelt.parent.parts[-len(folders) :] == folders
        for spelt in (path.absolute(), path.resolve())
    )


def locate(points: Sequence[Point], shape: tuple[int, int], placement: Placement | None) -> Located:
    """Raises `InvalidChipError` for degrees alone in a scene without georeferencing.

    A point that has both goes by its pixels if it names its scene, and otherwise by its degrees.
    """
    table = np.array([(p.row, p.column, p.longitude, p.latitude) for p in points], float)
    rows, columns, longitudes, latitudes = table.reshape(-1, 4).T
    if placement:
        unnamed = np.array([point.scene is None for point in points], bool)
        mapped = np.isfinite(longitudes) & (unnamed | np.isnan(rows))
        rows[mapped], columns[mapped] = placement.to_pixels(longitudes[mapped], latitudes[mapped])
    elif unplaced := next((point for point in points if point.row is None), None):
        raise InvalidChipError(
            f"it has no georeferencing, and {unplaced.where} is in longitude and latitude: "
            "give a row and a column"
        )
    left, top, right, bottom = window_bounds(shape, slice(None), slice(None))
    inside = (rows >= top) & (rows < bottom) & (columns >= left) & (columns < right)
    return Located(rows, columns, inside)


def _of_table(text: str, name: str) -> Iterator[Point]:
    for delimiter in ",;\t|":
        rows = _rows(text, delimiter, name)
        # Whatever stands above the header is a title or a note.
        for where, cells in rows:
            if titles := _header(cells, where):
                body = [(where, cells) for where, cells in rows if _titles(cells) != titles]
                yield from _of_rows(titles, body, delimiter)
                return
    raise SarError(f"{name}: no line is a header with the columns {_NEEDED}")


def _rows(text: str, delimiter: str, name: str) -> Iterator[tuple[str, list[str]]]:
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
    try:
        for cells in reader:
            if any(cells := [cell.strip() for cell in cells]):
                yield f"{name}, line {reader.line_num}", cells
    except csv.Error as error:
        raise SarError(f"{name}, line {reader.line_num}: it is not CSV ({error})") from error


def _titles(cells: Iterable[str]) -> list[str]:
    return ["_".join(cell.lower().split()) for cell in cells]


def _header(cells: list[str], where: str) -> list[str] | None:
    titles = _titles(cells)
    if not (axes := _axes(titles)):
        return None
    for title in (*_SCENE, *(title for sides in axes.values() for title in sides)):
        if titles.count(title) > 1:
            raise SarError(f"{where}: two columns are called {title}: rename one")
    return titles


def _axes(titles: Iterable[str]) -> dict[str, list[str]]:
    """The titles to read for each coordinate that comes with its partner."""
    present = set(titles)
    found = {
        axis: spelling.split()
        for axis, spellings in _AXES.items()
        for spelling in reversed(spellings)
        if present.issuperset(spelling.split())
    }
    return {axis: found[axis] for pair in _PAIRS if found.keys() >= set(pair) for axis in pair}


def _of_rows(
    titles: list[str], rows: list[tuple[str, list[str]]], delimiter: str
) -> Iterator[Point]:
    axes = _axes(titles)
    records = [dict(zip(titles, cells, strict=False)) for _, cells in rows]
    numbers = [r.get(title, "") for r in records for sides in axes.values() for title in sides]
    # Where commas part the cells, the decimal mark is a point. Elsewhere only a number can tell.
    marks = {m for text in numbers for m in ".," if m in text and not _GROUPED.fullmatch(text)}
    decimal = "." if delimiter == "," else marks.pop() if len(marks) == 1 else ""
    named = next((title for title in _SCENE if title in titles), None)
    for (where, cells), record in zip(rows, records, strict=True):
        if any(cells[len(titles) :]):
            raise SarError(f"{where}: it has {len(cells)} cells, and the header {len(titles)}")
        if cells[0].lower().rstrip(":") in ("total", "grand total", "sum"):
            raise SarError(f"{where}: it is a row of totals, not a point: remove it")
        fields = {title: record.get(title, "") for title in titles if title}
        if named and not fields[named]:
            raise SarError(f"{where}: its {named} is empty: name the scene on every line")
        yield from _point(where, fields, _coordinates(fields, axes, decimal, where))


def _coordinates(
    fields: Mapping[str, str], axes: Mapping[str, list[str]], decimal: str, where: str
) -> dict[str, float]:
    found = {}
    for pair in _PAIRS:
        if not any(fields[title] for axis in pair for title in axes.get(axis, ())):
            continue
        for axis in pair:
            sides = [_number(fields[t], decimal, axis, f"{where}: its {t}") for t in axes[axis]]
            if axis == "longitude":
                sides = list(np.unwrap(sides, period=360))
            found[axis] = float(np.mean(sides))
    return found


def _number(text: str, decimal: str, axis: str, what: str) -> float:
    if not text:
        raise SarError(f"{what} is empty")
    if axis in ("row", "column") and _GROUPED.fullmatch(text) and text[-4] != decimal:
        raise SarError(
            f"{what} is {text}, which could be {text[:-4]}{text[-3:]} or have three decimals: "
            "write it with no thousands separator, or with another number of decimals"
        )
    try:
        number = float(text.replace(",", ".").replace("\N{MINUS SIGN}", "-"))
    except ValueError:
        number = math.nan
    if not math.isfinite(number):
        raise SarError(f"{what} is {text!r}, which is not a plain number")
    return number


def _of_feature(feature: Feature, in_pixels: bool) -> Iterator[Point]:
    values = ("" if value is None else str(value) for value in feature.properties.values())
    fields = dict(zip(_titles(feature.properties), values, strict=True))
    centres = feature.points
    if feature.polygons:
        centres = [*centres, _centre([rings[0] for rings in feature.polygons], in_pixels)]
    if not centres:
        stated = _coordinates(fields, _axes(fields), ".", feature.where)
        yield from _point(feature.where, fields, stated)
    # A GIS that moves a point leaves its properties as they were, so the geometry alone counts.
    axes = ("column", "row") if in_pixels else ("longitude", "latitude")
    for centre in centres:
        yield from _point(feature.where, fields, dict(zip(axes, centre.tolist(), strict=True)))


def _centre(outlines: list[Doubles], in_pixels: bool) -> Doubles:
    """The middle of their bounds. RFC 7946 cuts a box on the antimeridian in two."""
    corners = np.concatenate(outlines)
    if not in_pixels:
        corners[:, 0] = np.unwrap(corners[:, 0], period=360)
    centre: Doubles = (corners.min(0) + corners.max(0)) / 2
    return centre


def _point(where: str, fields: Mapping[str, str], found: dict[str, float]) -> Iterator[Point]:
    if not found:
        if fields.get("decision") == "invalid":
            return
        raise SarError(f"{where}: it has no position")
    if "longitude" in found and not on_earth(found["longitude"], found["latitude"]):
        raise SarError(
            f"{where}: longitude {found['longitude']:.10g} and latitude {found['latitude']:.10g} "
            "are not degrees on the Earth"
        )
    scene = next(filter(None, map(fields.get, _SCENE)), None)
    # Our own CSV puts an apostrophe before a name that a spreadsheet would take for a formula.
    scene = scene and re.sub(r"^'(?=\s*[-=+@＝＋－＠])", "", scene)
    yield Point(where, scene, fields=fields, **found)
