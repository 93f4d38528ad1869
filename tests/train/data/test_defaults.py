import numpy as np
import pytest

from sar_export import export
from sar_runtime import Recognizer, SarError
from sar_runtime.chips import ReadOptions
from sar_runtime.description import ChipSpec
from sar_train import RECIPES, Settings, train
from sar_train.data.defaults import fit_defaults
from sar_train.data.loading import class_files
from sar_train.data.measures import measure
from sar_train.data.sample import Sample


def ship(rng, side, length):
    sea = rng.rayleigh(1, (side, side))
    start = (side - length) // 2
    sea[side // 2 - 3 : side // 2 + 3, start : start + length] *= 10
    return sea


def write(folder, makers, count=24):
    rng = np.random.default_rng(0)
    for name, make in makers.items():
        (folder / name).mkdir(parents=True)
        for index in range(count):
            np.save(folder / name / f"{index}.npy", make(rng).astype(np.float32))
    return folder


def fitted(folder, **options):
    settings = Settings(**options)
    recipe = settings.applied_to(RECIPES["default"])
    spec = ChipSpec(settings.crop or 64, range_direction="unknown")
    return fit_defaults(
        spec, recipe, settings, measure(Sample(class_files(folder)), spec, ReadOptions())
    )


@pytest.fixture
def ships(tmp_path):
    makers = {"long": lambda rng: ship(rng, 256, 150), "short": lambda rng: ship(rng, 256, 40)}
    return write(tmp_path / "ships", makers)


@pytest.fixture
def land(tmp_path):
    makers = {"field": lambda rng: rng.rayleigh(1, (32, 32))}
    makers["town"] = lambda rng: rng.rayleigh(3, (32, 32))
    return write(tmp_path / "land", makers, 60)


def test_large_targets_get_a_wider_crop_that_is_binned(ships, caplog):
    spec, recipe = fitted(ships)
    assert (spec.size, spec.binning, recipe.augment, spec.calibrated) == (192, 3, "varied", False)
    assert "chose crop=192, binning=3" in caplog.text


def test_options_overrule_what_is_measured(ships):
    spec, recipe = fitted(ships, crop=128, binning=4, augment="none", brightness="keep")
    assert (spec.size, spec.binning, recipe.augment, spec.calibrated) == (128, 4, "none", True)
    with pytest.raises(SarError, match="crop=130 is no multiple of binning=4"):
        fitted(ships, crop=130, binning=4)


def test_the_papers_recipes_refuse_what_they_cannot_do(ships, tmp_path):
    with pytest.raises(SarError, match="`binning` is not for a recipe"):
        train(ships, tmp_path / "model.pt", recipe="paper", binning=2)
    with pytest.raises(SarError, match="choose flips or none"):
        train(ships, tmp_path / "model.pt", recipe="paper", augment="varied")


def test_a_target_larger_than_a_given_crop_stops_with_one_that_fits(tmp_path):
    write(tmp_path, {"ship": lambda rng: ship(rng, 256, 180)}, 3)
    with pytest.raises(SarError, match=r"only 3\d% .* crop=176"):
        fitted(tmp_path, crop=64)
    assert fitted(tmp_path, crop=176)[0].binning == 1


def test_a_tree_far_from_the_target_does_not_widen_the_crop(tmp_path):
    def with_tree(rng):
        chip = ship(rng, 192, 30)
        chip[:20, :20] *= 10
        return chip

    spec, recipe = fitted(write(tmp_path, {"vehicle": with_tree}))
    assert (spec.size, spec.binning, recipe.augment, spec.least_side) == (64, 1, "targets", None)


def test_chips_with_one_grain_have_an_axis_unless_the_user_denies_it(tmp_path, ships):
    write(tmp_path / "wide", {"a": lambda rng: ship(rng, 96, 30)[:, 24:72].repeat(2, 1)})
    assert not fitted(tmp_path / "wide")[0].any_turn
    assert fitted(tmp_path / "wide", range_direction="unknown")[0].any_turn
    assert fitted(ships)[0].any_turn


def test_small_chips_get_a_small_crop_and_are_not_too_small(tmp_path):
    spec, _ = fitted(write(tmp_path, {"boat": lambda rng: ship(rng, rng.integers(20, 50), 8)}))
    assert spec.size == 32
    assert spec.least_side < 13


def test_the_brightness_of_the_ground_about_a_target_is_ignored(tmp_path):
    makers = {"a": lambda rng: ship(rng, 96, 30), "b": lambda rng: 5 * ship(rng, 96, 30)}
    assert not fitted(write(tmp_path, makers))[0].calibrated


def test_ground_with_a_gain_of_its_own_in_each_chip_is_not_calibrated(tmp_path):
    def stretched(rng):
        return rng.rayleigh(10 ** rng.uniform(-1, 1), (32, 32))

    spec, recipe = fitted(write(tmp_path, {"a": stretched, "b": stretched}))
    assert (spec.calibrated, recipe.augment) == (False, "ground")


def test_calibrated_ground_is_told_apart_by_brightness_and_water_is_unknown(land, tmp_path):
    checkpoint = train(land, tmp_path / "model.pt", epochs=60, finder_steps=0)
    rng = np.random.default_rng(1)
    with Recognizer(export(checkpoint, tmp_path / "model.onnx")) as recognizer:
        field, town, water = (
            recognizer.predict_batch(rng.rayleigh(level, (20, 32, 32))) for level in (1, 3, 0.2)
        )
    assert {result.best_class for result in field} == {"field"}
    assert {result.best_class for result in town} == {"town"}
    assert sum(result.decision == "known" for result in water) <= 1


def test_without_a_range_direction_a_binned_model_answers_alike_to_every_turn(ships, tmp_path):
    checkpoint = train(ships, tmp_path / "model.pt", epochs=8, loss="ce", finder_steps=0)
    chip = ship(np.random.default_rng(1), 256, 100)[1:]  # an odd side has no centre crop
    with Recognizer(export(checkpoint, tmp_path / "model.onnx")) as recognizer:
        turned = recognizer.run([np.rot90(chip, turns) for turns in range(4)], ["logits", "score"])
        other = recognizer.predict(chip[::-1])
    for output in turned.values():
        np.testing.assert_allclose(output, output[[0] * 4], rtol=2e-3, atol=1e-4)
    assert other.score != turned["score"][0]
