"""Where targets are found: once each, in the scene's own pixels, and never in no-data."""

import json
import pickle
import re

import numpy as np
import pytest
from PIL import Image

from sar_runtime import ModelError, Recognizer, SarError
from sar_runtime.description import ChipSpec

PLACES = (60, 70), (223, 300), (330, 225)
LYING = ChipSpec(16, pixel_spacing=0.2, range_direction=0.0)


def test_a_target_gets_the_answer_of_its_chip(scan, scanning, scene, lie_at):
    pixels, summaries = scene(), []
    targets = scan(pixels, chips=True, on_scene=summaries.append)
    lie_at(targets)
    with Recognizer(scanning) as recognizer:
        for target in targets:
            top, left = int(np.ceil(target.row - 16)), int(np.ceil(target.column - 16))
            assert np.array_equal(target.chip, pixels[top : top + 32, left : left + 32])
            assert recognizer.predict(target.chip).score == pytest.approx(target.score)
            assert json.loads(json.dumps(target.to_dict()))["longitude"] is None
    (summary,) = summaries
    assert (summary.pixels, summary.km2, summary.targets) == (pixels.size, None, 3)


@pytest.mark.parametrize("shift", range(-14, 15))
def test_seams_and_corners_lose_and_double_nothing(scan, scene, lie_at, shift):
    at = [224 + shift, 416 - shift, 320]
    places = [(row, column) for row in at for column in at]
    lie_at(scan(scene(places, (600, 620))), places)


@pytest.mark.parametrize(
    ("degrees", "zooms", "mirrored"),
    [
        (90, (1, 1), False),
        (180, (1, 1), True),
        (270, (1, 1), True),
        (0, (2, 2), False),
        (0, (0.7, 0.7), False),
        (30, (1, 1), False),
        (135, (1.4, 1.4), True),
        (250, (2, 1), False),
        (40, (7, 7), False),
    ],
)
def test_turned_and_resampled(scan, make_scanning, scene, lie_at, degrees, zooms, mirrored):
    # A slanted lattice, whose steps share nothing with the tiles', meets the seams everywhere.
    side = 400 if max(zooms) > 2 else 900
    places = np.array(
        [
            (y + x // 53, x + y // 53)
            for y in range(30, side - 40, 53)
            for x in range(30, side - 40, 53)
        ]
    )
    image = Image.fromarray(scene(places, (side, side)).astype(np.float32))
    image = image.transpose(Image.Transpose.FLIP_LEFT_RIGHT) if mirrored else image
    image = image.rotate(-degrees, Image.Resampling.BILINEAR, expand=True)
    size = round(image.width * zooms[1]), round(image.height * zooms[0])
    pixels = np.asarray(image.resize(size, Image.Resampling.BILINEAR))
    y, x = (places - (side - 1) / 2).T * [[1], [-1 if mirrored else 1]]
    cos, sin = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    moved = np.stack([y * cos + x * sin, x * cos - y * sin], 1) * pixels.shape / image.size[::-1]
    read = {
        "range_direction": degrees,
        "mirrored": mirrored,
        "pixel_spacing": (0.2 / zooms[0], 0.2 / zooms[1]),
    }
    summaries = []
    targets = scan(pixels, make_scanning(chip=LYING), read, chips=True, on_scene=summaries.append)
    lie_at(targets, moved + np.subtract(pixels.shape, 1) / 2, within=max(1, *zooms))
    chip = np.mean([target.chip for target in targets], 0)
    assert chip[9:12, 12:20].mean() > 1.5 * chip[21:24, 12:20].mean()  # The bar is above again.
    assert summaries[0].km2 == pytest.approx((side * 0.2e-3) ** 2, rel=0.02)


def test_neighbours_stay_apart_and_edges_are_searched(scan, scene, lie_at):
    places = [(211, 100), (238, 100), (100, 210), (100, 237), (4, 300), (395, 455), (300, 4)]
    lie_at(scan(scene(places)), places)


@pytest.mark.parametrize("gap", ["masked", "nan", "infinite", "zeros"])
def test_no_data_gives_nothing(scan, scene, lie_at, gap):
    pixels = scene([*PLACES, (20, 440)]).astype(np.float32)
    rows, columns = np.indices(pixels.shape)
    missing = (columns - rows > 330) | ((rows > 120) & (rows < 180))
    if gap == "masked":
        pixels = np.ma.masked_array(pixels, missing)
    else:
        pixels[missing] = {"nan": np.nan, "infinite": np.inf, "zeros": 0}[gap]
    before, summaries = pixels.copy(), []
    lie_at(scan(pixels, on_scene=summaries.append))
    assert summaries[0].pixels == pytest.approx((~missing).sum(), rel=0.001)
    assert np.array_equal(pixels, before, equal_nan=True)


@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_one_lost_pixel_hides_no_target(scan, scene, lie_at, value):
    pixels = scene().astype(np.float32)
    pixels[60, 70] = value
    lie_at(scan(pixels))


@pytest.mark.parametrize("value", [0, 7, np.nan])
def test_a_blank_scene_is_empty(scan, value):
    assert scan(np.full((300, 300), value)) == []


@pytest.mark.parametrize(
    ("change", "read"),
    [
        (lambda a: 20 * np.log10(a) - 60, {"scale": "db"}),
        (lambda a: np.uint8(20 * np.log10(a) * 255 / 50), {"db_range": 50}),
        (lambda a: (a * 1e-9) ** 2, {"scale": "power"}),
        (np.sqrt, {"scale": "sqrt"}),
        (lambda a: a * 1e200, {}),
        (lambda a: np.complex64(a * (0.6 - 0.8j)), {}),
        (lambda a: np.int16([a * 3, a * -4]), {"iq": True}),
        (lambda a: np.dstack([a[::-1], a]), {"band": 2}),
    ],
)
def test_scales_and_bands(scan, scene, lie_at, change, read):
    plain, targets = scan(scene()), scan(change(scene().astype(float)), read=read)
    lie_at(targets)
    assert [t.objectness for t in targets] == pytest.approx([t.objectness for t in plain], abs=0.01)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda a: np.log10(a) - 9, "negative.*db"),
        (lambda a: np.dstack([a, a[::-1]]), "polarisations"),
        (lambda a: a[:7], "too small to scan"),
        (lambda a: a > 20, "mask"),
        (lambda a: a[0], "no image"),
        (lambda a: None, "Python objects"),
    ],
)
def test_a_bad_scene_gives_one_result_and_the_run_goes_on(scan, scene, lie_at, change, cause):
    summaries = []
    bad, *rest = scan([change(scene()), scene()], on_scene=summaries.append)
    assert (bad.decision, bad.row) == ("invalid", None)
    assert re.search(cause, bad.error)
    assert [summary.error for summary in summaries] == [bad.error, None]
    lie_at(rest)


