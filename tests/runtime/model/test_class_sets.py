import csv
import dataclasses
import io
import json

import numpy as np
import pytest

from sar_runtime import ModelError, Recognizer, Result, SarError, Target
from sar_runtime.model.class_sets import ClassSets
from sar_runtime.scenes.formats import TARGET_WRITERS
from sar_runtime.streams.writers import WRITERS

CLASSES = "a", "b", "c", "d"


def simulate(rng, count, lead):
    """Logits, mostly below the evidence's ReLU, in which the true class leads by this much."""
    labels = rng.integers(4, size=count)
    return rng.normal(-2, 1, (count, 4)) + lead * np.eye(4)[labels], labels


def answers(sets, logits):
    return [sets.among(CLASSES, row.tolist(), int(row.argmax())) for row in logits]


@pytest.mark.parametrize("chips", [50, 150])
def test_few_chips_of_hard_classes_keep_the_promise(chips):
    rng = np.random.default_rng(0)
    covered, sizes = [], []
    for _ in range(100):
        sets = ClassSets.calibrate(*simulate(rng, chips, 0.9))
        logits, labels = simulate(rng, 1000, 0.9)
        listed = answers(sets, logits)
        covered.append(np.mean([CLASSES[k] in x for k, x in zip(labels, listed, strict=True)]))
        sizes.append(np.mean([len(x) for x in listed]))
    assert 0.96 < np.mean(covered) < 0.99
    assert np.mean(np.less(covered, 0.95)) < 0.15
    assert 2 < np.mean(sizes) < 3.7
    assert "95% of known chips with confidence 0.9" in sets.text


def test_easy_classes_give_one_candidate():
    rng = np.random.default_rng(0)
    sets = ClassSets.calibrate(*simulate(rng, 270, 4.5))
    assert {len(x) for x in answers(sets, simulate(rng, 1000, 4.5)[0])} == {1}
    assert "best class alone" in sets.text


def test_the_best_class_leads_also_in_a_tie_and_the_rest_fall():
    sets = ClassSets(2.0, 0.95, 50, (2.0,))
    assert sets.among(CLASSES, [-2, -2.1, -1, 0], 3) == ["d", "c", "a"]
    assert sets.among(CLASSES, [1, 1, -5, -5], 1) == ["b", "a"]
    assert sets.among(CLASSES, [9, 1, 1, 1], 0) == ["a"]


def test_classes_that_always_tie_are_all_candidates():
    sets = ClassSets.calibrate(np.zeros((40, 4)), np.arange(40) % 4)
    assert sets.among(CLASSES, [0.0] * 4, 0) == list(CLASSES)


def test_few_chips_promise_only_what_they_can():
    sets = ClassSets.calibrate(*simulate(np.random.default_rng(0), 9, 0))
    assert (sets.coverage, sets.margin) == (0.9, sets.widest)
    assert "of 90% of known chips on average" in sets.text
    with pytest.raises(SarError, match="at least 19 calibration chips, and there are 9"):
        sets.moved(0.95)


def test_a_negative_margin_is_a_damaged_model(description):
    with pytest.raises(ModelError, match="margin"):
        dataclasses.replace(description, class_sets=ClassSets(-1, 0.95, 50, ()))


@pytest.mark.parametrize(("margin", "expected"), [(1.9, ["lower"]), (2, ["lower", "upper"])])
def test_every_way_to_predict_gives_them(make_model, chip, margin, expected):
    with Recognizer(make_model(class_sets=ClassSets(margin, 0.95, 50, (margin,)))) as recognizer:
        pixels = chip(50, lower=True)
        good, bad = recognizer.predict_batch([pixels, np.zeros((16, 16))])
        assert recognizer.predict(pixels).candidates == good.candidates == expected
        assert recognizer.predict_looks([pixels]).candidates == expected
    assert bad.candidates is None
    assert json.loads(json.dumps(good.to_dict())) == good.to_dict()


@pytest.mark.parametrize(("formats", "kind"), [(WRITERS, Result), (TARGET_WRITERS, Target)])
def test_every_format_shows_them_as_text(formats, kind):
    names = ["=a", "b|c", "\x1b\udcff"]
    result = kind("known", "m", "=a", 0.5, path="chip.png", candidates=names)
    table, jsonl, comma = (formats[name](names, False) for name in ("table", "jsonl", "csv"))
    line = table.line(result)
    assert line.split()[:2] == ["known", "=a?"]
    assert line[table.header.index("path") :] == "chip.png  (=a, b|c or \\x1b\\udcff)\n"
    assert json.loads(jsonl.line(result))["candidates"] == ["=a", "b|c", "\x1b\\udcff"]
    header, row = csv.reader(io.StringIO(comma.header + comma.line(result)))
    assert (header[-1], row[-1]) == ("candidates", "'=a|b\\x7cc|\\x1b\\udcff")
