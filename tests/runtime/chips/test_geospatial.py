import io
import math
import subprocess
import sys

import numpy as np
import pytest
import tifffile

from sar_runtime.chips import ReadOptions, find_files, is_chip_file, read_rasters
from sar_runtime.errors import InvalidChipError

rasterio = pytest.importorskip("rasterio")
Affine = rasterio.Affine
pytestmark = pytest.mark.filterwarnings("ignore::rasterio.errors.NotGeoreferencedWarning")
UTM = Affine(0.2, 0, 500_000, 0, -0.3, 4_000_000)
MEASUREMENT = "s1b-iw-grd-vv-001"


@pytest.fixture
def path(tmp_path):
    return tmp_path / "chip.tif"


def write(path, pixels, mask=None, **profile):
    bands = pixels.reshape(-1, *pixels.shape[-2:])
    count, height, width = bands.shape
    usual = {"driver": "GTiff", "crs": "EPSG:32616", "transform": UTM, "dtype": pixels.dtype}
    with rasterio.open(
        path, "w", width=width, height=height, count=count, **usual | profile
    ) as out:
        out.write(bands)
        if mask is not None:
            out.write_mask(mask)
    return path


def left_edge(chip):
    missing = np.zeros(chip.shape, bool)
    missing[:, :10] = True
    return missing


@pytest.mark.parametrize(
    ("crs", "transform", "spacing"),
    [
        ("EPSG:32616", UTM, (0.3, 0.2)),
        ("EPSG:32616+5773", UTM, (0.3, 0.2)),
        ("EPSG:32616", Affine(1, 0, 500_000, 0, -1, 4_000_000), (1, 1)),
        ("EPSG:2263", Affine(1, 0, 1e6, 0, -2, 2e5), (0.6096, 0.3048)),
        ("EPSG:4326", Affine(1e-5, 0, 10, 0, -1e-5, 60), (1.1141, 0.558)),
        ("EPSG:4326", Affine(1e-5, 0, 179.99964, 0, -1e-5, 0), (1.1057, 1.1132)),
        ("EPSG:3857", Affine(1, 0, 1e6, 0, -1, 8_399_738), (0.5004, 0.5013)),
        ("EPSG:3031", Affine(10, 0, -360, 0, -10, 400), (10.28, 10.28)),
        (None, UTM, None),
    ],
)
def test_spacing_is_in_metres_on_the_ground(crs, transform, spacing, path, chip, raster):
    found = raster(write(path, chip, crs=crs, transform=transform))
    assert found.spacing == (spacing and pytest.approx(spacing, rel=1e-3))
    assert (found.direction, found.mirrored, found.north) == (None, False, None)


@pytest.mark.parametrize(
    ("crs", "transform"),
    [
        ("EPSG:4326", Affine.identity()),
        ("EPSG:32616", Affine.identity()),
        ("EPSG:32616", Affine(1, 0, 0, 0, -1, 80)),
        ("EPSG:4326", UTM),
        (None, Affine.translation(3000, 500)),
    ],
)
def test_a_false_grid_states_nothing(crs, transform, path, chip, raster):
    found = raster(write(path, chip, crs=crs, transform=transform))
    assert np.array_equal(found.pixels[..., 0], chip)
    assert set(found[1:]) == {None}


@pytest.mark.parametrize(("unit", "spacing"), [(9001, (0.5, 0.5)), (9002, None)])
def test_feet_without_a_coordinate_system_are_not_metres(unit, spacing, path, chip, raster):
    keys = (1, 1, 0, 2, 1024, 0, 1, 1, 3076, 0, 1, unit)
    tifffile.imwrite(path, chip, extratags=[(33550, "d", 3, (0.5, 0.5, 0)), (34735, "H", 12, keys)])
    assert raster(path).spacing == spacing


