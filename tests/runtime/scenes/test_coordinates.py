import math
from xml.etree import ElementTree

import numpy as np
import pytest

from sar_runtime.chips.options import ReadOptions
from sar_runtime.scenes.coordinates import place

rasterio = pytest.importorskip("rasterio")
pytestmark = pytest.mark.filterwarnings("ignore::rasterio.errors.NotGeoreferencedWarning")
Affine = rasterio.Affine
SHAPE = 100, 200
RADIUS = 6_378_137


@pytest.fixture
def placed(tmp_path):
    def run(name="scene.tif", pixels=None, **georeferencing):
        with rasterio.open(
            tmp_path / name, "w", "GTiff", *SHAPE[::-1], 1, dtype="uint8", **georeferencing
        ) as file:
            file.write(np.ones(SHAPE, np.uint8) if pixels is None else pixels, 1)
        return opened(tmp_path / name)

    return run


def opened(path):
    from sar_runtime.chips.readers.gdal import open_image

    with path.open("rb") as file, open_image(file, "GTiff", ReadOptions()) as image:
        return place(image)


def metres(first, second):
    def direction(longitude, latitude):
        east, north = np.radians(longitude), np.radians(latitude)
        return np.array([np.cos(north) * np.cos(east), np.cos(north) * np.sin(east), np.sin(north)])

    return RADIUS * np.linalg.norm(direction(*first) - direction(*second), axis=0)


def anywhere(shape=SHAPE):
    return np.random.default_rng(0).uniform(0, 1, (2, 300)) * np.array(shape)[:, None] - 0.5


def assert_goes_back(placement):
    pixels = anywhere(placement.shape)
    longitudes, latitudes = placement.to_degrees(*pixels)
    np.testing.assert_allclose(placement.to_pixels(longitudes, latitudes), pixels, atol=0.01)
    west, south, east, north = placement.bounds()
    assert (np.abs(longitudes) <= 180).all()
    assert (((longitudes - west) % 360 <= east - west) & (south <= latitudes)).all()
    assert (latitudes <= north).all()


def control_points(where):
    rows, columns = (k.ravel() for k in np.mgrid[0:101:20, 0:201:20])
    table = np.transpose([rows, columns, *where(rows - 0.5, columns - 0.5)]).tolist()
    return [rasterio.control.GroundControlPoint(*row) for row in table]


def test_the_first_pixels_middle_is_at_zero(placed):
    placement = placed(crs="EPSG:4326", transform=Affine(0.01, 0, 10, 0, -0.02, 50))
    np.testing.assert_allclose(
        placement.to_degrees([0, 1], [0, 3]), [[10.005, 10.035], [49.99, 49.97]]
    )
    assert placement.to_degrees([], [])[0].shape == placement.to_pixels([], [])[0].shape == (0,)


def test_a_tie_point_is_the_pixels_middle_if_the_file_says_so(tmp_path):
    import tifffile

    keys = 1, 1, 0, 3, 1024, 0, 1, 2, 1025, 0, 1, 2, 2048, 0, 1, 4326
    tags = [(33550, "d", 3, (0.01, 0.01, 0)), (33922, "d", 6, (0, 0, 0, 10, 50, 0))]
    pixels = np.ones(SHAPE, np.uint8)
    tifffile.imwrite(tmp_path / "a.tif", pixels, extratags=[*tags, (34735, "H", 16, keys)])
    np.testing.assert_allclose(opened(tmp_path / "a.tif").to_degrees(0, 0), (10, 50))


def test_a_projection(placed):
    placement = placed(crs="EPSG:32631", transform=Affine(10, 0, 499_995, 0, -10, 5))
    np.testing.assert_allclose(placement.to_degrees(0, 0), (3, 0), atol=1e-9)
    assert metres(placement.to_degrees(30, 40), (3, 0)) == pytest.approx(500, rel=0.005)
    assert np.isnan(placement.to_pixels([-177, 93, np.nan], [0, 0, 0])).all()


