import json

import pytest

from sar_runtime.scenes.geojson import GeoJson
from sar_runtime.scenes.points import read_points
from sar_runtime.scenes.target import Target
from sar_runtime.streams.writers import JsonLines

NAME = 'a "b"\n]}, é\udcff.tif'
MAPPED = Target(
    "known", "m", "T72", path="a.tif", row=1.5, column=2.0, longitude=-179.5, latitude=1 / 3
)
UNMAPPED = Target("unknown", "m", "T72", path=NAME, row=3.0, column=4.0)
INVALID = Target("invalid", "m", path="c.tif", error="the file is empty")


def records():
    return JsonLines(["T72"], False)


def collection(*targets):
    form = GeoJson(records())
    return "".join([form.header, *map(form.line, targets), form.footer]).encode(form.encoding)


def test_no_targets_are_an_empty_collection():
    assert json.loads(collection()) == {"type": "FeatureCollection", "features": []}


def test_a_feature_is_its_json_line_and_a_point_if_it_has_one():
    targets = MAPPED, UNMAPPED, INVALID
    content = collection(*targets)
    features = json.loads(content)["features"]
    point = {"type": "Point", "coordinates": [-179.5, 0.33333333]}
    assert [feature["geometry"] for feature in features] == [point, None, None]
    assert [f["properties"] for f in features] == [json.loads(records().line(t)) for t in targets]
    assert features[1]["properties"]["path"] == 'a "b"\n]}, é\\udcff.tif'
    assert features[2]["properties"]["error"] == "the file is empty"
    assert len(content.splitlines()) == 2 + len(targets)


def test_it_is_read_back_as_points(tmp_path):
    (tmp_path / "a.geojson").write_bytes(collection(INVALID, MAPPED))
    (point,) = read_points(tmp_path / "a.geojson")
    assert (point.scene, point.longitude, point.latitude) == ("a.tif", -179.5, 0.33333333)


@pytest.mark.parametrize("targets", [(), (MAPPED,), (INVALID, UNMAPPED, MAPPED)])
def test_gdal_opens_it(tmp_path, targets):
    pyogrio = pytest.importorskip("pyogrio")
    (tmp_path / "a.geojson").write_bytes(collection(*targets))
    layer, _, geometries, columns = pyogrio.raw.read(tmp_path / "a.geojson")
    assert layer["crs"] == "EPSG:4326"
    assert [g is not None for g in geometries] == [target is MAPPED for target in targets]
    if targets:
        fields = dict(zip(layer["fields"], columns, strict=True))
        assert list(fields["decision"]) == [target.decision for target in targets]
        _, bounds = pyogrio.read_bounds(tmp_path / "a.geojson")
        assert bounds[:2, -1].tolist() == [-179.5, 0.33333333]
