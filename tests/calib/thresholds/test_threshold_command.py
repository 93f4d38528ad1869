import shutil

import onnx
import pytest

from sar_calib.thresholds.recalibration import recalibrate
from sar_runtime.chips import find_files
from sar_runtime.model.file import ModelFile
from sar_runtime.model.threshold import Threshold
from sar_runtime.recognizer import Recognizer


def threshold(path="field.onnx"):
    return ModelFile.open(path).description.threshold


@pytest.mark.parametrize("folder", ["site", "site/a"])
def test_only_the_threshold_changes(calib, make_model, put, folder):
    put(folder, range(1, 60))
    done = calib("threshold", make_model(), "site", "-o", "field.onnx")
    old, new = ModelFile.open("model.onnx"), ModelFile.open("field.onnx")
    assert (threshold().value, threshold().scores) == (3, tuple(range(1, 60)))
    changed = {
        key for key, value in vars(old.description).items() if vars(new.description)[key] != value
    }
    assert changed == {"threshold", "calibrated_on", "lineage", *["class_sets"] * ("/" in folder)}
    assert onnx.load("field.onnx").graph == onnx.load("model.onnx").graph
    assert new.hash != old.hash
    assert "old threshold accepts 0% of distorted chips and 50% of look-alikes" in done.stdout
    assert "new one 0% of distorted chips and 100% of look-alikes" in done.stdout
    assert ("Accuracy on these chips: 100.0%" in done.stdout) == (folder != "site")


def test_a_model_without_evidence_is_calibrated_and_evaluated(calib, make_model, put):
    put("site/a", range(1, 60), uncertainty=101)
    calib("threshold", make_model(evidential=False), "site", "-o", "field.onnx")
    assert threshold().value == 3
    put("test/a", range(1, 60), uncertainty=101)
    assert "96.6%" in calib("evaluate", "field.onnx", "--known", "test", "--report", "r").stdout


def test_copies_count_once(calib, make_model, put):
    folder = put("site", range(1, 11))
    for path in list(folder.iterdir()):
        shutil.copy(path, folder / f"copy{path.name}")
    done = calib("threshold", make_model(), "site", "-o", "field.onnx", code=2)
    assert "at least 19 calibration chips, and there are 10" in done.stderr
    done = calib("threshold", "model.onnx", "site", "-o", "field.onnx", "--keep", 0.8)
    assert len(threshold().scores) == 10
    assert "10 chips that are copies" in done.stderr


def test_keep_moves_the_threshold_without_chips(calib, make_model):
    calib("threshold", make_model(), "-o", "field.onnx", "--keep", 0.9)
    assert threshold() == Threshold.calibrate(range(96, 195), 0.9)


def test_the_models_promise_carries_over_until_it_is_dropped(calib, make_model, put):
    model = make_model(threshold=Threshold.calibrate(range(100), 0.9, 0.99))
    put("site", range(1, 100))
    calib("threshold", model, "site", "-o", "field.onnx")
    assert threshold() == Threshold.calibrate(range(1, 100), 0.9, 0.99)
    calib("threshold", model, "site", "-o", "field.onnx", "--on-average")
    assert threshold() == Threshold.calibrate(range(1, 100), 0.9)


def test_python_keeps_the_models_promise_too(make_model, put):
    model = make_model(threshold=Threshold.calibrate(range(100), 0.9, 0.99))
    made = recalibrate(model, put("site", range(1, 100))).model.description
    assert made.threshold == Threshold.calibrate(range(1, 100), 0.9, 0.99)


def test_invalid_chips_are_left_out_and_reported(calib, make_model, put):
    (put("site", range(1, 20)) / "cut.png").write_bytes(b"\x89PNG")
    assert "cut.png" in calib("threshold", make_model(), "site", "-o", "field.onnx", code=1).stderr
    assert len(threshold().scores) == 19


@pytest.mark.parametrize(
    ("arguments", "code", "cause"),
    [
        ([], 2, "give a folder"),
        (["nowhere"], 2, "nowhere does not exist"),
        (["site", "--keep", "95"], 2, "between 0 and 1"),
        (["site", "--keep", "nan"], 2, "between 0 and 1"),
        (["site", "--confidence", "0.9"], 2, "at least 45"),
        (["site", "--confidence", "0.9", "--on-average"], 2, "not both"),
        (["foreign"], 2, "the model lacks: ship"),
        (["dead"], 1, "chips of b, so it cannot tell them from unknowns: check that these are"),
        (["split"], 2, "the parts of a split (test, train)"),
    ],
)
def test_a_refusal_leaves_the_output_as_it_was(calib, make_model, put, arguments, code, cause):
    put("site", range(1, 30))
    put("foreign/ship", range(1, 30))
    put("dead/b", range(1, 30), uncertainty=101)
    put("split/train/a", range(1, 30))
    put("split/test/a", range(1, 30))
    earlier = make_model("field.onnx")
    before = earlier.read_bytes()
    assert cause in calib("threshold", make_model(), *arguments, "-o", earlier, code=code).stderr
    assert earlier.read_bytes() == before


def test_the_runtime_keeps_the_asked_share_with_the_new_file(calib, model, demo):
    calib("threshold", model, demo / "chips/test", "-o", "field.onnx", "--keep", 0.8)
    results = list(Recognizer("field.onnx").predict_files(find_files(demo / "chips/test")))
    kept = sum(result.decision == "known" for result in results) / len(results)
    assert kept == pytest.approx(0.8, abs=0.02)
