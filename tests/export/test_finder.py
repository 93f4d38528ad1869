"""The finder's way into the exported file."""

from dataclasses import replace

import numpy as np
import pytest

from sar_export import finder as finder_export
from sar_export.exporting import export
from sar_runtime.backends import open_backend
from sar_runtime.errors import CheckError, ModelError, SarError
from sar_runtime.model.file import ModelFile
from sar_train.checkpoint import Checkpoint


@pytest.fixture
def checkpoint(demo):
    return Checkpoint.load(demo / "model.pt")


def without_finder(checkpoint, folder, steps=2):
    provenance = replace(checkpoint.provenance, folder=str(folder), finder_steps=steps)
    return replace(checkpoint, finder=None, provenance=provenance)


def test_a_checkpoint_without_one_gets_one_if_its_chips_are_there(checkpoint, demo, tmp_path):
    made = export(without_finder(checkpoint, demo / "chips/train"), tmp_path / "model.onnx")
    assert (made.description.finder.steps, made.description.finder.chips) == (2, 100)
    assert any("finder" in text for text in made.description.derived)


def test_without_its_chips_it_exports_and_says_that_it_cannot_scan(
    checkpoint, demo, tmp_path, caplog
):
    lost = without_finder(checkpoint, demo / "chips/test")
    made = export(lost, tmp_path / "model.onnx")
    assert "cannot scan" in caplog.text
    with pytest.raises(ModelError, match="cannot scan"):
        made.finder()
    with pytest.raises(SarError, match="not there"):
        export(lost, tmp_path / "asked.onnx", finder_steps=2)


def test_one_that_training_left_out_stays_out(checkpoint, demo, tmp_path):
    made = export(without_finder(checkpoint, demo / "chips/train", 0), tmp_path / "model.onnx")
    assert made.description.finder is None


def test_clutter_makes_a_new_one_and_leaves_no_path(checkpoint, demo, scenes, tmp_path):
    options = {"clutter": scenes, "finder_steps": 2, "precision": "int8"}
    made = export(checkpoint, tmp_path / "model.onnx", data=demo / "chips/train", **options)
    assert made.description.finder.clutter
    assert scenes.name.encode() not in made.content
    open_backend(made.finder(), "cpu").close()


@pytest.fixture
def scenes(tmp_path):
    (folder := tmp_path / "secret-range").mkdir()
    np.save(folder / "scene.npy", np.random.default_rng(0).rayleigh(1, (400, 400)))
    return folder


def test_a_graph_that_differs_from_pytorch_is_refused(checkpoint, model, monkeypatch):
    file = ModelFile.open(model)
    checkpoint.finder.network.head.bias.data[0] += 0.5
    monkeypatch.setattr(finder_export, "to_onnx", lambda *_: file.finder().content)
    with pytest.raises(CheckError, match="finder's objectness"):
        finder_export.with_finder(file, checkpoint.finder)


def test_a_new_threshold_keeps_it(cli, demo, model, tmp_path):
    cli("sar-calib", "threshold", model, demo / "chips/test", "-o", tmp_path / "field.onnx")
    assert ModelFile.open(tmp_path / "field.onnx").finder() == ModelFile.open(model).finder()