@pytest.mark.parametrize(("down", "across"), [(-1, 1), (1, -1), (-1, -1)])
def test_a_grid_is_shown_as_in_a_gis(down, across, path, chip, raster, open_geotiff):
    a, e = 0.2 * across, -0.3 * down
    x, y = 500_000 + 14.4 * (across < 0), 4_000_000 - 24 * (down < 0)
    found = raster(write(path, chip[::down, ::across], transform=Affine(a, 0, x, 0, e, y)))
    assert np.array_equal(found.pixels[..., 0], chip)
    assert (found.mirrored, found.north) == (False, None)
    with open_geotiff(path, ReadOptions()) as image:
        assert image.transform.almost_equals(UTM)


@pytest.mark.parametrize("mirror", [False, True])
@pytest.mark.parametrize("angle", [30, 90, 200])
def test_north_points_to_what_lies_north(angle, mirror, path, raster):
    cos, sin = math.cos(math.radians(angle)), math.sin(math.radians(angle))
    steps = np.array([[cos, -sin], [sin, cos]]) @ np.diag([0.2, 0.3 if mirror else -0.3])
    pixels = np.zeros((201, 201), "u1")
    column, row = np.rint(100 + np.linalg.solve(steps, (0, 15))).astype(int)
    pixels[row, column] = 1
    transform = Affine(*steps[0], 500_000, *steps[1], 4_000_000)
    found = raster(write(path, pixels, transform=transform))
    (row, column, _) = np.argwhere(found.pixels)[0] - 100
    assert found.spacing == pytest.approx((0.3, 0.2))
    assert found.mirrored is False
    assert found.north == pytest.approx(math.degrees(math.atan2(column * 2, -row * 3)) % 360, abs=1)


@pytest.mark.parametrize(
    ("down", "jolt", "mirrored"), [(-3, 0, False), (3, 0, True), (3, 99, None)]
)
def test_control_points_count_if_they_fit(down, jolt, mirrored, path, chip, raster):
    points = [
        rasterio.control.GroundControlPoint(r, c, 5e5 + 2 * c + jolt * (r == c), 4e6 + down * r)
        for r in (0, 40, 80)
        for c in (0, 40, 72)
    ]
    found = raster(write(path, chip, transform=None, gcps=points))
    assert np.array_equal(found.pixels[..., 0], chip)
    assert (found.mirrored, found.direction) == (mirrored, None)
    assert found.spacing == (None if jolt else pytest.approx((3, 2), rel=1e-3))


@pytest.mark.parametrize(
    ("name", "dtype", "profile"),
    [
        ("a.jp2", "u2", {"driver": "JP2OpenJPEG", "reversible": True, "quality": 100}),
        ("a.tif", "c8", {"dtype": "complex_int16", "compress": "deflate", "predictor": 2}),
        ("a.tif", "u1", {"compress": "lerc", "tiled": True}),
        ("a.img", "f4", {"driver": "ENVI"}),
        ("a", "c8", {"driver": "ENVI", "suffix": "ADD"}),
    ],
)
def test_formats_whole_and_cut(name, dtype, profile, tmp_path, chip, raster):
    path = write(tmp_path / name, chip.astype(dtype), **profile)
    (tmp_path / "a.txt").write_text("notes")
    before, data = set(tmp_path.iterdir()), path.read_bytes()
    single = profile.get("driver") != "ENVI"
    for source in (path, data, io.BytesIO(data)) if single else (path,):
        found = raster(source)
        assert np.array_equal(found.pixels[..., 0], chip)
        assert found.spacing == pytest.approx((0.3, 0.2))
    assert list(find_files(tmp_path)) == [str(path)]
    assert set(tmp_path.iterdir()) == before
    with pytest.raises(InvalidChipError, match="scene"):
        raster(path, max_side=79)
    path.write_bytes(data[:-500])
    with pytest.raises(InvalidChipError, match="truncated"):
        raster(path)


@pytest.mark.parametrize("inside", [False, True])
def test_a_mask(inside, path, chip, raster):
    with rasterio.Env(GDAL_TIFF_INTERNAL_MASK=inside):
        write(path, chip, ~left_edge(chip), **({} if inside else {"crs": None, "transform": None}))
    assert path.with_suffix(".tif.msk").exists() != inside
    assert np.array_equal(raster(path).pixels.mask[..., 0], left_edge(chip))


