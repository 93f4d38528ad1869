import json
from pathlib import Path

import pytest

from sar_runtime import Recognizer

FOLDER = Path(__file__).with_name("format-1")
NUMBERS = ("confidence", "uncertainty", "feature_norm", "score")
TOLERANCE = {"fp32": 1e-3, "int8": 0.03}


def assert_answers_alike(model, precision, backend="cpu"):
    stored = map(json.loads, (FOLDER / f"{precision}.jsonl").read_text().splitlines())
    with Recognizer(model, backend) as recognizer:
        results = list(recognizer.predict_files(FOLDER / "chips.npz"))
    for result, then in zip(results, stored, strict=True):
        assert result.decision == then["decision"]
        assert result.decision == "unknown" or result.best_class == then["best_class"]
        assert [getattr(result, name) for name in NUMBERS] == pytest.approx(
            [then[name] for name in NUMBERS], rel=TOLERANCE[precision], abs=TOLERANCE[precision]
        )


@pytest.mark.parametrize("precision", TOLERANCE)
def test_a_model_answers_as_it_did(precision):
    assert_answers_alike(FOLDER / f"{precision}.onnx", precision)


@pytest.mark.parametrize("precision", TOLERANCE)
def test_a_model_keeps_its_hash_and_its_whole_description(cli, precision):
    then = json.loads((FOLDER / f"{precision}.json").read_text())
    now = json.loads(cli("sar-runtime", "info", FOLDER / f"{precision}.onnx", "--json").stdout)
    assert {key: now[key] for key in then} == then


def test_the_checkpoint_exports_to_the_same_answers(cli, tmp_path):
    cli("sar-export", FOLDER / "model.pt", "-o", tmp_path / "model.onnx")
    assert_answers_alike(tmp_path / "model.onnx", "fp32")


def test_the_checkpoint_finds_its_chips_again(cli, tmp_path):
    options = ["--score", "energy", "--data", FOLDER / "train", "-o", tmp_path / "model.onnx"]
    cli("sar-export", FOLDER / "model.pt", *options)
    assert len(Recognizer(tmp_path / "model.onnx").threshold.scores) == 24