def test_a_south_up_file_is_placed_as_it_is_read(placed, tmp_path, open_geotiff):
    pixels = np.ones(SHAPE, np.uint8)
    pixels[2, 7] = 9
    placement = placed(crs="EPSG:4326", transform=Affine(0.01, 0, 10, 0, 0.01, 50), pixels=pixels)
    with open_geotiff(tmp_path / "scene.tif", ReadOptions()) as image:
        ((row, column, _),) = np.argwhere(image.read().pixels == 9)
    np.testing.assert_allclose(placement.to_degrees(row, column), (10.075, 50.025))


GRIDS = {
    "turned": ("EPSG:32733", Affine(8, 6, 400_000, 6, -8, 7_000_000)),
    "feet": ("EPSG:2263", Affine(30, 0, 980_000, 0, -30, 200_000)),
    "grads": ("EPSG:4807", Affine(0.01, 0, 1, 0, -0.01, 54)),
    "degrees beyond 180": ("EPSG:4326", Affine(0.01, 0, 179, 0, -0.01, -16)),
    "antimeridian": ("EPSG:32660", Affine(1000, 0, 560_000, 0, -1000, 6_700_000)),
    "pole": ("EPSG:3413", Affine(1000, 0, -80_000, 0, -1000, 30_000)),
}


@pytest.mark.parametrize("name", GRIDS)
def test_control_points_agree_with_the_grid_that_they_came_from(placed, name):
    crs, transform = GRIDS[name]
    grid = placed(crs=crs, transform=transform)
    rows, columns = anywhere()
    x, y = rasterio.transform.xy(transform, rows, columns)
    truth = rasterio.warp.transform(crs, "EPSG:4326", x, y)
    assert metres(grid.to_degrees(rows, columns), truth).max() < 0.001
    spline = placed("points.tif", crs="EPSG:4326", gcps=control_points(grid.to_degrees))
    pixel = metres(grid.to_degrees(0, 0), grid.to_degrees(0, 1))
    assert metres(spline.to_degrees(rows, columns), truth).max() < 0.05 * pixel
    assert_goes_back(grid)
    assert_goes_back(spline)


def bent(rows, columns):
    return 10 + columns * 1e-3, 50 - rows * 1e-3 + (columns - 100) ** 2 * 1e-6


def test_control_points_are_followed_round_a_bend(placed):
    points = control_points(bent)
    placement = placed(crs="EPSG:4326", gcps=points + points[:3])
    assert metres(placement.to_degrees(*anywhere()), bent(*anywhere())).max() < 20


def test_sentinel_1_is_placed_by_its_annotation(placed, tmp_path):
    points = "".join(
        f"<geolocationGridPoint><line>{row}</line><pixel>{column}</pixel>"
        "<longitude>{}</longitude><latitude>{}</latitude></geolocationGridPoint>".format(
            *bent(row, column)
        )
        for row in (0, 50, 99)
        for column in (0, 100, 199)
    )
    (tmp_path / "s1a-x.xml").write_text(
        "<product><imageAnnotation><imageInformation><numberOfLines>100</numberOfLines>"
        "<numberOfSamples>200</numberOfSamples></imageInformation></imageAnnotation>"
        f"<geolocationGrid><list>{points}</list></geolocationGrid></product>"
    )
    placement = placed("s1a-x.tiff", crs="EPSG:4326", transform=Affine.identity())
    assert metres(placement.to_degrees(50, 199), bent(50, 199)) < 0.01


@pytest.mark.parametrize(
    "georeferencing",
    [
        {},
        {"transform": Affine(10, 0, 500_000, 0, -10, 4_000_000)},
        {"crs": "EPSG:4326", "transform": Affine.identity()},
        {"crs": "EPSG:4326", "transform": Affine(10, 0, 500_000, 0, -10, 4_000_000)},
        {"crs": "EPSG:32631", "transform": Affine(10, 0, 1e9, 0, -10, 1e9)},
        {"crs": 'LOCAL_CS["range",UNIT["metre",1]]', "transform": Affine(2, 0, 9, 0, -2, 9)},
        {"crs": "EPSG:4326", "gcps": control_points(bent)[:2]},
        {"crs": "EPSG:4326", "gcps": control_points(bent)[:11]},
        {"crs": "EPSG:4326", "gcps": control_points(lambda r, c: (0 * r, 0 * c))},
        {"crs": "EPSG:4326", "gcps": control_points(lambda r, c: (c * 50, r * 50))},
    ],
)
def test_no_coordinates_are_invented(placed, georeferencing):
    assert placed(**georeferencing) is None


