"""Targets as a GeoJSON collection (RFC 7946), written as they come."""

import json

from sar_runtime.result import Result
from sar_runtime.scenes.target import Target
from sar_runtime.streams.writers import LineFormat

_DECIMALS = 8
"""A millimetre on the ground."""


class GeoJson:
    """A feature a line, between `header` and `footer`. One instance writes one collection.

    A feature's properties are its line of `records`, a JSON lines format. Without georeferencing,
    and for an invalid scene, its geometry is null.
    """

    header = '{"type": "FeatureCollection", "features": [\n'
    footer = "]}\n"

    def __init__(self, records: LineFormat) -> None:
        self.encoding = records.encoding
        self._records = records
        self._comma = " "

    def line(self, result: Result) -> str:
        geometry = json.dumps(_geometry(result), allow_nan=False)
        properties = self._records.line(result).rstrip("\n")
        # The comma leads, since no feature waits to learn whether another follows.
        comma, self._comma = self._comma, ","
        return f'{comma}{{"type": "Feature", "geometry": {geometry}, "properties": {properties}}}\n'


def _geometry(result: Result) -> dict[str, object] | None:
    if not isinstance(result, Target) or result.longitude is None or result.latitude is None:
        return None
    position = [round(degrees, _DECIMALS) for degrees in (result.longitude, result.latitude)]
    return {"type": "Point", "coordinates": position}
