import json

import numpy as np
import pytest

from sar_runtime.errors import InvalidChipError, SarError
from sar_runtime.scenes.coordinates import Placement
from sar_runtime.scenes.points import Point, for_scene, is_scene, locate, read_points


class Tenths(Placement):
    """A tenth of a degree a pixel, from 10° E, 50° N."""

    def _degrees(self, pixels):
        return pixels[:, ::-1] * (0.1, -0.1) + (10, 50)

    def _pixels(self, places):
        return ((places - (10, 50)) / (0.1, -0.1))[:, ::-1]


@pytest.fixture
def read(tmp_path):
    def run(content):
        text = content if isinstance(content, str | bytes) else json.dumps(content)
        (tmp_path / "at").write_bytes(text if isinstance(text, bytes) else text.encode())
        return read_points(tmp_path / "at")

    return run


def feature(kind, coordinates, **properties):
    geometry = kind and {"type": kind, "coordinates": coordinates}
    return {"type": "Feature", "geometry": geometry, "properties": properties}


def collection(*features, **members):
    return {"type": "FeatureCollection", "features": features, **members}


@pytest.mark.parametrize(
    "text",
    [
        "scene,column,row,class\nb,1050,2.5,Bär\na,3,4,\n",
        '\ufeff"Class","Row","Column","Scene"\r\n"Bär",2.5,1050,"b"\r\n,4,3,a\r\n,,,\r\n',
        "sep=;\nSurvey, day 2\n\nscene;col;row;class;\nb;1050;2,5;Bär;\na;3;4\n",
        "File name\trow\tcolumn\tclass\nb\t2.5\t1.05E+03\tBär\na\t4\t3\t\n",
        "scene, row, column, class\nb, 2.5, 1050, Bär\nscene, row, column, class\na, 4, 3,",
        "image,left,top,right,bottom,class\nb,1040,0,1060,5,Bär\na,3,4,3,4,\n",
        "scene;row;column;class\nb;2,500;1050,0;Bär\na;4;3;\n",
    ],
)
def test_a_table_however_it_was_saved(read, text):
    points = [(p.scene, p.row, p.column, p.longitude, p.fields["class"]) for p in read(text)]
    assert points == [("b", 2.5, 1050, None, "Bär"), ("a", 4, 3, None, "")]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("x,y\n1,2\n", "x and y could be either"),
        ("", "no line is a header"),
        ("row,column\n1,2\n\n3,n/a\n", "line 4: its column is 'n/a'"),
        ("row,column\nnan,2\n", "line 2: its row is 'nan'"),
        ("row,column\n1,\n", "line 2: its column is empty"),
        ('row,column\n"1,050",2\n', "line 2: its row is 1,050, which could be 1050"),
        ("row;column\n1.050;2\n", "line 2: its row is 1.050, which could be 1050"),
        ("row,column\n1,5,2,5\n", "line 2: it has 4 cells"),
        ("row,column,row\n1,2,3\n", "line 1: two columns are called row"),
        ("scene,row,column\na,1,2\n,3,4\n", "line 3: its scene is empty"),
        ("name,row,column\na,1,2\nTotal,1,2\n", "line 3: it is a row of totals"),
        ("lon,lat\n500000,4800000\n", "line 2: longitude 500000 .* not degrees"),
        ("row,column,class\n1,2,Bär\n".encode("cp1252"), "line 2: it is not UTF-8"),
        ('{"type": ', "not GeoJSON.*line 1"),
        (collection(feature(None, None)), "feature 1: it has no position"),
        (feature("Point", [600, 300]), '"units": "pixels"'),
        (feature("LineString", [[0, 0], [1, 1]]), "it is a LineString"),
    ],
)
def test_a_fault_is_named_with_its_line(read, content, message):
    with pytest.raises(SarError, match=message):
        read(content)


def test_a_missing_file(tmp_path):
    with pytest.raises(SarError, match="cannot be read: No such file"):
        read_points(tmp_path / "none.csv")


