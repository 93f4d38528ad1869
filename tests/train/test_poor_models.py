"""A poor model says so, and a model that was started from another does not flatter itself."""

import json
import shutil
from dataclasses import replace

import pytest

from sar_calib.evaluation import evaluate
from sar_calib.report import render_report
from sar_export.exporting import export
from sar_runtime import SarError
from sar_runtime.chips import ReadOptions
from sar_runtime.chips.hashes import HashFilter
from sar_runtime.description import ClassFigures
from sar_runtime.model.file import ModelFile
from sar_runtime.model.unknowns import UnknownScores
from sar_runtime.model.weaknesses import weaknesses
from sar_train.checkpoint import Checkpoint
from sar_train.data.loading import class_files, load_set
from sar_train.recipes import Settings
from sar_train.training import train

QUICK = Settings(epochs=1, loss="ce", device="cpu")


@pytest.mark.parametrize(
    ("figures", "said"),
    [
        ({"a": (99, 99, 94), "b": (5, 4, 5)}, []),
        ({"a": (47, 47, 45), "b": (47, 47, 45), "c": (6, 0, 6)}, ["weak", "c (0 of 6 right)"]),
        ({"a": (90, 90, 90), "b": (10, 10, 4)}, ["weak", "b (4 of 10 kept)"]),
        ({"a": (50, 50, 48), "b": (50, 50, 48), "c": (1, 0, 1)}, ["too few", "c (0 of 1 right)"]),
        ({"a": (50, 50, 48), "b": (50, 50, 48), "c": (0, 0, 0)}, ["too few", "c (0 of 0"]),
        ({"a": (94, 94, 90), "b": (6, 0, 6)}, ["no better", "always saying a gets 94"]),
    ],
)
def test_each_weakness_is_named(model, figures, said):
    held_out = {name: ClassFigures(*counts) for name, counts in figures.items()}
    found = weaknesses(replace(ModelFile.open(model).description, held_out=held_out))
    assert bool(found) == bool(said)
    assert all(words in found[0] for words in said)


def test_a_threshold_that_rejects_little_is_named(model):
    open_door = UnknownScores.of([0, 1e3, 1e3], [1e3], 1)
    (found,) = weaknesses(replace(ModelFile.open(model).description, unknowns=open_door))
    assert "accepts 67% of distorted chips" in found


def test_training_export_info_and_the_report_all_say_it(cli, demo, tmp_path, caplog):
    """Two folders share one vehicle's chips at random, so nothing can tell them apart."""
    for number, file in enumerate(sorted(demo.glob("chips/train/sim_tank/*"))):
        (tmp_path / "data" / "ab"[number % 2]).mkdir(parents=True, exist_ok=True)
        shutil.copy(file, tmp_path / "data" / "ab"[number % 2])
    shutil.copytree(demo / "chips/test/sim_tank", tmp_path / "test/a")
    checkpoint = train(tmp_path / "data", tmp_path / "model.pt", QUICK)
    (weak,) = [text for text in weaknesses(checkpoint.description) if text.startswith("weak")]
    assert weak in caplog.text
    caplog.clear()
    model = export(checkpoint, tmp_path / "model.onnx")
    assert weak in caplog.text
    assert weak in cli("sar-runtime", "info", tmp_path / "model.onnx").stdout
    record = json.loads(cli("sar-runtime", "info", tmp_path / "model.onnx", "--json").stdout)
    assert (record["held_out"]["a"]["chips"], weak in record["warnings"]) == (12, True)
    assert weak in render_report(evaluate(model, tmp_path / "test"), "model")


@pytest.mark.parametrize("crop", [None, 48])
def test_chips_that_trained_a_parent_never_set_the_threshold(demo, tmp_path, crop):
    data, first = demo / "chips/train", Checkpoint.load(demo / "model.pt")
    settings = replace(QUICK, pretrained=demo / "model.pt", seed=1, crop=crop)
    child = train(data, tmp_path / "child.pt", settings)
    old, new = (
        load_set(class_files(data), each.description.chip, ReadOptions()).hashes
        for each in (first, child)
    )
    held = {was for was, now in zip(old, new, strict=True) if now in child.provenance.calibration}
    assert held == set(first.provenance.calibration)


@pytest.mark.parametrize("crop", [None, 48])
def test_a_parents_chips_stay_on_record_when_the_child_never_saw_them(demo, tmp_path, crop):
    settings = replace(QUICK, pretrained=demo / "model.pt", crop=crop)
    made = train(demo / "chips/test", tmp_path / "a.pt", settings).description
    hashes = load_set(class_files(demo / "chips/train"), made.chip, ReadOptions()).hashes
    assert sum(map(HashFilter(made.trained_on).__contains__, hashes)) == 500


def test_a_record_that_cannot_be_carried_over_is_said(demo, tmp_path, caplog):
    parent = Checkpoint.load(demo / "model.pt")
    moved = replace(parent, provenance=replace(parent.provenance, folder="/nowhere"))
    moved.save(tmp_path / "parent.pt")
    train(demo / "chips/test", tmp_path / "a.pt", QUICK, pretrained=tmp_path / "parent.pt", crop=48)
    assert "500 chips that trained the pretrained model were not found" in caplog.text


def test_too_few_chips_that_are_new_to_a_parent_stop_training(small, demo, tmp_path):
    settings = replace(QUICK, pretrained=demo / "model.pt", keep=0.97)
    with pytest.raises(SarError, match="trained the pretrained model: add new chips"):
        train(small, tmp_path / "model.pt", settings)
