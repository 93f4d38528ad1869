"""Several bands, chips that may be small, and brightness that is kept."""

import io
from dataclasses import replace

import numpy as np
import pytest
import tifffile
from PIL import Image

from sar_runtime import ReadOptions
from sar_runtime.chips import fit_chip, load_array, load_chips, read_npy
from sar_runtime.chips.amplitude import scene_amplitude
from sar_runtime.chips.options import as_trained
from sar_runtime.description import ChipSpec
from sar_runtime.errors import InvalidChipError, SarError

TWO = ChipSpec(32, bands=2)
SCALES = {
    "amplitude": lambda x: x,
    "power": np.square,
    "db": lambda x: 20 * np.log10(x),
    "sqrt": np.sqrt,
}


def speckle(*shape):
    return (np.random.default_rng(0).rayleigh(20, shape) + 1).astype(np.float32)


def fit(pixels, spec=TWO, margin=0, **options):
    return fit_chip(pixels, spec, ReadOptions(**options), margin)


def loaded(path, spec=TWO):
    return [chip for _, chip in load_chips(path, spec, ReadOptions())]


def as_npy(path, array):
    with path.open("wb") as file:
        np.save(file, array)


def as_hdf5(path, array):
    with pytest.importorskip("h5py").File(path, "w") as file:
        file["chips"] = array


def as_matlab(path, array):
    pytest.importorskip("scipy.io").savemat(path, {"chips": array}, appendmat=False)


def as_pages(path, array):
    tifffile.imwrite(path, array, photometric="minisblack")


@pytest.mark.parametrize("save", [as_npy, as_hdf5, as_matlab, as_pages])
@pytest.mark.parametrize("bands", [2, 3, 4])
def test_every_layout_gives_the_bands_in_order(save, bands, tmp_path):
    stack, path = speckle(6, bands, 32, 32), tmp_path / "chips"
    layouts = [stack[0], stack[0].transpose(1, 2, 0), stack, stack.transpose(0, 2, 3, 1)]
    for array in [*layouts, stack.transpose(2, 3, 1, 0)]:
        save(path, array)
        expected = stack if array.ndim == 4 else stack[:1]
        np.testing.assert_array_equal(loaded(path, replace(TWO, bands=bands)), expected)


def test_a_stream_takes_bands_first_for_one_chip():
    chip, stream = speckle(2, 32, 32), io.BytesIO()
    np.save(stream, chip)
    stream.seek(0)
    array = read_npy(stream, as_trained(ReadOptions(), TWO))
    ((name, got),) = load_array("stdin", array, TWO, ReadOptions())
    assert name == "stdin"
    np.testing.assert_array_equal(got, chip)


@pytest.mark.parametrize("kind", ["crop", "resize"])
def test_colour_goes_in_as_its_levels(kind, tmp_path):
    colours = speckle(32, 32, 3).astype(np.uint8)
    spec = ChipSpec(32, kind, eight_bit=True, bands=3)
    Image.fromarray(colours).convert("RGBA").save(tmp_path / "chip.png")
    opaque = np.dstack([colours, np.full((32, 32), 255, np.uint8)])
    for got in (*loaded(tmp_path / "chip.png", spec), fit(opaque, spec)):
        np.testing.assert_array_equal(got, colours.transpose(2, 0, 1))


def test_a_fourth_band_that_its_writer_calls_alpha_is_data(tmp_path):
    bands = speckle(32, 32, 4).astype(np.uint16)
    tifffile.imwrite(tmp_path / "a.tif", bands, photometric="rgb", extrasamples=["unassalpha"])
    (got,) = loaded(tmp_path / "a.tif", replace(TWO, bands=4))
    np.testing.assert_array_equal(got, bands.transpose(2, 0, 1))


@pytest.mark.parametrize(("shape", "cause"), [((), "1 band,"), ((3,), "3 bands,"), ((4,), "I and")])
def test_another_number_of_bands_is_invalid(shape, cause):
    with pytest.raises(InvalidChipError, match=cause):
        fit(speckle(32, 32, *shape))


