"""Matching and figures, on answers that the tests set."""

import pytest
from scipy.stats import poisson

from sar_calib.evaluation.scenes.figures import summarise
from sar_calib.evaluation.scenes.matching import match
from sar_calib.evaluation.scenes.scanning import MatchedScene
from sar_calib.evaluation.scenes.truth import Truth, assign
from sar_calib.metrics import Density
from sar_runtime import SarError, Target


def true(column, label="", row=0):
    return Truth(row, column, label, "truth.csv, line 2")


def answer(column, objectness, named=None, row=0):
    decision = "known" if named else "unknown"
    return Target(decision, "hash", named or "a", row=row, column=column, objectness=objectness)


def columns(pairs):
    return {(p.truth and p.truth.column, p.answer and p.answer.column) for p in pairs}


def test_a_target_is_found_once_by_the_strongest_object():
    pairs = match([true(100)], [answer(101, 0.6), answer(120, 0.9)], 32)
    assert columns(pairs) == {(100, 120), (None, 101)}


def test_an_object_takes_only_the_nearest_free_target():
    targets = [true(100), true(130)]
    assert columns(match(targets, [answer(120, 0.9)], 32)) == {(130, 120), (100, None)}
    both = match(targets, [answer(120, 0.9), answer(125, 0.8)], 32)
    assert columns(both) == {(130, 120), (100, 125)}


@pytest.mark.parametrize(("radius", "pairs"), [(50, 1), (49.9, 2)])
def test_the_radius_is_a_straight_line(radius, pairs):
    assert len(match([true(0)], [answer(30, 0.9, row=40)], radius)) == pairs


@pytest.fixture
def scenes():
    labels = "a", "a", "a", "b", "b", "z", "z", "z", ""
    targets = [true(100 * index, label) for index, label in enumerate(labels)]
    answers = [
        answer(0, 0.9, "a"),
        answer(100, 0.9, "b"),
        answer(200, 0.9),
        answer(300, 0.5, "b"),
        answer(400, 0.3, "b"),
        answer(500, 0.9, "a"),
        answer(600, 0.9),
        answer(800, 0.9, "a"),
    ]
    false = [answer(0, 0.95, "a"), answer(100, 0.6), answer(200, 0.2, "a")]
    return [
        MatchedScene("full", "full", 3_000_000, 0.3, match(targets, answers, 32)),
        MatchedScene("empty", "empty", 1_000_000, 0.2, match([], false, 32)),
    ]


def test_each_kind_of_answer_is_counted_at_the_threshold(scenes):
    def counts(rates):
        return [rates.found.total, *(rate.count for rate in vars(rates).values())]

    result = summarise(scenes, ("a", "b", "c"), 0.5, 0.05)
    assert (result.found.count, result.found.total) == (7, 9)
    assert counts(result.known) == [5, 4, 2, 1, 1]
    assert counts(result.unknown) == [3, 2, 0, 1, 1]
    assert {name: counts(each) for name, each in result.classes.items()} == {
        "a": [3, 3, 1, 1, 1],
        "b": [2, 1, 1, 0, 0],
        "z": [3, 2, 0, 1, 1],
    }
    assert (result.unit, result.false_objects.value, result.false_known.value) == ("km2", 4, 2)
    assert [list(vars(each).values()) for each in result.by_scene.values()] == [
        [0.3, 9, 7, 0],
        [0.2, 0, 0, 2],
    ]


def test_each_point_of_the_curve_is_the_result_at_its_threshold(scenes):
    curve = summarise(scenes, "ab", 0.55, 0.05).curve
    assert [point.objectness for point in curve] == [0.95, 0.9, 0.6, 0.55, 0.5, 0.3, 0.2, 0.05]
    for point in curve:
        there = summarise(scenes, "ab", point.objectness, 0.05)
        assert (point.found, point.false_objects) == (there.found.value, there.false_objects.value)


def test_the_curve_stays_short():
    false = [answer(0, index / 5000) for index in range(500, 5000)]
    scene = MatchedScene("x", "x", 10**6, None, match([true(500)], false, 32))
    curve = summarise([scene], "a", 0.5, 0.1).curve
    assert len(curve) < 210
    assert (curve[0].false_objects, curve[-1].false_objects) == (1, 4500)


def test_one_scene_without_a_spacing_puts_all_in_pixels(scenes):
    result = summarise([*scenes, MatchedScene("x", "x", 10**6, None, [])], "ab", 0.5, 0.05)
    assert (result.unit, result.area, result.false_objects.value) == ("Mpixel", 5, 0.4)


def test_empty_scenes_have_only_false_objects(scenes):
    result = summarise(scenes[1:], "ab", 0.5, 0.05)
    assert (result.found, result.known, result.unknown, result.curve) == (None, None, None, [])
    assert result.false_objects.count == 2


@pytest.mark.parametrize("mean", [2, 10, 100])
def test_a_densitys_interval_holds_the_truth_about_95_times_in_100(mean):
    densities = [Density.of(count, 4) for count in range(300)]
    held = sum(poisson.pmf(d.count, mean) for d in densities if d.low <= mean / 4 <= d.high)
    assert held == pytest.approx(0.95, abs=0.02)


def test_a_name_must_mean_one_scene():
    files = ["in/day1/a.tif", "in/day2/a.tif", "in/ab.tif"]
    assigned, missing = assign({"day2\\a": [true(1)], "ab.tif": [true(2)], "b": [true(3)]}, files)
    assert (list(assigned.values()), missing) == ([[], [true(1)], [true(2)]], ["b"])
    with pytest.raises(SarError, match=r"line 2: a could be in/day1/a\.tif or in/day2/a\.tif"):
        assign({"a": [true(1)]}, files)
