import numpy as np
import pytest

from sar_calib.reviewing.reasons import Reasons
from sar_runtime import Result
from sar_runtime.model.file import ModelFile

TYPICAL = {
    "prototype_distance": (0.01, 0.03, 0.09),
    "evidence": (30, 50, 70),
    "feature_norm": (1, 1.2, 1.4),
}
FAR, LITTLE, LOW = "far from every prototype", "little evidence", "low FeatureNorm"


@pytest.fixture
def reasons(make_model):
    return lambda **fields: Reasons(ModelFile.open(make_model(**fields)).description)


@pytest.mark.parametrize(
    ("distance", "logit", "norm", "expected"),
    [
        (0.3, 50, 1.2, (FAR,)),
        (0.03, -2, 1.2, (LITTLE,)),
        (0.03, 50, 0, (LOW,)),
        (0.1, -1, 0.9, (FAR, LITTLE, LOW)),
        (0.1, -1, 0.001, (LOW, FAR, LITTLE)),
        (0.08, 35, 1.1, (FAR,)),
    ],
)
def test_odd_factors_are_named_by_their_cost(reasons, distance, logit, norm, expected):
    of = reasons(typical=TYPICAL, outputs=("summary", "prototype_distance")).of
    result = Result("unknown", "", confidence=0.9, feature_norm=norm)
    assert of(result, np.array(distance), np.array([-5, logit])) == expected


def test_a_model_without_evidence_has_confidence(reasons):
    typical = {"prototype_distance": (0.01, 0.03, 0.09), "confidence": (0.9, 1, 1)}
    of = reasons(typical=typical, outputs=("summary", "prototype_distance")).of
    result = Result("unknown", "", confidence=0.5, feature_norm=1)
    assert of(result, np.array(0.03), np.zeros(2)) == ("low confidence",)


@pytest.mark.parametrize(("score", "words"), [("feature_norm", LOW), ("dml", "low dml score")])
def test_another_deciding_score_is_the_reason(reasons, score, words):
    assert reasons(score=score).of(Result("unknown", "")) == (words,)
