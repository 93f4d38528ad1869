import warnings
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

from sar_runtime import BackendError, InvalidChipError, ModelError, Recognizer, Result, SarError
from sar_runtime.description import ChipSpec
from sar_runtime.model.threshold import Threshold

BAD = {
    "constant": np.full((16, 16), 7, np.uint8),
    "NaN": np.where(np.eye(16), np.nan, 1.0),
    "infinite": np.where(np.eye(16), np.inf, 1.0),
    "empty": np.zeros((0, 0)),
    "no bands": np.ones((16, 16, 0)),
    "tiny": np.eye(3),
    "row": np.arange(16.0),
    "words": np.full((16, 16), "a"),
    "nothing": None,
}


@pytest.fixture
def recognizer(tiny):
    with Recognizer(tiny, "cpu", 1, batch=8) as opened:
        yield opened


def test_a_result_holds_the_graphs_numbers(recognizer, chip):
    assert recognizer.predict(chip(50, lower=True)) == Result(
        "known",
        recognizer.model.hash,
        best_class="lower",
        confidence=pytest.approx(0.51),
        uncertainty=pytest.approx(0.01),
        feature_norm=51,
        score=50,
        p_value=51 / 200,
        threshold=10,
        candidates=["lower"],
    )


def test_a_score_at_the_threshold_is_known_and_an_unknown_keeps_its_class(recognizer, chip):
    at, below = recognizer.predict(chip(10)), recognizer.predict(chip(9))
    assert (at.decision, below.decision, below.best_class) == ("known", "unknown", "upper")
    assert below.p_value <= 0.05 < at.p_value


def test_keep_moves_the_threshold(tiny, chip):
    with Recognizer(tiny, keep=0.8) as strict:
        assert strict.threshold.value == 40
        assert [strict.predict(chip(s)).decision for s in (39, 40)] == ["unknown", "known"]
        assert strict.description.threshold.value == 10


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"keep": 0.999}, "at least 999"),
        ({"keep": 95}, "between 0 and 1"),
        ({"keep": float("nan")}, "between 0 and 1"),
        ({"batch": 0}, "batch must be"),
        ({"scale": "decibel"}, "the scale is one of"),
        ({"backend": "cdua"}, "no back end"),
    ],
)
def test_bad_settings_name_their_cause(tiny, settings, cause):
    with pytest.raises(SarError, match=cause):
        Recognizer(tiny, **settings)


def test_keep_cannot_sink_into_a_tie_that_accepts_everything(make_model):
    model = make_model(threshold=Threshold.calibrate([0, 0, 0, *range(1, 197)]))
    with pytest.raises(SarError, match="accept everything"):
        Recognizer(model, keep=0.99)


def test_a_missing_model_is_a_model_error(tmp_path):
    with pytest.raises(ModelError, match="No such file"):
        Recognizer(tmp_path / "none.onnx")


def test_a_model_without_evidence_has_no_uncertainty(make_model, chip):
    with Recognizer(make_model(evidential=False)) as plain:
        result = plain.predict(chip(50))
    assert (result.score, result.uncertainty) == (50, None)


@pytest.mark.parametrize("bad", BAD)
def test_a_bad_chip_is_invalid_and_leaves_its_neighbours_alone(recognizer, chip, bad):
    alone = recognizer.predict(BAD[bad])
    assert alone.error
    assert alone == Result("invalid", recognizer.model.hash, error=alone.error)
    before, after = map(recognizer.predict, (chip(5), chip(60)))
    assert recognizer.predict_batch([chip(5), BAD[bad], chip(60)]) == [before, alone, after]
    with pytest.raises(InvalidChipError):
        recognizer.run([BAD[bad]], ["score"])


@pytest.fixture(scope="module")
def models(make_model):
    specs = ChipSpec(16), ChipSpec(16, "resize"), ChipSpec(16, "resize", eight_bit=True)
    return [make_model(chip=spec) for spec in specs]


