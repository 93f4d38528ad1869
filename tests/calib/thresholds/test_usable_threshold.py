import numpy as np
import pytest

from sar_calib.thresholds.setting import set_threshold
from sar_runtime.errors import CheckError

LABELS = ["tank"] * 90 + ["truck"] * 10
SCORES = np.linspace(1, 2, 100, dtype=np.float32)


def test_a_class_without_evidence_is_named():
    uncertainty = np.array([0.1] * 90 + [1.0] * 10, np.float32)
    with pytest.raises(CheckError, match="no evidence for most chips of truck"):
        set_threshold(SCORES, LABELS, uncertainty=uncertainty)


def test_ties_at_the_lowest_score_are_refused():
    with pytest.raises(CheckError, match=r"most of them truck.*accept everything"):
        set_threshold(np.where(np.arange(100) < 93, SCORES, 0), LABELS)


def test_a_few_chips_without_evidence_are_just_rejected():
    scores = np.where(np.arange(100) < 97, SCORES, 0)
    assert set_threshold(scores, LABELS, uncertainty=np.where(scores, 0.1, 1)).value == SCORES[1]
