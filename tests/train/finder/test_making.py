"""How training comes by a finder."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from PIL import Image

from sar_runtime.chips import ReadOptions
from sar_runtime.description import ChipSpec
from sar_runtime.errors import SarError
from sar_train import training
from sar_train.checkpoint import Checkpoint
from sar_train.finder import making
from sar_train.finder.chips import read_targets
from sar_train.finder.clutter import read_clutter
from sar_train.finder.making import FinderMaker
from sar_train.recipes import RECIPES, Settings
from sar_train.training import train


@pytest.fixture
def files(demo):
    files = Checkpoint.load(demo / "model.pt").chip_files(demo / "chips/train")
    return replace(files, training=sorted(files.training)[:60], held=sorted(files.held)[:20])


@pytest.fixture
def clutter(tmp_path):
    """One scene, wider than any chip may be, whose left half is twice as bright."""
    (tmp_path / "clutter").mkdir()
    pixels = np.random.default_rng(0).rayleigh(30, (320, 1280)) * np.repeat([2, 1], 640)
    Image.fromarray(pixels.clip(1, 255).astype(np.uint8)).save(tmp_path / "clutter/field.png")
    return tmp_path / "clutter"


def same(one, other):
    return all(map(torch.equal, one.state_dict().values(), other.state_dict().values()))


def test_a_seed_repeats_it_and_the_callers_generator_is_left_alone(files):
    maker, state = FinderMaker(files), torch.get_rng_state()
    first, again, other = (maker.make(3, seed) for seed in (1, 1, 2))
    assert torch.equal(state, torch.get_rng_state())
    assert first.spec == again.spec
    assert same(first.network, again.network)
    assert not same(first.network, other.network)


def test_held_out_chips_move_the_threshold_and_not_the_weights(files):
    held = sorted(files.held)
    one, other = (FinderMaker(replace(files, held=half)).make(3) for half in (held[:10], held[10:]))
    assert same(one.network, other.network)
    assert one.spec.threshold != other.spec.threshold


def test_the_finder_leaves_the_classifier_as_it_is(small, clutter, tmp_path):
    plain = train(small, tmp_path / "a.pt", epochs=1, finder_steps=0)
    train(small, tmp_path / "b.pt", epochs=1, finder_steps=2, clutter=str(clutter))
    full = Checkpoint.load(tmp_path / "b.pt")
    assert plain.finder is None
    assert (full.finder.spec.steps, full.finder.spec.clutter) == (2, True)
    assert same(plain.network, full.network)


def test_a_short_run_has_a_short_finder():
    recipe = RECIPES["default"]
    epochs = recipe.epochs // 2, recipe.epochs, 5 * recipe.epochs, None
    steps = [Settings(epochs=n).steps_for_finder(recipe) for n in epochs]
    assert steps == [steps[1] // 2, *[steps[1]] * 3]


@pytest.mark.parametrize("fault", [RuntimeError, KeyboardInterrupt])
def test_no_fault_in_the_finder_loses_the_classifier(small, tmp_path, monkeypatch, caplog, fault):
    def fail(*_):
        raise fault("out of memory")

    monkeypatch.setattr(making, "fit_finder", fail)
    if fault is KeyboardInterrupt:
        with pytest.raises(fault):
            train(small, tmp_path / "model.pt", epochs=1)
        train(small, tmp_path / "model.pt", epochs=1, finder_steps=0)
        assert "resuming after epoch 1" in caplog.text
    else:
        train(small, tmp_path / "model.pt", epochs=1)
        assert "saved without a finder" in caplog.text
    assert Checkpoint.load(tmp_path / "model.pt").finder is None


def test_useless_clutter_stops_the_run_before_it_trains(small, tmp_path, monkeypatch):
    monkeypatch.setattr(training, "fit", None)
    with pytest.raises(SarError, match=r"no scene that can serve as clutter.*too small"):
        train(small, tmp_path / "model.pt", epochs=1, clutter=small / "a")


def test_clutter_is_turned_as_the_chips_are(clutter):
    def slopes(direction):
        read = ReadOptions(range_direction=direction)
        pieces = torch.stack(read_clutter(clutter, ChipSpec(64, range_direction=0.0), read, 2))
        return [float(pieces.mean(axis).std(1).max()) for axis in (1, 2)]

    (across, along), (turned_across, turned_along) = slopes("up"), slopes("left")
    assert across > 3 * along
    assert turned_along > 3 * turned_across


def test_it_follows_the_models_range_direction(small, tmp_path):
    upright = train(small, tmp_path / "a.pt", epochs=1, finder_steps=0)
    for path in small.glob("*/*.png"):
        Image.open(path).rotate(-90).save(path)
    turned = train(small, tmp_path / "b.pt", epochs=1, finder_steps=0)
    assert (upright.description.chip.input_direction, turned.description.chip.input_direction) == (
        0,
        90,
    )
    files = turned.chip_files()
    for direction, turns in ((90.0, 1), (None, 1), ("unknown", None)):
        told = replace(files, spec=replace(files.spec, range_direction=direction))
        assert read_targets(told).turns == turns


@pytest.mark.parametrize(("crop", "stride"), [(33, 4), (64, 8), (176, 16)])
def test_it_follows_the_crop(small, tmp_path, crop, stride):
    options = {"epochs": 1, "finder_steps": 2, "range_direction": "unknown"}
    spec = train(small, tmp_path / "model.pt", crop=crop, **options).finder.spec
    assert (spec.chip_side, spec.stride) == (crop, stride)


def test_a_model_that_resizes_records_its_chips_side(small, tmp_path):
    recipe = replace(RECIPES["paper"], arch="compact", size=32)
    made = train(small, tmp_path / "model.pt", recipe=recipe, epochs=1, loss="ce", finder_steps=2)
    assert made.finder.spec.chip_side == 96
