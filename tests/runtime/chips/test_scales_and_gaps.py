"""Pixels as processing leaves them: other scales, undeclared gaps, and noise below zero."""

from dataclasses import replace

import numpy as np
import pytest

from sar_runtime import InvalidChipError, ReadOptions
from sar_runtime.chips import fit_chip
from sar_runtime.description import ChipSpec
from sar_train.simulator import probe_chips

SPEC = ChipSpec(64)
CHIP = probe_chips(1, 96)[0].clip(1)
ROWS, COLUMNS = np.indices(CHIP.shape)


def fit(pixels, spec=SPEC, margin=0, **options):
    return fit_chip(pixels, spec, ReadOptions(**options), margin)


def relative(chip):
    return chip / chip.max()


@pytest.mark.parametrize("gap", [COLUMNS < 24, ROWS > 78, ROWS + COLUMNS < 50, abs(ROWS - 48) > 26])
@pytest.mark.parametrize("filler", [np.uint8(0), *np.float32([0, np.nan, -1, -9999, -np.inf])])
def test_an_undeclared_border_is_the_same_as_a_declared_one(gap, filler):
    declared = fit(np.ma.masked_array(CHIP, gap))
    assert declared.min() > 0
    assert np.array_equal(fit(np.where(gap, filler, CHIP)), declared)
    assert np.array_equal(fit(np.where(gap, filler, CHIP), margin=8)[8:-8, 8:-8], declared)


@pytest.mark.parametrize(
    "dark",
    [
        (abs(COLUMNS - 48) < 8) & (ROWS < 40),
        CHIP < 30,
        np.hypot(ROWS - 48, COLUMNS - 48) > 15,
        (ROWS == 16) & (COLUMNS == 16),
    ],
    ids=["a shadow", "dark ground", "a target on black", "one pixel"],
)
def test_an_images_own_zeros_stay(dark):
    pixels = np.where(dark, 0, CHIP)
    assert np.array_equal(fit(pixels), pixels[16:80, 16:80])


@pytest.mark.parametrize("filler", [0, np.nan])
def test_a_gap_over_the_target_is_invalid(filler):
    with pytest.raises(InvalidChipError, match="50% of its centre is no-data"):
        fit(np.where(COLUMNS < 48, filler, CHIP))


@pytest.mark.parametrize("filler", [0, -9999, -np.inf])
def test_a_border_in_decibels_is_no_data_too(filler):
    decibels, gap = 20 * np.log10(CHIP / 999), COLUMNS < 24
    declared = fit(np.ma.masked_array(decibels, gap), scale="db")
    assert np.array_equal(fit(np.where(gap, filler, decibels), scale="db"), declared)


def test_noise_below_zero_is_zero_and_never_decibels():
    power = (CHIP / 500.0) ** 2 - 0.002
    assert 0.1 < (power < 0).mean() < 0.6
    assert np.array_equal(
        fit(power, scale="power"), np.sqrt(power.clip(0), dtype="f8").astype("f4")[16:80, 16:80]
    )
    with pytest.raises(InvalidChipError, match="cannot be decibels"):
        fit(power, scale="db")


@pytest.mark.parametrize("gain", [-60, -30, -20, -10, -3])
def test_decibels_below_zero_never_pass_for_amplitude(gain):
    with pytest.raises(InvalidChipError, match="scale='db'"):
        fit(20 * np.log10(CHIP.astype(float)) + gain)


def test_a_square_root_is_squared():
    np.testing.assert_allclose(
        relative(fit(np.sqrt(CHIP * 7.0), scale="sqrt")), relative(fit(CHIP)), 1e-5
    )


def test_a_picture_of_decibels_needs_its_range():
    picture = np.rint(20 * np.log10(CHIP.astype(float)) / 50 * 255).astype(np.uint8).clip(1)
    with pytest.raises(InvalidChipError, match=r"display stretch.*db_range"):
        fit(picture, scale="db")
    for chip in (fit(picture, db_range=50), fit(picture, replace(SPEC, scale="db", db_range=50))):
        np.testing.assert_allclose(relative(chip), relative(fit(CHIP)), 0.04)


def test_colour_matters_only_where_the_model_looks():
    pixels = np.dstack([CHIP] * 3)
    pixels[15, 15] = 255, 0, 0
    assert np.array_equal(fit(pixels), fit(CHIP))
    pixels[16, 16] = 255, 0, 0
    with pytest.raises(InvalidChipError, match="colour"):
        fit(pixels)


def test_the_models_band_serves_where_there_are_several():
    spec, pair = replace(SPEC, band=2), np.dstack([CHIP.T, CHIP])
    for pixels in (pair, CHIP, CHIP[..., None]):
        assert np.array_equal(fit(pixels, spec), fit(CHIP))
    assert np.array_equal(fit(pair, spec, band=1), fit(CHIP.T))
