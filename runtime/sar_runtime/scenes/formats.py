"""The formats of a scan's results: those of chips, with each target's place, and GeoJSON."""

from collections.abc import Callable, Sequence
from functools import partial

from sar_runtime.scenes.geojson import GeoJson
from sar_runtime.streams.writers import Csv, JsonLines, LineFormat, Table

PLACE = "row", "column", "objectness", "longitude", "latitude", "chip_file"
_DECIMALS = {"row": 1, "column": 1, "objectness": 4, "longitude": 6, "latitude": 6}

TARGET_WRITERS: dict[str, Callable[[Sequence[str], bool], LineFormat]] = {
    "table": partial(Table, more=_DECIMALS),
    "jsonl": partial(JsonLines, more=PLACE),
    "csv": partial(Csv, more=PLACE),
    "geojson": lambda classes, numbered: GeoJson(JsonLines(classes, numbered, PLACE)),
}
