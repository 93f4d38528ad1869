import warnings

import click
import numpy as np
import pytest
from click.testing import CliRunner
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from PIL import Image

from sar_runtime.chips import ReadOptions, fit_chip, load_array
from sar_runtime.chips.no_data import may_have_border, zero_border
from sar_runtime.cli.options import read_options
from sar_runtime.description import ChipSpec
from sar_runtime.errors import InvalidChipError, SarError

SPEC = ChipSpec(64)
PAPER = ChipSpec(90, "resize", eight_bit=True)


def fit(pixels, spec=SPEC, margin=0, **options):
    return fit_chip(pixels, spec, ReadOptions(**options), margin)


@pytest.mark.parametrize(
    "form",
    [
        *(lambda a, t=t: a.astype(t) for t in ("u1", ">u2", "i2", "i8", "f2", "f4", ">f4", "f8")),
        lambda a: a * np.complex64(1j),
        np.asfortranarray,
        np.ma.masked_array,
        np.ndarray.tolist,
        lambda a: a[..., None],
        lambda a: a[None],
        lambda a: np.dstack([a] * 3),
        lambda a: np.stack([a] * 3),
        lambda a: np.dstack([a, a, a, np.full_like(a, 255)]),
    ],
)
def test_any_array_form_gives_a_new_plain_crop(form, chip, centre):
    pixels = form(chip)
    fitted = fit(pixels)
    assert type(fitted) is np.ndarray
    assert fitted.dtype == np.float32
    assert fitted.flags.c_contiguous
    assert np.array_equal(fitted, centre)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_the_callers_array_is_neither_shared_nor_changed(dtype, centre):
    pixels = centre.astype(dtype)
    assert not np.shares_memory(fit(pixels), pixels)
    fit(np.ma.masked_array(pixels, np.eye(64)), scale="power")
    assert np.array_equal(pixels, centre)


@pytest.mark.parametrize("gain", [1e-300, 1e-42, 1e-9, 0.37, 1e12, 1e37, 1e300])
def test_any_gain_and_scale_give_the_same_amplitude(gain, chip, centre, same_but_for_gain):
    values = chip.astype(float)
    for fitted in (
        fit(values * gain),
        fit(values * gain * (0.6 + 0.8j), scale="db"),
        fit(values**2 * gain, scale="power"),
        fit(20 * np.log10(values * gain), ChipSpec(64, scale="db")),
        fit(values * gain, ChipSpec(64, scale="db"), scale="amplitude"),
    ):
        same_but_for_gain(fitted, centre)
        assert 2**-10 <= fitted.max() <= 2**24


def test_minus_infinity_is_zero_only_in_decibels(centre):
    decibels = 20 * np.log10(centre / 100)
    decibels[5, 5] = -np.inf
    assert fit(decibels, scale="db")[5, 5] == 0
    with pytest.raises(InvalidChipError, match="scale='db'"):
        fit(decibels)


@pytest.mark.parametrize("spec", [SPEC, ChipSpec(64, "resize")])
@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize(
    ("value", "cause"),
    [(np.inf, "infinite"), (-np.inf, "infinite"), (-200, "negative.*scale='db'")],
)
def test_one_bad_pixel_is_named(value, cause, dtype, spec, chip):
    pixels = chip.astype(dtype)
    pixels[40, 40] = value
    with pytest.raises(InvalidChipError, match=cause):
        fit(pixels, spec)


@pytest.mark.parametrize(
    ("pixels", "cause"),
    [
        (np.zeros((64, 64), "u1"), "constant"),
        (np.full((40, 40), 7.0), "constant"),
        (np.pad(np.ones((64, 64)), 8), "constant"),
        (1 + 1e-12 * np.eye(64), "constant"),
        (np.eye(64, dtype=bool), "mask"),
        (np.full((64, 64), "a"), "not real or complex"),
        (np.eye(64, dtype=object), "Python objects"),
        (np.zeros((0, 64)), "empty"),
        (np.eye(31, 64), "31×64 px is too small.*32 px"),
        (np.eye(64, 1025), "scene.*1024.*max_side"),
        (np.ones(64), "shape"),
        (np.ones((10, 64, 64)), "shape"),
        (None, "shape"),
        ([[1, 2], [3]], "not an array|shape"),
        (np.ma.masked_all((64, 64)), "100% of its centre is no-data"),
    ],
)
def test_what_is_no_chip_is_refused_by_cause(pixels, cause):
    with pytest.raises(InvalidChipError, match=cause):
        fit(pixels)


def test_amplitudes_cannot_pass_for_decibels(chip):
    with pytest.raises(InvalidChipError, match=r"cannot be decibels.*scale='amplitude'"):
        fit(chip * 20.0, ChipSpec(64, scale="db"))


def test_a_small_chip_is_padded_with_its_edge_median(chip):
    small = chip[:32, :41]
    expected = np.full((64, 64), np.median(np.r_[small[0], small[-1], small[:, 0], small[:, -1]]))
    expected[16:48, 12:53] = small
    assert np.array_equal(fit(small), expected)


@settings(deadline=None)
@given(
    height=st.integers(32, 100),
    width=st.integers(32, 100),
    margin=st.integers(1, 20),
    scale=st.sampled_from(["amplitude", "power", "db"]),
    gain=st.sampled_from([1e-30, 1, 50]),
    dtype=st.sampled_from(["f4", "f8"]),
)
def test_a_margin_never_changes_the_centre(height, width, margin, scale, gain, dtype):
    pixels = np.random.default_rng(height).random((height, width))
    pixels = (pixels * (10 if scale == "db" else gain)).astype(dtype)
    wide = fit(pixels, margin=margin, scale=scale)
    assert wide.shape == (64 + 2 * margin,) * 2
    assert np.array_equal(wide[margin:-margin, margin:-margin], fit(pixels, scale=scale))


