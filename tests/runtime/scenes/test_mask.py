import json
import pickle

import numpy as np
import pytest

from sar_runtime.errors import InvalidChipError, SarError
from sar_runtime.scenes.coordinates import Placement
from sar_runtime.scenes.mask import Mask

SHAPE = 100, 100
ROWS, COLUMNS = np.mgrid[:100, :100]


class Hundredths(Placement):
    """One degree square, north up, with its north-west corner at `west` and 51° N."""

    def __init__(self, west):
        super().__init__(SHAPE)
        self.first = west + 0.005, 50.995

    def _degrees(self, pixels):
        return pixels[:, ::-1] * (0.01, -0.01) + self.first

    def _pixels(self, places):
        raise AssertionError("a mask's far corners cannot be brought into a scene")


class Polar(Placement):
    """A hundredth of a degree of latitude a pixel, about the south pole."""

    def _degrees(self, pixels):
        y, x = (pixels - 49.5).T
        return np.stack([np.degrees(np.arctan2(x, -y)), np.hypot(x, y) / 100 - 90], 1)

    _pixels = Hundredths._pixels


@pytest.fixture
def mask(tmp_path):
    def run(content, **members):
        (tmp_path / "mask.json").write_text(json.dumps(content | members))
        return Mask(tmp_path / "mask.json")

    return run


def box(west, south, east, north):
    return [[west, south], [east, south], [east, north], [west, north], [west, south]]


def polygon(*rings):
    return {"type": "Polygon", "coordinates": rings}


def collection(*geometries):
    features = [{"type": "Feature", "geometry": each, "properties": None} for each in geometries]
    return {"type": "FeatureCollection", "features": features}


def block(rows, columns):
    covered = np.zeros(SHAPE, bool)
    covered[rows, columns] = True
    return covered


def skipped(covered):
    """Where windows of 10 px are wholly covered."""
    tens = [slice(n, n + 10) for n in range(0, 100, 10)]
    windows = np.array([[covered.covers_window(r, c) for c in tens] for r in tens])
    return windows.repeat(10, 0).repeat(10, 1)


def test_a_lake_is_not_covered_but_its_island_is(mask):
    land = polygon(box(9, 50.25, 10.85, 52), box(10.15, 50.55, 10.45, 50.85))
    island = {"type": "MultiPolygon", "coordinates": [[box(10.2, 50.7, 10.3, 50.8)]]}
    covered = mask(collection(land, None, island)).over(SHAPE, Hundredths(10))
    expected = block(slice(75), slice(85)) & ~block(slice(15, 45), slice(15, 45))
    expected[20:30, 20:30] = True
    assert (covered.covers(ROWS, COLUMNS) == expected).all()
    assert covered.covers_window(slice(50, 70), slice(0, 80))
    assert not covered.covers_window(slice(0, 70), slice(0, 80)), "the lake is wholly inside it"
    assert covered.covers([], []).shape == (0,)


def test_polygons_that_overlap_do_not_cancel(mask):
    both = collection(polygon(box(10, 50, 10.6, 51)), polygon(box(10.4, 50, 10.8, 51)[::-1]))
    covered = mask(both).over(SHAPE, Hundredths(10))
    assert (covered.covers(ROWS, COLUMNS) == (COLUMNS < 80)).all()


@pytest.mark.parametrize("seed", range(5))
def test_a_ragged_coast_agrees_with_another_implementation(mask, seed):
    path = pytest.importorskip("matplotlib.path")
    angles = np.linspace(0, 2 * np.pi, 60, endpoint=False)
    radii = np.random.default_rng(seed).uniform(25, 70, 60)
    ring = 50 + radii[:, None] * np.transpose([np.cos(angles), np.sin(angles)])
    expected = path.Path(ring).contains_points(np.c_[COLUMNS.ravel(), ROWS.ravel()]).reshape(SHAPE)
    degrees = Hundredths(10)._degrees(ring[:, ::-1])
    for covered in (
        mask(polygon(ring.tolist()), units="pixels").over(SHAPE, None),
        mask(polygon(ring.tolist()), units="pixels").over(SHAPE, Hundredths(10)),
        pickle.loads(pickle.dumps(mask(polygon(degrees.tolist())))).over(SHAPE, Hundredths(10)),
    ):
        assert (covered.covers(ROWS, COLUMNS) == expected).all()
        windows = skipped(covered)
        assert expected[windows].all()
        assert windows[40:60, 40:60].all()