def sicd(version="1.3.0"):
    """A radar flies north 4 km west of and 3 km above a point at 0° N, 0° E, 100 m high."""

    def xml(value):
        if not isinstance(value, dict):
            return value
        return "".join(f"<{name}>{xml(part)}</{name}>" for name, part in value.items())

    def vector(*values):
        return dict(zip("XYZ", values, strict=True))

    def poly(*terms):
        return "".join(f'<Coef exponent1="{n}">{term}</Coef>' for n, term in enumerate(terms))

    up = RADIUS + 100
    content = {
        "CollectionInfo": {"CollectType": "MONOSTATIC"},
        "ImageData": {"NumRows": 100, "NumCols": 200, "FirstRow": 1000, "FirstCol": 2000}
        | {"SCPPixel": {"Row": 1050, "Col": 2100}},
        "GeoData": {"SCP": {"ECF": vector(up, 0, 0), "LLH": {"Lat": 0, "Lon": 0, "HAE": 100}}},
        "Grid": {
            "Type": "PLANE",
            "TimeCOAPoly": '<Coef exponent1="0" exponent2="0">0</Coef>',
            "Row": {"SS": 0.5, "UVectECF": vector(-0.6, 0.8, 0)},
            "Col": {"SS": 0.25, "UVectECF": vector(0, 0, 1)},
        },
        "Position": {"ARPPoly": vector(poly(up + 3000), poly(-4000), poly(0, 100))},
        "ImageFormation": {"ImageFormAlgo": "OTHER"},
        "SCPCOA": {"SCPTime": 0, "ARPPos": vector(up + 3000, -4000, 0)}
        | {"ARPVel": vector(0, 0, 100), "SideOfTrack": "R", "GrazeAng": 36.87}
        | {"DopplerConeAng": 90},
    }
    return ElementTree.fromstring(f'<SICD xmlns="urn:SICD:{version}">{xml(content)}</SICD>')


@pytest.mark.parametrize("version", ["1.2.0", "1.3.0"])
def test_a_cropped_sicd_is_projected_to_its_centres_height(version):
    pytest.importorskip("sarkit")
    placement = place(sicd(version=version))
    assert metres(placement.to_degrees(50, 100), (0, 0)) < 0.01
    east = math.sqrt((5000 + 40 * 0.5) ** 2 - 3000**2) - 4000
    assert metres(placement.to_degrees(90, 100), (math.degrees(east / RADIUS), 0)) < 0.05
    assert metres(placement.to_degrees(50, 140), (0, math.degrees(10 / RADIUS))) < 0.1
    assert_goes_back(placement)


def test_a_sicd_without_a_true_geometry_has_no_place():
    pytest.importorskip("sarkit")
    lacking, untrue = sicd(), sicd()
    lacking.remove(lacking.find("{*}Position"))
    untrue.find(".//{*}SideOfTrack").text = "L"
    assert [place(lacking), place(untrue), place(None)] == [None] * 3


def test_real_control_points_that_were_left_out(real_data, open_geotiff):
    from sar_runtime.scenes.gdal_placement import of_points

    with open_geotiff(real_data / "scenes/geo/2018-iw-vv.tiff", ReadOptions()) as image:
        shape, (pixels, places, crs) = image.shape, image.points
    out = np.arange(len(pixels)) % 4 == 1
    placement = of_points(shape, type(image.points)(pixels[~out], places[~out], crs))
    misses = metres(placement.to_degrees(*(pixels[out, ::-1].T - 0.5)), places[out].T)
    assert np.median(misses) < 10
    assert misses.max() < 100


def test_real_scenes(real_data):
    middles = {"2018-iw-vv*": (76.9, 10.2), "S1A*": (4.52, 43.59), "s1b*.tiff": (10.6, 46.6)}
    for pattern, middle in middles.items():
        placement = opened(next((real_data / "scenes/geo").glob(pattern)))
        found = placement.to_degrees(*np.divide(placement.shape, 2))
        np.testing.assert_allclose(found, middle, atol=0.06)
        assert_goes_back(placement)