@pytest.mark.parametrize(
    ("value", "profile"),
    [
        (np.nan, {"compress": "lerc"}),
        (np.finfo("f4").min, {"nodata": -3.40282e38}),
        (-3.40282e38, {"nodata": -3.40282e38}),
    ],
)
def test_no_data(value, profile, path, chip, raster):
    write(path, np.where(left_edge(chip), value, chip).astype("f4"), **profile)
    assert np.array_equal(raster(path).pixels.mask[..., 0], left_edge(chip))


def test_alpha_palette_and_white_is_zero(path, chip, raster):
    write(path, np.stack([chip, ~left_edge(chip) * np.uint8(255)]), alpha="YES")
    assert np.array_equal(raster(path).pixels.mask, left_edge(chip)[..., None])
    with rasterio.open(write(path, ~chip, photometric="palette"), "r+") as dataset:
        dataset.write_colormap(1, {n: (255 - n,) * 3 for n in range(256)})
    assert np.array_equal(raster(path).pixels, np.dstack([chip] * 3))
    write(path, ~chip.astype("u2"), photometric="miniswhite")
    assert np.array_equal(raster(path).pixels[..., 0], chip)


def test_a_plain_tiff_with_side_files(path, chip, raster):
    tifffile.imwrite(path, chip[::-1])
    path.with_suffix(".tfw").write_text("0.2\n0\n0\n0.3\n500000\n4000000\n")
    assert np.array_equal(raster(path).pixels[..., 0], chip)
    path.with_suffix(".tif.aux.xml").write_text(
        '<PAMDataset><SRS>EPSG:32616</SRS><PAMRasterBand band="1">'
        "<Scale>0.5</Scale><Offset>3</Offset></PAMRasterBand></PAMDataset>"
    )
    assert np.array_equal(raster(path).pixels[..., 0], chip / 2 + 3)
    assert raster(path).spacing == pytest.approx((0.3, 0.2))


def test_each_page_has_its_own_no_data(path, chip):
    with tifffile.TiffWriter(path) as tiff:
        for value in (40, 41):
            tiff.write(chip, metadata=None, extratags=[(42113, "s", 0, str(value))])
    for value, (_, found) in zip((40, 41), read_rasters(path, ReadOptions()), strict=True):
        assert np.array_equal(found.pixels.mask[..., 0], chip == value)


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("chip.tif", "virtual raster"),
        ("chip.tif.msk", "side file"),
        ("chip.tif.ovr", "side file"),
        ("chip.tif.aux.xml", "OVERVIEW_FILE"),
    ],
)
def test_no_other_file_is_followed(name, cause, path, chip, raster):
    other = write(path.with_name("other.tif"), chip)
    write(path, chip)
    path.with_name(name).write_text(
        f'<PAMDataset><Metadata domain="OVERVIEWS"><MDI key="OVERVIEW_FILE">{other}</MDI>'
        "</Metadata></PAMDataset>"
        if name.endswith("xml")
        else '<VRTDataset rasterXSize="72" rasterYSize="80"><VRTRasterBand band="1"><SimpleSource>'
        f"<SourceFilename>{other}</SourceFilename></SimpleSource></VRTRasterBand></VRTDataset>"
    )
    with pytest.raises(InvalidChipError, match=cause):
        raster(path)


@pytest.mark.parametrize("name", ["zip:a!b.tif", "http:x?y=1#z.tif", "GTIFF_DIR:2:a.tif"])
@pytest.mark.skipif(sys.platform == "win32", reason="needs colons in names")
def test_a_name_is_never_taken_for_an_address(name, path, chip, raster, monkeypatch):
    write(path, chip).rename(path.with_name(name))
    monkeypatch.chdir(path.parent)
    assert np.array_equal(raster(name).pixels[..., 0], chip)


