import json
import subprocess
import sys
import tracemalloc

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from sar_calib.evaluation import evaluate
from sar_calib.sets.folders import unknown_sets
from sar_calib.sets.scoring import _run, open_recognizer
from sar_runtime.chips import find_files
from sar_runtime.model.file import ModelFile
from sar_runtime.recognizer import Recognizer


def counts(rates):
    return {name: (rate["count"], rate["total"]) for name, rate in rates.items()}


def test_rates_at_the_files_threshold(calib, sets):
    result = json.loads(calib("evaluate", *sets, "--json").stdout)
    assert counts(result["known"]) == {"accuracy": (4, 6), "kept": (5, 6), "wrong_accepted": (1, 6)}
    b = {"accuracy": (1, 2), "kept": (1, 2), "wrong_accepted": (0, 2)}
    assert counts(result["classes"]["b"]) == b
    assert result["confusion"] == {"a": {"a": 3, "b": 1}, "b": {"a": 1, "b": 1}}
    near = result["unknown"]["near"]
    assert (near["accepted"]["value"], near["accepted_as"]) == (0.5, {"a": 0, "b": 2})
    assert counts(near["by_folder"]) == {"m1": (2, 2), "m2": (0, 2)}
    assert result["ece"] == pytest.approx(0.9 - 4 / 6)
    assert result["warnings"] == result["invalid"] == []


def test_every_score_against_every_set_beside_the_baseline(calib, sets):
    result = json.loads(calib("evaluate", *sets, "--json").stdout)
    main = result["scores"]["main"]
    assert main["sets"]["near"]["auroc"]["value"] == pytest.approx(16.5 / 24)
    assert main["mean"]["auroc"]["value"] == pytest.approx((16.5 / 24 + 1) / 2)
    assert main["mean"]["fpr95"]["value"] == 0.25
    assert result["scores"]["other"]["mean"]["auroc"]["value"] == 0
    assert result["brightness"]["sets"]["far"]["auroc"]["value"] == 1
    lines = calib("evaluate", *sets).stdout.splitlines()
    mean = lines[lines.index("Mean of 2 unknown sets") :]
    assert mean[2].split()[:3] == ["main", "(decides)", "0.8438"]
    assert mean[4].startswith("brightness only")


def test_the_baseline_finds_darker_and_brighter_sets(make_model, put):
    known = put("known/a", range(100, 120)).parent
    folders = [put(f"level{level}", [110] * 5, level=level) for level in (10, 200)]
    assert evaluate(make_model(), known, folders).brightness.mean.auroc.value == 1


def test_known_chips_alone_give_accuracy(calib, sets):
    output = calib("evaluate", *sets[:3]).stdout
    assert "66.7%" in output
    assert "AUROC" not in output


def test_invalid_chips_change_no_figure(calib, sets, put, tmp_path):
    before = json.loads(calib("evaluate", *sets, "--json").stdout)
    (tmp_path / "known/a/cut.png").write_bytes(b"\x89PNG")
    (tmp_path / "near/cut.png").write_bytes(b"\x89PNG")
    put("far", [1], norm=0)
    done = calib("evaluate", *sets, "--json", code=1)
    after = json.loads(done.stdout)
    assert len(after["invalid"]) == 3
    assert after | {"invalid": []} == before
    assert "no finite answer" in done.stderr


def test_a_class_that_the_model_lacks_is_refused_unless_named_unknown(calib, sets, put):
    put("known/c", [50, 60])
    assert "the model lacks: c." in calib("evaluate", *sets, code=2).stderr
    result = json.loads(calib("evaluate", *sets, "--unknown", "known/c", "--json").stdout)
    assert result["known"]["kept"]["total"] == 6
    assert result["unknown"]["c"]["accepted"]["total"] == 2


def test_classes_are_matched_by_name(make_model, put):
    result = evaluate(make_model(), put("known/b", [150, 151], best=1).parent)
    assert result.known.accuracy.value == 1
    assert "no known chips of a" in result.warnings[0]


def test_sets_with_one_name_stay_apart_and_one_folder_counts_once(make_model, put):
    folders = [put("x/test", [1]), put("y/test", [200, 201]), put("mean", [1])]
    result = evaluate(
        make_model(), put("known/a", [150]).parent, [*folders, folders[0] / "../test"]
    )
    accepted = {name: rates.accepted.count for name, rates in result.unknown.items()}
    assert accepted == {"x/test": 0, "y/test": 2, "mean": 0}