def test_a_box_across_the_antimeridian_has_its_centre_there(read):
    halves = [[[[x, 1], [x + 1, 1], [x + 1, 3], [x, 3]]] for x in (179, -180)]
    for content in ("west,south,east,north\n179,1,-179,3\n", feature("MultiPolygon", halves)):
        (point,) = read(content)
        assert (point.longitude, point.latitude) == (180, 2)


def test_a_scans_own_csv(read):
    points = read(
        "path,decision,row,column,longitude,latitude\n"
        "'=a.tif,known,1.125,2,10.5,50.25\nbad.tif,invalid,,,,\nb.png,unknown,3,4,,\n"
    )
    assert [(p.scene, p.row, p.latitude) for p in points] == [
        ("=a.tif", 1.125, 50.25),
        ("b.png", 3, None),
    ]


def test_features_go_by_their_geometry_and_else_by_their_properties(read):
    points = read(
        collection(
            feature("Point", [10, 50, 300], path="a.tif", row=1, column=2, Class="T72"),
            feature(None, None, path="bad.tif", decision="invalid", row=None, column=None),
            feature(None, None, path="b.png", row=1.125, column=2, longitude=None, latitude=None),
            feature("MultiPoint", [[1, 2], [3, 4]]),
        )
    )
    assert [(p.scene, p.row, p.column, p.longitude, p.latitude) for p in points] == [
        ("a.tif", None, None, 10, 50),
        ("b.png", 1.125, 2, None, None),
        (None, None, None, 1, 2),
        (None, None, None, 3, 4),
    ]
    assert points[0].fields["class"] == "T72"


def test_features_in_pixels_say_so(read):
    box = feature("Polygon", [[[600, 10], [620, 10], [620, 50], [600, 50], [600, 10]]])
    (point,) = read(collection(box, units="pixels"))
    assert (point.row, point.column, point.longitude) == (30, 610, None)


def test_which_names_mean_a_scene(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    scene = "june/s.1.tif"
    for name in ("s.1.tif", "s.1", "june/s.1", "..\\june\\s.1.tif", str(tmp_path / scene)):
        assert is_scene(name, scene), name
    for name in ("s", "s.1.png", "july/s.1.tif", "."):
        assert not is_scene(name, scene), name
    found = [is_scene(name, "a.npy[3]") for name in ("a", "a.npy", "a.npy[3]", "a.npy[2]")]
    assert found == [True, True, True, False]
    points = [Point(str(n), name) for n, name in enumerate(["s.1", "t", None, "s.1.tif", "s.1"])]
    assert [point.where for point in for_scene(points, scene)] == ["0", "2", "3", "4"]


def test_points_are_located_in_their_order():
    points = [
        Point("", longitude=10.5, latitude=49.8),
        Point("", row=-0.5, column=19.4),
        Point("", row=9.5, column=0),
        Point("", longitude=-70, latitude=0),
        Point("", "its own scene", 1, 1, 10.5, 49.8),
        Point("", None, 1, 1, 10.5, 49.8),
    ]
    rows, columns, inside = locate(points, (10, 20), Tenths((10, 20)))
    np.testing.assert_allclose(rows, [2, -0.5, 9.5, np.nan, 1, 2])
    np.testing.assert_allclose(columns, [5, 19.4, 0, np.nan, 1, 5])
    assert inside.tolist() == [True, True, False, False, True, True]
    assert locate(points[-1:], (10, 20), None).rows.tolist() == [1]
    assert locate([], (10, 20), Tenths((10, 20))).inside.size == 0


def test_degrees_need_georeferencing(read):
    with pytest.raises(InvalidChipError, match=r"no georeferencing, and .*line 2 is in longitude"):
        locate(read("lon,lat\n1,2\n"), (10, 10), None)


def test_the_real_truth(real_data):
    points = read_points(real_data / "scenes/mstar.csv")
    scenes = sorted((real_data / "scenes/mstar").iterdir())
    assert sum(len(for_scene(points, scene)) for scene in scenes) == len(points) == 164
    assert (points[0].row, points[0].column, points[0].fields["class"]) == (832, 167, "BMP2")
