import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sar_runtime import SarError
from sar_runtime.model.threshold import Threshold, chips_needed


def kept_rates(count, keep, confidence):
    """Scores are uniform, so a threshold t keeps exactly 1 - t of all future known chips."""
    sets = np.random.default_rng(0).random((2000, count)).tolist()
    return np.array([1 - Threshold.calibrate(s, keep, confidence).value for s in sets])


@pytest.mark.parametrize(("count", "keep"), [(19, 0.95), (50, 0.95), (270, 0.95), (100, 0.8)])
def test_the_promise_holds_on_average_and_wastes_at_most_one_rank(count, keep):
    rates = kept_rates(count, keep, None)
    noise = 3 * rates.std() / np.sqrt(len(rates))
    assert keep - noise <= rates.mean() <= keep + 1 / (count + 1) + noise


@pytest.mark.parametrize(("count", "confidence"), [(45, 0.9), (270, 0.9), (270, 0.99)])
def test_confidence_makes_the_promise_for_nearly_every_calibration_set(count, confidence):
    noise = 3 * np.sqrt(confidence * (1 - confidence) / 2000)
    assert np.mean(kept_rates(count, 0.95, confidence) >= 0.95) >= confidence - noise
    assert np.mean(kept_rates(count, 0.95, None) >= 0.95) < 0.7


@pytest.mark.parametrize("count", [459, 1000, 20_000])
@pytest.mark.parametrize(("keep", "confidence"), [(0.95, 0.9), (0.99, 0.99), (0.5, 0.6)])
def test_the_rank_is_the_highest_that_the_beta_law_allows(count, keep, confidence):
    beta = pytest.importorskip("scipy.stats").beta
    k = Threshold.calibrate(range(1, count + 1), keep, confidence).value
    assert beta.cdf(1 - keep, k, count + 1 - k) >= confidence > beta.cdf(1 - keep, k + 1, count - k)


@pytest.mark.parametrize(
    ("keep", "confidence", "needed"), [(0.95, None, 19), (0.99, None, 99), (0.95, 0.9, 45)]
)
def test_too_few_chips_are_refused_with_the_number_needed(keep, confidence, needed):
    assert chips_needed(keep, confidence) == needed
    assert Threshold.calibrate(range(needed), keep, confidence).value == 0
    with pytest.raises(SarError, match=f"at least {needed} "):
        Threshold.calibrate(range(needed - 1), keep, confidence)


@pytest.mark.parametrize("bad", [float("nan"), float("inf")])
def test_scores_and_settings_must_be_finite(bad):
    for arguments in ([[*range(99), bad]], [range(99), bad], [range(99), 0.9, bad]):
        with pytest.raises(SarError):
            Threshold.calibrate(*arguments)


@given(st.lists(st.integers(0, 30), min_size=19, max_size=120), st.integers(-1, 31))
def test_a_chip_is_known_exactly_when_its_p_value_is_above_the_promised_rate(scores, score):
    threshold = Threshold.calibrate(scores)
    assert 0 < threshold.p_value(score) <= 1
    assert (score >= threshold.value) == (threshold.p_value(score) > 0.05)


@pytest.mark.parametrize(("count", "confidence"), [(60, None), (274, None), (274, 0.9)])
def test_the_stated_luck_holds_nine_times_in_ten(count, confidence):
    low, high = Threshold.calibrate(range(count), 0.95, confidence).likely
    sets = np.random.default_rng(0).random((2000, count))
    kept = np.array([1 - Threshold.calibrate(each, 0.95, confidence).value for each in sets])
    assert np.mean(kept < low) == pytest.approx(0.05, abs=0.02)
    assert np.mean(kept > high) == pytest.approx(0.05, abs=0.025)
