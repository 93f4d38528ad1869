import numpy as np
import pytest
import tifffile
from PIL import Image

from sar_runtime import Recognizer
from sar_runtime.chips import ReadOptions, find_files, labelled_files, load_chips, read_rasters
from sar_runtime.chips.layout import one_band
from sar_runtime.description import ChipSpec
from sar_runtime.errors import InvalidChipError


def raster(path):
    ((_, found),) = read_rasters(str(path), ReadOptions())
    return found


@pytest.mark.parametrize("folder", ["sar-ood", "conditions", "formats/npy", "formats/phoenix"])
def test_every_real_chip_is_valid(folder, real_data, one):
    files = list(find_files(real_data / folder))
    assert len(files) == sum(path.is_file() for path in (real_data / folder).rglob("*")) > 0
    assert all(one(path).shape == (64, 64) for path in files)


def test_mstar_jpegs_decode_as_in_pillow(real_data):
    classes = labelled_files(real_data / "sar-ood/mstar", "test")
    assert len(classes) == 10
    for path in (path for files in classes.values() for path in files):
        with Image.open(path) as image:
            assert np.array_equal(raster(path).pixels, image)


def test_raw_mstar_lines_up_with_its_jpeg(real_data, one):
    jpegs = list((real_data / "formats/phoenix").glob("*.jpeg"))
    assert jpegs
    for jpeg in jpegs:
        raw, rendered = one(jpeg.with_suffix(""), ChipSpec(64, pixel_spacing=0.2)), one(jpeg)
        unclipped = rendered < 240
        assert np.corrcoef(raw[unclipped], rendered[unclipped])[0, 1] > 0.9


@pytest.mark.parametrize(
    ("name", "cause", "options"),
    [
        ("fusar-packbits.tiff", None, {}),
        ("ship-uint8.tif", None, {}),
        ("ship-amplitude-float32.tif", None, {}),
        ("ship-power-float32.tif", None, {"scale": "power"}),
        ("iq-two-bands.tif", "iq=True", {"iq": True}),
        ("iq-two-polarisations.tif", "iq=True", {"iq": True, "band": 2}),
        ("two-polarisations-amplitude.tif", "`band`", {"band": 2}),
        ("geotiff-db-two-bands.tif", "`band`", {"band": 1, "scale": "db"}),
    ],
)
def test_real_tiffs(name, cause, options, real_data, one):
    path = real_data / "formats/tiff" / name
    assert one(path, **options).shape == (64, 64)
    if cause:
        with pytest.raises(InvalidChipError, match=cause):
            one(path)


def test_real_tiffs_that_cannot_be_judged(real_data, one):
    geotiff = real_data / "formats/tiff/geotiff-db-two-bands.tif"
    with pytest.raises(InvalidChipError, match="scale='db'"):
        one(geotiff, band=1)
    with pytest.raises(InvalidChipError, match=r"9\.97×7\.88 m"):
        one(geotiff, ChipSpec(64, pixel_spacing=0.2), band=1, scale="db")
    with pytest.raises(InvalidChipError, match="colour"):
        one(real_data / "formats/tiff/really-a-colour-png.tif", max_side=1200)


@pytest.mark.parametrize(
    ("name", "levels"),
    [
        ("cv_8.pgm", 0),
        ("edge_nan_declared.tif", 0),
        ("edge_nan_lerc.tif", 0),
        ("gdal.jp2", 0),
        ("gdal_cint16_pred2.tif", 0.1),
        ("gdal_envi.img", 0),
        ("iceye.h5", 0),
        ("im_410.jpg", 1),
        ("jpg_extraneous.jpg", 0.1),
        ("mpl_viridis.png", 0.1),
        ("sample_v5.mat", 0),
        ("southup.tif", 0),
    ],
)
def test_awkward_files_give_the_references_pixels(name, levels, real_data):
    folder = real_data / "formats/awkward"
    reference = raster(folder / "reference.png").pixels
    found = abs(one_band(raster(folder / name).pixels, ReadOptions())) * 1.0
    gain = (reference * found).sum() / (found * found).sum()
    assert abs(found * gain - reference).mean() <= levels + 1e-3


