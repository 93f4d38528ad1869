"""A change of threshold says what it lets through, and is refused if that is too much."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import pytest
from PIL import Image

from sar_calib.evaluation import evaluate
from sar_calib.stamp import stamp
from sar_runtime import SarError
from sar_runtime.model.file import ModelFile
from sar_runtime.model.threshold import Threshold
from sar_runtime.model.unknowns import UnknownScores

UNKNOWNS = UnknownScores.of(range(50), range(50, 150), 100)
"""A tenth of the distorted chips score 45 or more."""


@pytest.fixture(params=["recorded", "not recorded", "not recorded, and ruined already"])
def trained(request, model, tmp_path):
    """The demo's model, also as format 1 has it."""
    file = ModelFile.open(model)
    threshold = file.description.threshold
    if "ruined" in request.param:
        threshold = Threshold.calibrate([*range(-20, -10), *threshold.scores])
    if "not recorded" in request.param:
        file = stamp(file.content, replace(file.description, unknowns=None, threshold=threshold))
    (tmp_path / "trained.onnx").write_bytes(file.content)
    return tmp_path / "trained.onnx"


def test_clutter_among_known_chips_is_refused_and_named(calib, trained, demo):
    Path("site").mkdir()
    for file in (*demo.glob("chips/test/*/*"), *sorted(demo.glob("chips/*/sim_clutter/*"))[:22]):
        shutil.copy(file, "site")
    said = calib("threshold", trained, "site", "-o", "field.onnx", code=1).stderr
    assert "would ruin rejection" in said
    assert "lowest first: site/sim_clutter" in said
    assert "train longer" not in said
    assert not Path("field.onnx").exists()


def test_chips_that_lie_another_way_are_refused_with_the_cause(calib, trained, demo):
    Path("site").mkdir()
    for file in demo.glob("chips/test/*/*"):
        Image.open(file).resize((160, 160), Image.Resampling.NEAREST).save(f"site/{file.name}")
    said = calib("threshold", trained, "site", "-o", "field.onnx", code=1).stderr
    assert "check their pixel spacing" in said


def test_an_honest_site_passes_and_the_new_file_is_guarded(calib, trained, demo):
    done = calib("threshold", trained, demo / "chips/test", "-o", "field.onnx")
    assert "% of look-alikes" in done.stdout
    assert ModelFile.open("field.onnx").description.unknowns.ruined_by(-100)


def test_the_limit_holds_however_many_steps_are_taken(calib, make_model, put):
    make_model(unknowns=UNKNOWNS)
    done = calib("threshold", "model.onnx", put("near", range(45, 64)), "-o", "near.onnx")
    assert "new one 10% of distorted" in done.stdout
    done = calib("threshold", "near.onnx", put("far", range(44, 63)), "-o", "far.onnx", code=1)
    assert "accepts 12% of distorted chips and 100% of look-alikes" in done.stderr


def test_strays_too_few_to_ruin_it_are_still_named(calib, make_model, put):
    put("site", [3, *range(100, 160)])
    done = calib("threshold", make_model(unknowns=UNKNOWNS), "site", "-o", "field.onnx")
    assert "warning: 1 of the 61 chips score as unknowns do" in done.stderr
    assert "0000.png" in done.stderr


def test_a_kept_rate_is_held_to_the_same_limit(calib, make_model):
    make_model(unknowns=UNKNOWNS, threshold=Threshold.calibrate([20, 60, *range(98, 195)]))
    assert "90%" in calib("threshold", "model.onnx", "-o", "a.onnx", "--keep", 0.98).stdout
    done = calib("threshold", "model.onnx", "-o", "b.onnx", "--keep", 0.99, code=2)
    assert "keeping 99% of known chips would ruin rejection" in done.stderr


@pytest.mark.parametrize(("first", "limit"), [(100, 0.1), (90, 0.3), (20, 0.9)])
def test_a_model_that_never_rejected_much_has_a_wider_limit(first, limit):
    assert UnknownScores.of(range(100), [0], first).limit == pytest.approx(limit)


def test_training_chips_never_set_a_threshold(calib, model, demo):
    done = calib("threshold", model, demo / "chips/train", "-o", "field.onnx")
    assert "500 that trained the model" in done.stderr
    old, new = (ModelFile.open(path).description.threshold for path in (model, "field.onnx"))
    assert new.scores == pytest.approx(old.scores, abs=0.01)


def test_evaluation_leaves_out_the_chips_that_the_model_has_met(calib, model, demo):
    for part in ("train", "test"):  # under other names, in another format
        for file in demo.glob(f"chips/{part}/*/*"):
            Path("mixed", file.parent.name).mkdir(parents=True, exist_ok=True)
            Image.open(file).save(Path("mixed", file.parent.name, f"{part}{file.stem}.bmp"))
    result = json.loads(calib("evaluate", model, "--known", "mixed", "--json").stdout)
    assert result["known"]["kept"]["total"] == 200
    assert "500 that trained the model" in result["warnings"][-1]
    assert "100 that set its threshold" in result["warnings"][-1]


def test_the_chips_of_a_field_threshold_cannot_test_it(calib, model, demo):
    calib("threshold", model, demo / "chips/test", "-o", "field.onnx")
    with pytest.raises(SarError, match="only 200 that set its threshold"):
        evaluate("field.onnx", demo / "chips")