def test_a_back_end_of_fixed_tiles_finds_the_same(scan, scanning, scene):
    places = [(330, 225), (395, 455), (150, 440)]
    pixels = scene(places).astype(np.float32)
    pixels[:110] = pixels[:, :150] = np.nan
    with Recognizer(scanning, "CPUExecutionProvider") as recognizer:
        assert not recognizer.finder.any_size
        fixed = [(t.row, t.column, t.objectness) for t in recognizer.scan(pixels)]
    assert len(fixed) == len(places)
    np.testing.assert_allclose([(t.row, t.column, t.objectness) for t in scan(pixels)], fixed, 1e-4)


def test_a_chip_is_a_small_scene(scan, scene, lie_at):
    lie_at(scan(scene([(20, 22)], (40, 44))), [(20, 22)])


def test_models_of_grey_levels_and_of_whole_chips(scan, make_scanning, scene, lie_at):
    model = make_scanning(chip=ChipSpec(16, "resize", eight_bit=True))
    lie_at(scan(scene().astype(np.uint8), model))
    (refused,) = scan(scene(), model)
    assert "8-bit grey levels" in refused.error


def test_the_order_does_not_depend_on_the_threads(scan, scene):
    places = [(row, column) for row in range(30, 900, 97) for column in range(30, 900, 89)]
    scenes = [scene(places, (920, 920)), scene()]
    assert scan(scenes, workers=1) == scan(scenes, workers=5)


def test_an_iterator_is_answered_before_it_is_asked_again(scanning, scene):
    answered = []

    def radar():
        for count in range(3):
            assert len(answered) == 3 * count
            yield scene()

    with Recognizer(scanning) as recognizer:
        for target in recognizer.scan(radar()):
            answered.append(target)
        assert list(pickle.loads(pickle.dumps(recognizer)).scan(scene())) == answered[6:]


def test_objectness_moves_the_finders_threshold(scan, scene, lie_at):
    pixels = scene()
    pixels[147:154, 147:154] = 60
    lie_at(scan(pixels))
    lie_at(scan(pixels, objectness=0.54), [*PLACES, (150, 150)])


def test_bad_settings_raise_before_any_scene_is_read(tiny, scanning):
    with pytest.raises(ModelError, match="cannot scan"):
        Recognizer(tiny).scan("missing.tif")
    for settings in ({"objectness": 0}, {"workers": 0}, {"mask": "missing.geojson"}):
        with pytest.raises(SarError):
            Recognizer(scanning).scan("missing.tif", **settings)


def test_a_small_scene_is_no_chip(tiny, scene):
    shape = 600, 520
    with Recognizer(tiny) as recognizer:
        assert "sar-runtime scan" in recognizer.predict(scene(shape=shape)).error
        assert "sar-runtime scan" in recognizer.predict(scene(shape=(1025, 500))).error
        assert recognizer.predict(scene([(300, 260)], shape)).error is None
        assert recognizer.predict(scene(shape=(512, 512))).error is None
    with Recognizer(tiny, max_side=600) as recognizer:
        assert recognizer.predict(scene(shape=shape)).error is None


def test_a_closed_recognizer_opens_no_finder(scanning):
    (recognizer := Recognizer(scanning)).close()
    with pytest.raises(SarError, match="is closed"):
        _ = recognizer.finder