@pytest.mark.parametrize(
    "boxes",
    [
        [box(179.75, 50, 180, 52), box(-180, 50, -179.75, 52)],
        [box(179.75, 50, 180.25, 52)],
        [box(-180.25, 50, -179.75, 52)],
    ],
)
def test_across_the_antimeridian(mask, boxes):
    covered = mask(collection(*map(polygon, boxes))).over(SHAPE, Hundredths(179.5))
    assert (covered.covers(ROWS, COLUMNS) == block(slice(None), slice(25, 75))).all()
    assert covered.covers_window(slice(10, 20), slice(30, 45))
    assert covered.covers_window(slice(10, 20), slice(55, 70))
    assert not covered.covers_window(slice(10, 20), slice(55, 80))


def test_longitudes_from_0_to_360(mask):
    covered = mask(polygon(box(289, 50, 290.5, 52))).over(SHAPE, Hundredths(-70))
    assert (covered.covers(ROWS, COLUMNS) == (COLUMNS < 50)).all()


def test_a_cap_over_the_pole(mask):
    covered = mask(polygon(box(-180, -90, 180, -89.6))).over(SHAPE, Polar(SHAPE))
    expected = np.hypot(ROWS - 49.5, COLUMNS - 49.5) < 40
    assert (covered.covers(ROWS, COLUMNS) == expected).all()
    windows = skipped(covered)
    assert windows.any()
    assert expected[windows].all()


def test_of_a_long_coast_only_what_is_near_is_kept(mask):
    latitudes = np.linspace(-80, 80, 20_000)
    coast = np.c_[10.5 + 0.001 * np.sin(latitudes * 500), latitudes].tolist()
    covered = mask(polygon([*coast, [60, 80], [60, -80]])).over(SHAPE, Hundredths(10))
    assert (covered.covers(ROWS, COLUMNS) == (COLUMNS >= 50)).all()
    assert len(pickle.dumps(covered)) < 20_000


@pytest.mark.parametrize("content", [collection(), polygon(box(20, 50, 21, 51)), polygon()])
def test_nothing_near_covers_nothing(mask, content):
    covered = mask(content).over(SHAPE, Hundredths(10))
    assert not covered.covers(ROWS, COLUMNS).any()
    assert not covered.covers_window(slice(None), slice(None))


def test_small_numbers_are_never_taken_for_pixels(mask):
    with pytest.raises(InvalidChipError, match=r'no georeferencing.*"units": "pixels"'):
        mask(polygon(box(0, 0, 50, 50))).over(SHAPE, None)


def named(crs):
    return {"crs": {"type": "name", "properties": {"name": crs}}}


@pytest.mark.parametrize(
    "crs", ["urn:ogc:def:crs:OGC:1.3:CRS84", "urn:ogc:def:crs:EPSG::4326", "EPSG:4326"]
)
def test_a_legacy_crs_of_wgs_84(mask, crs):
    covered = mask(polygon(box(10, 50, 10.5, 51)), **named(crs)).over(SHAPE, Hundredths(10))
    assert covered.covers([5, 5], [40, 60]).tolist() == [True, False]


SQUARE = polygon(box(0, 0, 1, 1))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (SQUARE | named("urn:ogc:def:crs:EPSG::3857"), "its crs is .*3857, not WGS 84"),
        (SQUARE | named("EPSG:24326"), "its crs is EPSG:24326"),
        (collection(SQUARE, SQUARE | named("EPSG:4277")), "feature 2: its crs is EPSG:4277"),
        (SQUARE | {"crs": {"type": "link", "properties": {"href": "a.prj"}}}, r"a\.prj"),
        (SQUARE | named("EPSG:4326") | {"units": "pixels"}, "it has both"),
        (SQUARE | {"units": "px"}, '"units" must be'),
        (polygon(box(0, 0, 500, 500)), r"\[500, 0\] is no \[longitude, latitude\]"),
        (polygon(box(179, 0, -179, 1)), "an edge spans 358°"),
        (polygon([[0, 0], [1, 1]]), "fewer than three corners"),
        (polygon([[0, 0], [1, 1], [float("nan"), 0]]), "not a number"),
        (polygon(*box(0, 0, 1, 1)), "wrong form"),
        ({"type": "Polygon"}, "it has no 'coordinates'"),
        ({"type": "Point", "coordinates": [0, 0]}, "it is a point"),
        ({"type": "LineString", "coordinates": box(0, 0, 1, 1)}, "it is a LineString"),
        ({"rings": []}, 'it has no "type"'),
    ],
)
def test_a_fault_is_named(mask, content, message):
    with pytest.raises(SarError, match=message):
        mask(content)
