import io

import numpy as np
import pytest

from sar_runtime import Recognizer, SarError
from sar_runtime.model.class_sets import ClassSets
from sar_runtime.model.threshold import Threshold

SURE, IN_DOUBT = ClassSets(0, 0.95, 199, ()), ClassSets(0, 0.95, 199, (3.0,))
BLANK = np.zeros((16, 16))


@pytest.fixture(scope="module")
def recognizer(make_model):
    with Recognizer(make_model(class_sets=SURE), "cpu", 1, batch=2) as opened:
        yield opened


def test_copies_give_the_answer_of_one_look(recognizer, chip):
    one, fused = recognizer.predict(chip(10)), recognizer.predict_looks([chip(10)] * 5)
    for name in ("decision", "best_class", "candidates", "score", "p_value", "threshold"):
        assert getattr(fused, name) == getattr(one, name)
    assert (fused.looks, fused.left_out) == (5, [])


def test_scores_and_evidence_are_means(recognizer, chip):
    fused = recognizer.predict_looks(np.stack([chip(4), chip(20)]))
    assert (fused.decision, fused.score, fused.feature_norm) == ("known", 12, 13)
    assert (fused.confidence, fused.uncertainty) == pytest.approx((14 / 26, 2 / 26))


def test_without_evidence_the_probabilities_are_averaged(make_model, chip):
    with Recognizer(make_model(evidential=False)) as recognizer:
        fused = recognizer.predict_looks([chip(50), chip(50), chip(50, lower=True)])
    sure = 1 / (1 + np.exp(-2))
    assert (fused.best_class, fused.uncertainty) == ("upper", None)
    assert fused.confidence == pytest.approx((2 * sure + 1 - sure) / 3)


@pytest.mark.parametrize("likeness", [1, 0.99, 0.5, 0])
def test_the_promise_holds_however_alike_the_looks_are(make_model, likeness):
    rng = np.random.default_rng(0)

    def looks(targets, each):
        """Scores with a long low tail, as real ones have."""
        shared, own = rng.normal(size=(targets, 1)), rng.normal(size=(targets, each))
        return 100 - 10 * np.exp((likeness**0.5 * shared + (1 - likeness) ** 0.5 * own) / 2)

    threshold = Threshold.calibrate(looks(4000, 1).ravel())
    halves = np.repeat([1.0, -1.0], 128).reshape(16, 16)
    with Recognizer(make_model(threshold=threshold, class_sets=SURE), "cpu", 1) as recognizer:
        fused = [recognizer.predict_looks(x[:, None, None] + halves) for x in looks(1500, 3)]
    kept = np.mean([each.decision == "known" for each in fused])
    assert kept > (0.935 if likeness > 0.9 else 0.96)


def test_looks_that_rule_each_other_out_are_rejected_unless_outvoted(recognizer, chip):
    upper, lower = chip(200), chip(200, lower=True)
    split = recognizer.predict_looks([upper, lower])
    assert split.decision == "unknown"
    assert split.score < min(recognizer.threshold.scores)
    outvoted = recognizer.predict_looks([lower, upper, lower])
    assert (outvoted.decision, outvoted.candidates) == ("known", ["lower", "upper"])
    assert outvoted.score == pytest.approx((200 + 1 + 200) / 3)


@pytest.mark.parametrize("sets", [IN_DOUBT, None])
def test_a_model_whose_known_chips_may_disagree_as_much_does_not_reject(make_model, chip, sets):
    with Recognizer(make_model(class_sets=sets)) as recognizer:
        assert recognizer.predict_looks([chip(200), chip(200, lower=True)]).score == 200


def test_invalid_looks_are_left_out_and_named(recognizer, chip):
    fused = recognizer.predict_looks([chip(20), BLANK, "missing.png", chip(40)])
    assert (fused.decision, fused.score, fused.looks, fused.error) == ("known", 30, 2, None)
    assert [cause.partition(":")[0] for cause in fused.left_out] == ["look 1", "look 2"]
    none = recognizer.predict_looks([BLANK])
    assert (none.decision, none.looks, none.candidates) == ("invalid", 0, None)
    assert recognizer.predict(BLANK).error in none.error


@pytest.mark.parametrize("wrong", [[], BLANK, "chip.png"])
def test_no_looks_or_one_bare_chip_is_an_error(recognizer, wrong):
    with pytest.raises(SarError):
        recognizer.predict_looks(wrong)


@pytest.fixture
def passes(png, chip, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, score in {"a/t1_x": 4, "a/t2_x": 6, "b[2]/t1_y": 40, "b[2]/odd": 80}.items():
        png(tmp_path / f"in/{name}.png", score)
    np.save("in/a/t2_more.npy", [[chip(8)], [chip(10)]])


@pytest.mark.usefixtures("passes")
@pytest.mark.parametrize(
    ("rule", "expected"),
    [
        ("folder", {"in/a": 7, "in/b[2]": 60}),
        (r"^t\d", {"t1": 22, "t2": 8, "in/b[2]/odd.png": 80}),
        (r"(\w)[^/]*/(t\d)", {"a/t1": 4, "a/t2": 8, "in/b[2]/odd.png": 80, "b/t1": 40}),
    ],
)
def test_files_are_grouped(run, tiny, rule, expected):
    for inputs, stdin in (("in", None), ("-", "in/a\nin/b[2]\n")):
        done = run("infer", tiny, inputs, "--looks", rule, "--format=jsonl", stdin=stdin)
        assert {row["path"]: row["score"] for row in done.rows()} == expected
        assert sum(row["looks"] for row in done.rows()) == 6
        assert f"{len(expected)} targets: " in done.err
        assert ("finds nothing in 1 of" in done.err) == (rule != "folder")


@pytest.mark.usefixtures("passes")
def test_a_stack_is_one_target_in_a_file_and_in_a_stream(run, tiny):
    (row,) = run("infer", tiny, "in/a/t2_more.npy", "--looks=file", "--format=jsonl").rows()
    assert (row["path"], row["score"], row["looks"]) == ("in/a/t2_more.npy", 9, 2)
    stream = io.BytesIO()
    for gain in (1, 2):
        np.save(stream, gain * np.load("in/a/t2_more.npy"))
    done = run(
        "infer", tiny, "--stdin=npy", "--looks=file", "--format=jsonl", stdin=stream.getvalue()
    )
    assert [(row["sequence"], row["score"]) for row in done.rows()] == [(0, 9), (1, 18)]


@pytest.mark.usefixtures("passes")
@pytest.mark.parametrize("form", ["table", "csv", "jsonl"])
def test_an_invalid_look_is_told_and_sets_the_exit_code(run, tiny, form):
    done = run("infer", tiny, "in/a", "in/a/gone.png", "--looks=folder", "--format", form, code=1)
    assert "left out of in/a: in/a/gone.png: it cannot be opened" in done.err
    assert done.err.endswith("1 target: 0 known, 1 unknown, 0 invalid\n")
    assert "looks" in done.out.splitlines()[0]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([".", "--looks=("], "regular expression"),
        (["--watch=.", "--looks=folder"], "last look"),
        (["--stdin=npy", "--looks=folder"], "--looks file"),
    ],
)
def test_a_grouping_that_cannot_work_is_refused(run, tiny, arguments, message):
    assert message in run("infer", tiny, *arguments, code=2).err