def test_no_band_can_be_picked():
    with pytest.raises(SarError, match="takes all 2 bands"):
        ReadOptions(band=1).require_fit_for(TWO)


def test_pairs_of_i_and_q_are_bands():
    pairs = speckle(32, 32, 4) - 25
    expected = np.hypot(pairs[..., ::2], pairs[..., 1::2]).transpose(2, 0, 1)
    for pixels in (pairs, expected):
        np.testing.assert_allclose(fit(pixels, replace(TWO, iq=True)), expected, rtol=1e-6)


@pytest.mark.parametrize("scale", SCALES)
@pytest.mark.parametrize(
    ("kind", "options"),
    [
        ("crop", {}),
        ("crop", {"range_direction": 90, "mirrored": True}),
        ("crop", {"range_direction": 33, "zoom": 0.7}),
        ("resize", {"range_direction": 33}),
    ],
)
def test_each_band_is_fitted_as_one_would_be_and_their_ratio_stays(scale, kind, options):
    band, spec = speckle(40, 27).astype(float) * 1e-9, replace(TWO, fit=kind)
    pixels, options = SCALES[scale](np.stack([band, band / 4])), {"scale": scale, **options}
    got = fit(pixels, spec, 4, **options)
    alone = fit(pixels[0], replace(spec, bands=1), 4, **options)
    np.testing.assert_allclose(got, [alone, alone / 4], rtol=1e-3, atol=1e-5 * alone.max())


def test_a_pixel_that_lacks_one_band_is_filled_in_all():
    chip = speckle(2, 32, 32)
    chip[1] /= 8
    chip[0, 9, 9], chip[1, 9, 9] = 999, np.nan
    assert fit(chip)[:, 9, 9] == pytest.approx(np.median(chip[:, 0], 1), rel=0.3)
    chip[1, 8:16] = np.nan
    with pytest.raises(InvalidChipError, match="no-data"):
        fit(chip)


def test_zeros_are_a_border_only_in_all_bands():
    chip = speckle(2, 32, 32)
    chip[0, :4] = 0
    np.testing.assert_array_equal(fit(chip), chip)
    chip[1, :4] = 0
    assert fit(chip).min() > 0


@pytest.mark.parametrize("kind", ["crop", "resize"])
def test_one_flat_colour_is_invalid(kind):
    with pytest.raises(InvalidChipError, match="constant"):
        fit(np.full((32, 32, 2), (3, 9), np.uint8), replace(TWO, fit=kind))


def test_the_least_side_replaces_half_of_the_crop():
    spec, chip = ChipSpec(256, least_side=12), speckle(12, 14)
    np.testing.assert_array_equal(fit(chip, spec)[122:134, 121:135], chip)
    for pixels, options in ((chip[1:], {}), (chip, {"zoom": 2})):
        with pytest.raises(InvalidChipError, match="too small"):
            fit(pixels, spec, **options)
    # A target beside a scene's edge needs no more ground than such a chip has.
    beside = speckle(256, 256)
    beside[:120] = np.nan
    assert np.isfinite(fit(beside, spec)).all()


@pytest.mark.parametrize("scale", SCALES)
def test_calibrated_brightness_is_kept_or_refused(scale):
    spec, chip = replace(TWO, calibrated=True), speckle(2, 64, 64).astype(float) / 500
    pixels = SCALES[scale](chip)
    np.testing.assert_allclose(fit(pixels, spec, 16, scale=scale), chip, rtol=1e-6)
    window = scene_amplitude(pixels.T, scale, calibrated=True)
    np.testing.assert_allclose(window, chip.T, rtol=1e-6)
    enlarged = fit(pixels, replace(spec, size=96), scale=scale, zoom=0.6)
    assert enlarged.mean() == pytest.approx(chip.mean(), rel=0.02)
    for gain in (1e-9, 1e12):
        with pytest.raises(InvalidChipError, match="calibrated brightness"):
            fit(SCALES[scale](chip * gain), spec, scale=scale)