def test_awkward_stacks(real_data):
    folder = real_data / "formats/awkward"
    stack = folder / "stack_HxWxN.npy"
    found = [each.pixels for _, each in read_rasters(stack, ReadOptions())]
    assert np.array_equal(np.dstack(found), np.load(stack))
    stack = folder / "imagej_one_ifd_5_chips.tif"
    found = [each.pixels[..., 0] for _, each in read_rasters(stack, ReadOptions())]
    assert np.array_equal(found, tifffile.imread(stack))


@pytest.mark.parametrize(("name", "metres"), [("2018-iw-vv.tiff", 200), ("s1b-*.tiff", 10)])
def test_real_sentinel1_geometry(name, metres, real_data, open_geotiff):
    from sar_runtime.chips.readers.grid import of_points

    (path,) = (real_data / "scenes/geo").glob(name)
    with open_geotiff(path, ReadOptions()) as image:
        window = image.read(slice(400, 464), slice(600, 664))
        assert (window.direction, window.mirrored, image.transform) == (90, True, None)
        for found in (window, of_points(image.points, 400, 600)):
            assert found.spacing == pytest.approx((metres, metres), rel=0.03)
            assert found.mirrored


def test_real_nitf(real_data):
    sicd = pytest.importorskip("sarkit.sicd")
    folder = real_data / "formats/nitf"
    with (folder / "sicd_50x50.nitf").open("rb") as file:
        expected = sicd.NitfReader(file).read_image()
    assert np.array_equal(raster(folder / "sicd_50x50.nitf").pixels, expected)
    for name in ("cropped_sicd_040.nitf", "cropped_sicd_120.nitf"):
        assert raster(folder / name).pixels.shape == (5, 5)
    for name in ("cropped_sidd.nitf", "sidd_1.0.0.nitf"):
        assert "it is a SIDD" in str(raster(folder / name))


def test_a_model_gives_every_lossless_form_one_result(demo, model, tmp_path):
    source = next(find_files(demo / "chips/test"))
    pixels = np.array(raster(source).pixels, np.float64).squeeze()
    np.save(tmp_path / "tiny.npy", pixels * 1e-200)
    np.save(tmp_path / "complex.npy", pixels * np.exp(1j * pixels))
    np.savez_compressed(tmp_path / "huge.npz", pixels * 1e200)
    tifffile.imwrite(tmp_path / "float.tif", (pixels * 1e-4).astype(">f4"), compression="lzw")
    tifffile.imwrite(tmp_path / "deep.tif", (pixels * 251).astype("u4"), tile=(16, 16))
    first, *others = Recognizer(model, "cpu").predict_files([source, *find_files(tmp_path)])
    assert len(others) == 5
    for result in others:
        assert (result.decision, result.best_class) == (first.decision, first.best_class)
        assert result.score == pytest.approx(first.score, rel=1e-3, abs=1e-4)


@pytest.mark.parametrize(
    ("name", "options", "columns"),
    [
        ("rgb_one_red_corner.png", {}, 0),
        ("one_nan_undeclared.tif", {}, 0),
        ("transposed.png", {"range_direction": "left", "mirrored": True}, 0),
        ("db_8bit.png", {"db_range": 48}, 0),
        ("zero_edge_8px.png", {}, 8),
        ("edge_nan_undeclared.tif", {}, 8),
    ],
)
def test_awkward_pixels_are_fitted_as_the_references(name, options, columns, real_data):
    def fitted(name, **options):
        path = real_data / "formats/awkward" / name
        ((_, chip),) = load_chips(path, ChipSpec(64, range_direction=0.0), ReadOptions(**options))
        return chip

    chip, reference = fitted(name, **options), fitted("reference.png")
    assert np.corrcoef(chip[:, columns:].ravel(), reference[:, columns:].ravel())[0, 1] > 0.999
    assert chip[:, :columns].all()