def test_a_window_is_a_slice_of_the_whole(path, chip, raster, monkeypatch, open_geotiff):
    monkeypatch.setattr("sar_runtime.chips.readers.gdal._STRIP_BYTES", 1000)
    chip[np.add.outer(np.arange(80), np.arange(72)) < 30] = 0
    chip[40:50, 30:45] = chip[60:, 50:53] = 0
    south_up = Affine(-0.2, 0, 500_000, 0, 0.3, 4_000_000)
    whole = raster(write(path, np.stack([chip, chip[::-1]]), nodata=0, transform=south_up)).pixels
    border = chip == 0
    border[40:50, 30:45] = False
    assert np.array_equal(whole.mask[::-1, ::-1, 0], border)
    with open_geotiff(path, ReadOptions(max_side=8)) as image:
        for top, left in np.ndindex(5, 4):
            window = slice(17 * top, 17 * top + 20), slice(18 * left, 18 * left + 20)
            found = image.read(*window).pixels
            assert np.array_equal(np.asarray(found), np.asarray(whole[window]))
            assert np.array_equal(np.ma.getmaskarray(found), whole.mask[window])


@pytest.fixture
def product(tmp_path, chip):
    folder = tmp_path / "S1B_IW_GRDH.SAFE"
    for name in ("measurement", "annotation", "preview"):
        (folder / name).mkdir(parents=True)
    (folder / "manifest.safe").write_text("<XFDU/>")
    tifffile.imwrite(folder / "preview/quick-look.png", chip)
    tifffile.imwrite(folder / f"measurement/{MEASUREMENT}.tiff", chip.astype("u2"))
    (folder / f"annotation/{MEASUREMENT}.xml").write_text(
        "<product><imageAnnotation><imageInformation><numberOfLines>80</numberOfLines>"
        "<numberOfSamples>72</numberOfSamples><rangePixelSpacing>2.3</rangePixelSpacing>"
        "<azimuthPixelSpacing>14</azimuthPixelSpacing></imageInformation></imageAnnotation></product>"
    )
    return folder


def test_a_sentinel1_product_by_any_of_its_names(product, chip, raster):
    image = product / f"measurement/{MEASUREMENT}.tiff"
    for source in (product, product / "manifest.safe", image):
        found = raster(source)
        assert np.array_equal(found.pixels[..., 0], chip)
        assert found[1:] == ("amplitude", (14, 2.3), 90, True, None)
    assert list(find_files(product.parent)) == list(find_files(product)) == [str(image)]
    assert list(filter(is_chip_file, product.rglob("*"))) == [image]


def test_an_annotation_says_nothing_of_a_changed_image(product, chip, raster):
    image = product / f"measurement/{MEASUREMENT}.tiff"
    tifffile.imwrite(image, chip.astype("f4"))
    assert raster(image).scale is None
    tifffile.imwrite(image, chip[::2].astype("u2"))
    assert set(raster(image)[1:]) == {None}
    (product / f"annotation/{MEASUREMENT}.xml").write_text("<product>")
    with pytest.raises(InvalidChipError, match=r"annotation.*damaged"):
        raster(image)


def test_without_the_extra_only_plain_tiffs_are_read(tmp_path, chip):
    write(tmp_path / "a.tif", chip)
    write(tmp_path / "b.img", chip, driver="ENVI")
    for name in "cd":
        tifffile.imwrite(tmp_path / f"{name}.tif", chip)
    (tmp_path / "c.tfw").touch()
    code = (
        "import sys; sys.modules['rasterio'] = None; from sar_runtime.chips import *\n"
        "for path in find_files(sys.argv[1]):\n"
        "    for _, r in read_rasters(path, ReadOptions()):\n"
        "        print(r if isinstance(r, Exception) else r.pixels.shape)"
    )
    lines = subprocess.check_output([sys.executable, "-c", code, tmp_path], text=True).splitlines()
    assert ["'geo' extra" in line for line in lines] == [True, True, True, False]
    assert lines[3] == "(80, 72, 1)"


@pytest.mark.parametrize("step", [2, 0.2])
def test_rows_that_count_up_from_the_first_pixel_are_no_south_up_grid(step, path, chip, raster):
    write(path, chip, crs=None, transform=Affine.scale(step))
    assert np.array_equal(np.squeeze(raster(path).pixels), chip)


def test_a_sheared_grid_is_refused(path, chip, raster):
    write(path, chip, crs="EPSG:32633", transform=Affine(0.2, 0.1, 5e5, 0, -0.2, 4e6))
    with pytest.raises(InvalidChipError, match="sheared"):
        raster(path)