def test_known_chips_among_the_unknown_draw_a_warning(calib, sets, put):
    put("mixed/b", [1])
    done = calib("evaluate", *sets, "--unknown", "known/a", "--unknown", "mixed")
    assert "4 chips of the unknown set a are also known" in done.stderr
    assert "mixed names known classes: b" in done.stderr


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--known", "far"], "no class folders"),
        (["--known", "nowhere"], "nowhere"),
        (["--known", "known", "--unknown", "nowhere"], "nowhere does not exist"),
        (["--known", "known", "--unknown", "empty"], "empty holds no chips"),
        (["--known", "known", "--unknown", "bad"], "bad holds no valid chip"),
    ],
)
def test_unusable_folders_get_one_line(calib, sets, put, arguments, cause):
    put("empty", [])
    put("bad", [1], norm=0)
    done = calib("evaluate", sets[0], *arguments, code=2)
    assert cause in done.stderr
    assert (done.stdout, done.stderr.count("\n")) == ("", 1)


def test_memory_does_not_grow_with_the_pixels(model, demo, monkeypatch):
    monkeypatch.setattr("sar_runtime.recognizer._AHEAD", 64)  # the usual would hold half the demo
    file = ModelFile.open(model)
    sets = unknown_sets([demo / "chips"])
    del sets[0].files["scenes"]
    with open_recognizer(file, None, {}) as recognizer:
        _run(recognizer, sets[0], ["summary"], {})  # imports, and opens the back ends
        tracemalloc.start()
        answers = _run(recognizer, sets[0], ["summary"], {})
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert peak < len(answers.chips) * file.description.chip.size**2 * 4 / 2


def test_a_stack_counts_each_of_its_chips(make_model, put, tmp_path):
    stack = np.random.default_rng(0).uniform(1, 1.9, (5, 8, 8)).astype(np.float32)
    stack[:, 0, 3] = 10, 20, 30, 140, 150
    np.save(tmp_path / "stack.npy", stack)
    model = make_model(batch=2)
    result = evaluate(model, put("known/a", [150]).parent, [tmp_path / "stack.npy"])
    assert result.unknown["stack.npy"].accepted.value == 0.4


def test_a_trained_model_is_measured_as_the_runtime_decides(model, demo):
    folders = demo / "chips/test", demo / "chips/unknown"
    result = evaluate(model, folders[0], folders[1:])
    recognizer = Recognizer(model)
    known, unknown = (list(recognizer.predict_files(find_files(f))) for f in folders)
    assert result.known.kept.count == sum(r.decision == "known" for r in known)
    assert result.known.accuracy.count == sum(r.best_class in r.path for r in known)
    assert result.unknown["unknown"].accepted.count == sum(r.decision == "known" for r in unknown)
    area = roc_auc_score([1] * len(known) + [0] * len(unknown), [r.score for r in known + unknown])
    assert result.scores[result.score].mean.auroc.value == pytest.approx(area, abs=1e-3)
    assert set(result.scores) >= set(recognizer.description.scores)


@pytest.mark.parametrize(
    ("more", "code", "text"), [([], 0, "AUROC"), (["--report", "r.html"], 2, "'calib' extra")]
)
def test_a_plain_install_evaluates_and_names_the_extra_for_a_report(
    sets, tmp_path, more, code, text
):
    absent = "torch", "onnx", "scipy", "sklearn", "matplotlib", "jinja2"
    script = (
        f"import sys; sys.modules.update(dict.fromkeys({absent})); "
        "from sar_calib.cli import main; main()"
    )
    command = [sys.executable, "-c", script, "evaluate", *sets, *more]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == code, done.stderr
    assert text in done.stdout + done.stderr


def test_blocks_sets_auroc_beside_norm_ratio(calib, sets):
    result = json.loads(calib("blocks", *sets, "--json").stdout)
    assert (result["selected"], result["best"]) == ("first", "last")
    first, last = result["blocks"].values()
    assert (first["norm_ratio"], first["mean_auroc"]["value"]) == (1.5, 0)
    assert last["auroc"]["near"]["value"] == pytest.approx(16.5 / 24)
    row = calib("blocks", *sets).stdout.splitlines()[-1]
    assert row.split()[:5] == ["last", "1.250", "0.6875", "1.0000", "0.8438"]


def test_blocks_says_what_it_needs(calib, sets, make_model):
    assert "unknown chips" in calib("blocks", *sets[:3], code=2).stderr
    lean = make_model("lean.onnx", outputs=("summary", "score"))
    assert "--all-scores" in calib("blocks", lean, *sets[1:], code=2).stderr