def test_bad_pixels_in_the_margin_become_background(chip, centre):
    pixels = chip.astype(float)
    pixels[5, 10:14] = np.nan, np.inf, -300, 1e200
    wide = fit(pixels, margin=4)
    background = np.median(np.r_[centre[0], centre[-1], centre[:, 0], centre[:, -1]])
    assert (wide[1, 10:14] == background).all()
    assert np.array_equal(wide[2:], chip[6:76])


def test_resizing_is_pillows_on_8_bits_and_unrounded_on_others(chip):
    expected = np.asarray(Image.fromarray(chip).resize((90, 90), Image.Resampling.BILINEAR))
    assert np.array_equal(fit(chip, PAPER), expected)
    assert np.array_equal(fit(np.dstack([chip] * 3), PAPER), expected)
    deep = fit(chip.astype(">u2") * 256, ChipSpec(90, "resize")) / 256
    assert 0 < np.abs(deep - expected).max() <= 1
    assert fit(chip[:32, :32], PAPER).shape == (90, 90)
    with pytest.raises(InvalidChipError, match="constant"):
        fit(np.ones((50, 50), "u1"), PAPER)


@pytest.mark.full
def test_resizing_equals_torchvision(chip):
    transforms = pytest.importorskip("torchvision.transforms")
    for pixels in (chip, np.tile(chip, (3, 2))):
        expected = transforms.Resize((90, 90))(Image.fromarray(pixels).convert("RGB"))
        assert np.array_equal(fit(pixels, PAPER), np.asarray(expected)[..., 0])


@pytest.mark.parametrize("dtype", ["uint16", "float32", "complex64"])
def test_an_8_bit_model_names_what_it_refuses(dtype, chip):
    with pytest.raises(InvalidChipError, match=f"8-bit.*{dtype}"):
        fit(chip.astype(dtype), PAPER)
    with pytest.raises(InvalidChipError, match=r"8-bit.*power"):
        fit(chip, PAPER, scale="power")


def test_bands_are_never_guessed(chip, centre):
    pair = np.dstack([chip * -3.0, chip * 4.0])
    with pytest.raises(InvalidChipError, match=r"polarisations.*`band`.*I and Q.*iq=True"):
        fit(pair)
    assert np.array_equal(fit(pair, band=2), centre * 4)
    assert np.array_equal(fit(pair, iq=True), centre * 5)
    assert np.array_equal(fit(np.dstack([pair, pair * 2]), iq=True, band=2), centre * 10)
    assert np.array_equal(fit(chip, iq=True, band=1), centre)
    for pixels in (chip, pair):
        with pytest.raises(InvalidChipError, match="band=3"):
            fit(pixels, band=3)


def test_a_bad_chip_in_a_stack_leaves_its_neighbours(chip, centre):
    stack = np.stack([chip, chip * 0, chip])
    loaded = dict(load_array("7", stack, SPEC, ReadOptions()))
    assert list(loaded) == ["7[0]", "7[1]", "7[2]"]
    assert "constant" in str(loaded["7[1]"])
    assert np.array_equal(loaded["7[2]"], centre)
    assert list(dict(load_array("7", chip, SPEC, ReadOptions()))) == ["7"]


@settings(deadline=None, max_examples=300)
@given(
    pixels=arrays.arrays(
        arrays.scalar_dtypes(),
        st.tuples(st.integers(3, 12), st.integers(3, 12))
        | arrays.array_shapes(min_dims=0, max_dims=4, min_side=0, max_side=9),
    ),
    fit_by=st.sampled_from(["crop", "resize"]),
    scale=st.sampled_from([None, "power", "db"]),
    band=st.sampled_from([None, 1, 2]),
    iq=st.booleans(),
)
def test_any_array_is_a_usable_chip_or_an_error(pixels, fit_by, scale, band, iq):
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        loaded = list(load_array("", pixels, ChipSpec(8, fit_by), ReadOptions(scale, band, iq=iq)))
    assert loaded
    for _, chip in loaded:
        if not isinstance(chip, InvalidChipError):
            assert chip.shape == (8, 8)
            assert 0 <= chip.min() <= chip.max() <= 2**24


def test_a_command_gets_one_options_argument():
    seen = []

    @click.command()
    @click.argument("name")
    @read_options
    @click.option("--other", is_flag=True)
    def command(name, other, options):
        seen.append((name, other, options))

    CliRunner().invoke(command, ["a"])
    CliRunner().invoke(command, "a --other --scale dB --band 2 --iq --max-side 9")
    assert seen == [("a", False, ReadOptions()), ("a", True, ReadOptions("db", 2, 9, True))]
    assert CliRunner().invoke(command, "a --band 0").exit_code == 2


@pytest.mark.parametrize("options", [{"scale": "log"}, {"band": 0}, {"max_side": 0}])
def test_impossible_options_are_refused(options):
    with pytest.raises(SarError):
        ReadOptions(**options)


def test_the_quick_look_misses_no_border():
    generator, seen = np.random.default_rng(0), set()
    for _ in range(2000):
        values = (generator.random((24, 24)) > 0.05).astype(np.float32)
        for view in (values, values[::-1], values[:, ::-1], values[::-1, ::-1]):
            view[: generator.integers(4), : generator.integers(7)] = 0
        seen.add((may_have_border(values), bool(zero_border(values).any())))
    assert seen == {(False, False), (True, False), (True, True)}
