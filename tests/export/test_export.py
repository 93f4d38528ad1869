import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
import pytest
from click.testing import CliRunner
from PIL import Image

from sar_calib.fit.scores import SCORES
from sar_export import exporting
from sar_export.cli import main
from sar_export.exporting import ExportOptions, export
from sar_runtime import Recognizer, SarError
from sar_runtime.errors import CheckError
from sar_runtime.model.threshold import Threshold
from sar_train.checkpoint import Checkpoint


@pytest.fixture
def checkpoint(demo):
    """As on another machine, where the training folder is not."""
    loaded = Checkpoint.load(demo / "model.pt")
    return replace(loaded, provenance=replace(loaded.provenance, folder="/nowhere/chips"))


@pytest.fixture(scope="module")
def chips(demo):
    return [np.asarray(Image.open(path)) for path in sorted(demo.glob("chips/test/*/*.png"))[::20]]


def test_the_file_is_standard_and_private(demo, model):
    proto = onnx.load(model)
    onnx.checker.check_model(proto, full_check=True)
    assert proto.ir_version == 10
    assert proto.graph.input[0].type.tensor_type.shape.dim[0].dim_param
    assert not list(demo.glob("*.data"))
    for secret in (demo, Path(exporting.__file__).parent, "site-packages"):
        assert str(secret).encode() not in model.read_bytes()


def test_the_outputs_agree_with_their_definitions(model, chips):
    names = ["logits", "alpha", "feature_map", "feature_norm", "summary", "answer"]
    recognizer = Recognizer(model)
    got = recognizer.run(chips, names)
    assert got["summary"].shape == (len(chips), 5)
    assert np.array_equal(got["answer"], np.hstack([got["summary"], got["logits"]]))
    assert recognizer.deciding == ["answer"]
    assert got["alpha"] == pytest.approx(np.maximum(got["logits"], 0) + 1)
    norms = np.linalg.norm(np.maximum(got["feature_map"], 0), axis=(2, 3)).mean(1)
    assert got["feature_norm"] == pytest.approx(norms, rel=1e-4)
    uncertainties = [result.uncertainty for result in recognizer.predict_batch(chips)]
    assert uncertainties == pytest.approx(5 / got["alpha"].sum(1), rel=1e-4)


def test_another_kept_rate_and_a_fixed_batch_need_no_chips(checkpoint, tmp_path):
    made = export(checkpoint, tmp_path / "model.onnx", ExportOptions(keep=0.8, batch=3))
    assert made.description.threshold.value == checkpoint.description.threshold.scores[19]
    graph = onnx.load(tmp_path / "model.onnx").graph
    assert graph.input[0].type.tensor_type.shape.dim[0].dim_value == 3


def test_a_mismatch_fails_and_keeps_the_earlier_file(checkpoint, model, tmp_path, monkeypatch):
    checkpoint.network.head.bias.data += 0.5
    monkeypatch.setattr(exporting, "to_onnx", lambda *_: model.read_bytes())
    shutil.copy(model, tmp_path)
    with pytest.raises(CheckError, match="differs from PyTorch"):
        export(checkpoint, tmp_path / "model.onnx")
    assert (tmp_path / "model.onnx").read_bytes() == model.read_bytes()


def test_another_score_finds_its_split_in_any_folder(checkpoint, demo, chips, tmp_path):
    options = ExportOptions(score="mahalanobis", block="5", all_scores=True)
    with pytest.raises(SarError, match="pass `data`"):
        export(checkpoint, tmp_path / "model.onnx", options)
    with pytest.raises(SarError, match="600 of the chips that made this model are not in"):
        export(checkpoint, tmp_path / "model.onnx", options, demo / "chips/test")

    (tmp_path / "mixed").mkdir()
    for number, file in enumerate(demo.glob("chips/t*/*/*.png")):  # renamed, and mixed with others
        shutil.copy(file, tmp_path / "mixed" / f"{number}.png")
    made = export(checkpoint, tmp_path / "model.onnx", options, tmp_path / "mixed").description
    assert (made.score, made.block, len(made.threshold.scores)) == ("mahalanobis", "5", 100)
    assert set(made.scores) == set(SCORES)
    got = Recognizer(tmp_path / "model.onnx").run(chips, ["score", "block_norms", "feature_norm"])
    assert (got["score"] < 0).all()
    assert got["block_norms"][:, 4] == pytest.approx(got["feature_norm"])


def test_the_command_never_replaces_a_checkpoint(demo, tmp_path):
    path = str(shutil.copy(demo / "model.pt", tmp_path / "model.onnx"))
    for arguments in ([path], [str(demo / "model.pt"), "-o", path]):
        assert "would replace" in CliRunner().invoke(main, arguments).stderr


def test_a_kept_rate_that_sinks_into_a_tie_writes_nothing(checkpoint, tmp_path):
    threshold = Threshold.calibrate([0, 0, 0, *range(1, 197)])
    tied = replace(checkpoint, description=replace(checkpoint.description, threshold=threshold))
    with pytest.raises(SarError, match="accept everything"):
        export(tied, tmp_path / "model.onnx", ExportOptions(keep=0.99))
    assert not list(tmp_path.iterdir())


def test_a_few_chips_that_are_gone_stop_nothing(checkpoint, demo, tmp_path, caplog):
    shutil.copytree(demo / "chips/train", tmp_path / "chips", ignore=lambda _, names: names[50:51])
    calibrator = checkpoint.reopen(tmp_path / "chips")
    assert len(calibrator.training) + len(calibrator.held) == 595
    assert "5 of the chips that made this model" in caplog.text
