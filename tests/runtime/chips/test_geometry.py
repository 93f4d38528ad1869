"""Chips that lie another way, or have another spacing, come back as the model knows them."""

import math
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sar_runtime import InvalidChipError, ReadOptions, SarError
from sar_runtime.chips import fit_chip, fit_raster, geometry
from sar_runtime.chips.readers import Raster
from sar_runtime.description import ChipSpec

SPEC = ChipSpec(64, pixel_spacing=0.2, range_direction=0.0)
BLOBS = [(1.0, 3.0, 9.0), (-2.5, 0.5, 4.0), (3.5, -4.0, 2.0)]
"""Metres to the right of the radar's line of sight, metres along it, and brightness."""


def view(direction=0.0, mirrored=False, spacing=(0.2, 0.2), metres=24.0):
    """The same ground, worked out point by point as such a file would hold it."""
    down, right = ((np.arange(n := round(metres / s)) - (n - 1) / 2) * s for s in spacing)
    right, up = np.meshgrid(right, -down)
    sin, cos = math.sin(math.radians(direction)), math.cos(math.radians(direction))
    along, across = right * sin + up * cos, (right * cos - up * sin) * (-1 if mirrored else 1)
    return 1 + sum(peak * np.exp(-((across - x) ** 2 + (along - y) ** 2)) for x, y, peak in BLOBS)


def assert_upright(chip, **how):
    np.testing.assert_allclose(chip, fit_chip(view(**how), ChipSpec(64), ReadOptions()), atol=0.2)


@pytest.mark.parametrize("direction", [0, 30, 45, 90, 135, 180, 200, 270])
@pytest.mark.parametrize("mirrored", [False, True])
@pytest.mark.parametrize("spacing", [(0.2, 0.2), (0.3, 0.3), (0.1, 0.1), (0.12, 0.3)])
def test_an_option_or_the_file_brings_any_chip_back(direction, mirrored, spacing):
    pixels = view(direction, mirrored, spacing)
    options = ReadOptions(pixel_spacing=spacing, range_direction=direction, mirrored=mirrored)
    told = fit_chip(pixels, SPEC, options)
    assert_upright(told)
    stated = Raster(pixels, None, spacing, direction, mirrored)
    assert np.array_equal(fit_raster(stated, SPEC, ReadOptions()), told)


@pytest.mark.parametrize("direction", [90.0, 270.0, 30.0])
@pytest.mark.parametrize("mirrored", [False, True])
def test_a_model_takes_chips_the_way_its_own_lay(direction, mirrored):
    spec = replace(SPEC, range_direction=direction, mirrored=mirrored, pixel_spacing=(0.2, 0.3))
    own = {"direction": spec.input_direction, "mirrored": mirrored, "spacing": (0.2, 0.3)}
    assert_upright(fit_chip(view(direction, mirrored, (0.2, 0.3)), spec, ReadOptions()), **own)
    other = Raster(view(200, spacing=(0.15, 0.15), metres=30), None, (0.15, 0.15), 200, False)
    assert_upright(fit_raster(other, spec, ReadOptions()), **own)


def test_quarter_turns_and_flips_lose_nothing():
    pixels = np.random.default_rng(0).integers(1, 255, (97, 100), np.uint8)
    options = ReadOptions(range_direction="right", mirrored=True)
    back = fit_chip(np.rot90(pixels[:, ::-1], -1), SPEC, options)
    assert np.array_equal(back, fit_chip(pixels, SPEC, ReadOptions()))


def test_an_option_beats_the_file():
    lying = Raster(view(), None, (10.0, 10.0), 180, True)
    options = ReadOptions(pixel_spacing=0.2, range_direction="up", mirrored=False)
    assert_upright(fit_raster(lying, SPEC, options))
    assert_upright(fit_raster(lying, SPEC, replace(options, range_direction="unknown")))


def test_a_turned_map_grid_is_made_north_up_unless_training_took_it_as_stored():
    assert_upright(fit_raster(Raster(view(30), north=30), SPEC, ReadOptions()))
    stored = replace(SPEC, north_up=False)
    assert_upright(fit_raster(Raster(view(), north=30), stored, ReadOptions()))


def test_a_model_without_a_direction_turns_nothing():
    spec = replace(SPEC, range_direction="unknown")
    assert_upright(fit_raster(Raster(view(), direction=180), spec, ReadOptions()))
    with pytest.raises(SarError, match="trained with no range direction"):
        ReadOptions(range_direction="down").require_fit_for(spec)


def test_a_model_that_records_nothing_obeys_options_alone_and_says_so(caplog):
    old = ChipSpec(64, max_side=999)
    assert_upright(fit_raster(Raster(view(), None, (10.0, 10.0), 180), old, ReadOptions()))
    assert "pixel spacing (10 m)" in caplog.text
    assert "taken as they are" in caplog.text
    options = ReadOptions(zoom=2, range_direction="down")
    assert_upright(fit_chip(view(180, spacing=(0.1, 0.1)), old, options))
    with pytest.raises(SarError, match="no pixel spacing to compare with: give `zoom`"):
        ReadOptions(pixel_spacing=0.1).require_fit_for(old)


def test_a_change_is_said_once_and_a_fitting_chip_is_left_alone(caplog, monkeypatch):
    monkeypatch.setattr(geometry, "_said", set())
    near = fit_raster(Raster(view(), None, (0.202, 0.203), 1.0), SPEC, ReadOptions())
    assert np.array_equal(near, fit_chip(view(), SPEC, ReadOptions()))
    for spacing in (0.1, 0.11):
        fit_raster(Raster(view(spacing=(0.1, 0.1)), None, (spacing,) * 2, 180), SPEC, ReadOptions())
    assert caplog.messages == [
        "to fit the model, chips are turned 180° clockwise and resampled to 0.5 times their size"
    ]


@pytest.mark.parametrize(
    ("spacing", "cause"),
    [(0.5, "0.5 m and the model's is 0.2 m. Past 2 times"), (0.01, "mistake"), (0.04, "too small")],
)
def test_a_spacing_that_cannot_work_is_refused(spacing, cause):
    with pytest.raises(InvalidChipError, match=cause):
        fit_chip(view(), SPEC, ReadOptions(pixel_spacing=spacing))


def test_a_model_that_resizes_gets_its_chips_turned():
    spec = ChipSpec(90, "resize", range_direction=0.0)
    turned = fit_chip(view(120), spec, ReadOptions(range_direction=120))
    np.testing.assert_allclose(turned, fit_chip(view(), spec, ReadOptions()), atol=0.2)


@settings(deadline=None, max_examples=60)
@given(st.floats(0, 360), st.floats(0.06, 0.4), st.floats(0.06, 0.4), st.integers(1, 20))
def test_a_margin_never_changes_the_centre(direction, rows, columns, margin):
    pixels = view(direction, spacing=(rows, columns), metres=15)
    options = ReadOptions(pixel_spacing=(rows, columns), range_direction=direction)
    wide = fit_chip(pixels, SPEC, options, margin)
    assert np.array_equal(wide[margin:-margin, margin:-margin], fit_chip(pixels, SPEC, options))
    assert 0 <= wide.min() < wide.max() < 11


@pytest.mark.parametrize(
    "wrong",
    [
        {"range_direction": "north"},
        {"range_direction": math.nan},
        {"pixel_spacing": "0.2,0"},
        {"pixel_spacing": (1, 2, 3)},
        {"zoom": 2, "pixel_spacing": 0.1},
        {"db_range": 50, "scale": "power"},
    ],
)
def test_impossible_options_are_refused(wrong):
    with pytest.raises(SarError):
        ReadOptions(**wrong)