@settings(deadline=None, max_examples=300)
@given(
    pixels=arrays.arrays(
        arrays.scalar_dtypes() | st.sampled_from(["u1", "f4", "g", "G", "U2", "f4,f4"]),
        st.lists(st.sampled_from([0, 1, 2, 3, 4, 5, 16]), max_size=4).map(tuple)
        | st.integers(0, 5).flatmap(lambda n: st.sampled_from([(16, 16, n), (n, 16, 16)])),
    ),
    form=st.sampled_from([np.asarray, np.ma.masked_array, np.transpose, np.ndarray.tolist]),
    model=st.integers(0, 2),
    options=st.fixed_dictionaries(
        {},
        optional={
            "scale": st.sampled_from(["power", "db"]),
            "band": st.integers(1, 3),
            "iq": st.booleans(),
            "max_side": st.just(8),
        },
    ),
)
@example(np.ones((16, 16, 0)), np.asarray, 0, {"iq": True})
@example(np.ones((0, 16, 16)), np.ma.masked_array, 1, {})
def test_any_array_gets_a_result_and_an_odd_shape_is_invalid(models, pixels, form, model, options):
    with Recognizer(models[model], "cpu", 1, **options) as recognizer, warnings.catch_warnings():
        warnings.simplefilter("error")
        result = recognizer.predict(form(pixels))
        assert recognizer.predict_batch([form(pixels)]) == [result]
    if not pixels.size or pixels.ndim not in (2, 3):
        assert result.decision == "invalid"
    assert (result.decision == "invalid") == bool(result.error)


@pytest.mark.parametrize("value", [float("nan"), float("inf")])
def test_an_answer_that_is_not_finite_is_never_known(recognizer, value):
    assert recognizer.decide([0, 0.5, 1, value, 0.1]).decision == "invalid"


def test_batches_are_real_and_bounded(recognizer, chip, monkeypatch):
    sizes, real = [], recognizer.backend.run
    monkeypatch.setattr(recognizer.backend, "run", lambda c, o: sizes.append(len(c)) or real(c, o))
    results = recognizer.predict_batch(chip(s, side=16 + 2 * (s % 3)) for s in range(2, 22))
    assert [result.score for result in results] == list(range(2, 22))
    assert sizes == [8, 8, 4]
    assert recognizer.predict_batch([]) == recognizer.predict_batch(np.empty((0, 16, 16))) == []


def test_one_chip_is_not_taken_for_a_batch_of_rows(recognizer, chip):
    with pytest.raises(SarError, match="N×H×W"):
        recognizer.predict_batch(chip(50))


def test_a_fixed_batch_takes_any_number_of_chips(make_model, chip):
    with Recognizer(make_model(batch=4)) as fixed:
        assert [r.score for r in fixed.predict_batch(map(chip, range(2, 9)))] == list(range(2, 9))
        assert fixed.predict(chip(3)).score == 3


def test_run_gives_outputs_by_name_across_batches(recognizer, chip):
    outputs = recognizer.run(np.array([chip(s) for s in range(2, 22)]), ["score", "logits"])
    assert outputs["score"].tolist() == list(range(2, 22))
    assert outputs["logits"].shape == (20, 2)
    with pytest.raises(SarError, match="outputs are summary, logits, score"):
        recognizer.run([chip(5)], ["alpha"])
    with pytest.raises(SarError, match="no chips"):
        recognizer.run([], ["score"])


@pytest.mark.parametrize("count", [1, 7, 8, 9, 24, 30])
def test_files_come_back_in_order(recognizer, png, tmp_path, count):
    files = [str(png(tmp_path / f"{n:02}.png", n + 2)) for n in range(count)]
    expected = [(file, n + 2) for n, file in enumerate(files)]
    for paths in (files, tmp_path, str(tmp_path)):
        assert [(r.path, r.score) for r in recognizer.predict_files(paths)] == expected


def test_files_are_read_at_most_two_batches_ahead(recognizer, png, tmp_path):
    paths = iter([png(tmp_path / "a.png")] * 100)
    next(recognizer.predict_files(paths))
    assert len(list(paths)) >= 100 - 2 * recognizer.batch


def test_an_invalid_result_does_not_keep_its_chip_alive(recognizer):
    pixels = np.ones((16, 16))
    alive = weakref.ref(pixels)
    result = recognizer.predict(pixels)
    del pixels
    assert result.decision == "invalid"
    assert alive() is None


def test_threads_can_share_one_recognizer(recognizer, chip):
    def judge(score):
        many = recognizer.predict_batch([chip(score)] * 11)
        return {result.score for result in [*many, recognizer.predict(chip(score))]}

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(judge, range(2, 250))) == [{score} for score in range(2, 250)]


def test_leaving_the_block_closes_the_back_end(tiny, chip):
    with Recognizer(tiny) as recognizer:
        pass
    with pytest.raises(BackendError, match="closed"):
        recognizer.predict(chip(50))


def test_an_exported_model_names_its_test_chips(demo, model):
    with Recognizer(model) as recognizer:
        results = list(recognizer.predict_files(demo / "chips/test"))
    assert np.mean([f"/{r.best_class}/" in r.path.replace("\\", "/") for r in results]) > 0.8
    assert np.mean([r.decision == "known" for r in results]) > 0.8
