import json
from pathlib import Path

import numpy as np
import pytest

from sar_calib.metrics import Rate, mean_rate
from sar_runtime import Recognizer
from sar_runtime.model.class_sets import ClassSets
from sar_runtime.model.file import ModelFile

SETS = ClassSets(2.0, 0.95, 99, (1.0, 2.0, 2.0, 2.0, 2.0, 2.0, 7.0))


def stored(path="new.onnx"):
    return ModelFile.open(path).description.class_sets


@pytest.fixture
def doubts(put):
    """Six chips of a: three sure, one in doubt, two sure and wrong. Two of b, both in doubt."""
    put("known/a", [150, 150, 150], other=5)
    put("known/a", [150], best=1, other=2)
    put("known/a", [150, 50], best=1, other=5)
    put("known/b", [150, 50], best=1, other=1)


@pytest.mark.usefixtures("doubts")
def test_the_figures_are_those_of_the_recognizers_answers(calib, make_model):
    model = make_model(class_sets=SETS)
    result = json.loads(calib("evaluate", model, "--known", "known", "--json").stdout)
    sizes = [len(each.candidates) for each in Recognizer(model).predict_files("known")]
    figures = result["candidates"]
    assert figures.pop("mean_size") == np.mean(sizes) == 11 / 8
    assert {name: (rate["count"], rate["total"]) for name, rate in figures.items()} == {
        "coverage": (6, 8),
        "missing_accepted": (1, 8),
        "single": (4, 6),
    }
    assert result["candidates_by_class"]["b"]["mean_size"] == 2
    assert (result["coverage"], result["balanced_accuracy"]["value"]) == (0.95, 0.75)
    assert (result["commonest_class"], result["commonest_accuracy"]["count"]) == ("a", 6)
    text = calib("evaluate", model, "--known", "known").stdout
    for part in ("set to cover 95%", "true class missing", "Balanced accuracy is 75.0%", "1.38"):
        assert part in text


@pytest.mark.usefixtures("doubts")
def test_models_are_set_side_by_side(calib, make_model, put, tmp_path, read_page):
    (tmp_path / "<b>").mkdir()
    models = make_model(class_sets=SETS), make_model("<b>/model.onnx")
    sets = "--known", "known", "--unknown", put("far", [5, 200])
    both = json.loads(calib("evaluate", *models, *sets, "--json").stdout)
    alone = [json.loads(calib("evaluate", model, *sets, "--json").stdout) for model in models]
    assert both == [{"file": str(m)} | each for m, each in zip(models, alone, strict=True)]
    done = calib("evaluate", "model.onnx", "<b>/model.onnx", *sets, "--report", "page.html")
    (line,) = (line for line in done.stdout.splitlines() if "mean candidates" in line)
    assert line.split()[-2:] == ["1.38", "1.00"]
    assert "same chips" not in done.stderr
    page = read_page(Path("page.html").read_text("utf-8"))
    assert page.text.count("Confusion matrix") == page.text.count("<b>/model.onnx") == 2
    assert str(tmp_path) not in page.text


@pytest.mark.usefixtures("doubts")
def test_the_model_that_stops_a_comparison_is_named(calib, make_model):
    models = make_model().name, make_model("other.onnx", ("a", "c")).name
    assert "stopped at other.onnx" in calib("evaluate", *models, "--known=known", code=2).stderr


def test_class_folders_set_the_candidates_again_and_a_flat_one_does_not(calib, make_model, put):
    put("site/a", range(100, 136))
    for gap in (3, 4, 9):
        put("site/b", [150], other=gap)
    model = make_model(class_sets=SETS)
    assert "Now the candidates" in calib("threshold", model, "site", "-o", "new.onnx").stdout
    assert stored() == ClassSets(9, 0.95, 39, (3, 4, 9))
    assert "As before" in calib("threshold", model, "site/a", "-o", "new.onnx").stdout
    assert stored() == SETS


def test_the_coverage_moves_without_chips(calib, make_model):
    model = make_model(class_sets=SETS)
    calib("threshold", model, "--coverage=0.99", "-o", "new.onnx")
    new = ModelFile.open("new.onnx").description
    assert (new.class_sets.margin, new.class_sets.coverage) == (7, 0.99)
    # Or else a plain export would take it for its own, and replace it.
    assert new.lineage != new.threshold.fingerprint
    for file, share, message in (
        (model, 0.999, "at least 999"),
        (model, 95, "--coverage must lie between"),
        (make_model("old.onnx"), 0.9, "class folders"),
    ):
        assert (
            message in calib("threshold", file, "--coverage", share, "-o", "no.onnx", code=2).stderr
        )


def test_the_interval_of_balanced_accuracy_covers():
    rng = np.random.default_rng(0)
    truth, chips = (0.9, 0.5, 0.3), (60, 10, 8)
    draws = [
        mean_rate([Rate.of(rng.random(n) < p) for p, n in zip(truth, chips, strict=True)])
        for _ in range(1000)
    ]
    assert 0.93 < np.mean([each.low <= np.mean(truth) <= each.high for each in draws]) < 0.98
