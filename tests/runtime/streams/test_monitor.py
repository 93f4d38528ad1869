import os

import numpy as np
import pytest

from sar_runtime import Recognizer, Result
from sar_runtime.model.threshold import Threshold
from sar_runtime.streams.monitor import WINDOW, Monitor, alarm_count, plausible_rate

KNOWN, UNKNOWN, INVALID = (Result(name, "m") for name in ("known", "unknown", "invalid"))


def draw(random, results, count):
    return [results[index] for index in random.integers(len(results), size=count)]


def chips_until_warning(threshold, known, unknown, random):
    """After a calm start, how many chips pass once a third of them are unknown."""
    monitor = Monitor(threshold, lambda line: None)
    monitor.record(draw(random, known, WINDOW))
    for count in range(1, 1000):
        monitor.record(draw(random, unknown if random.random() < 1 / 3 else known, 1))
        if monitor.alarmed:
            return count
    return None


@pytest.mark.parametrize("calibration_chips", [100, 270, 5000])
@pytest.mark.parametrize("rejected", [3, 8])
def test_it_is_quiet_on_known_chips_and_quick_on_a_third_unknown(calibration_chips, rejected):
    random = np.random.default_rng(0)
    threshold = Threshold.calibrate(range(calibration_chips))
    known = [UNKNOWN] * rejected + [KNOWN] * (100 - rejected)
    Monitor(threshold, pytest.fail).record(draw(random, known, 100_000))
    assert max(chips_until_warning(threshold, known, [UNKNOWN], random) for _ in range(20)) <= 200


def test_the_same_holds_for_a_models_own_decisions(request):
    """On the simulated demo, or on the real benchmark if SAR_EDGE_MSTAR names a model of it."""
    if model := os.environ.get("SAR_EDGE_MSTAR"):
        chips = request.getfixturevalue("real_data") / "sar-ood"
        folders = chips / "mstar/test", chips / "unknown"
    else:
        demo = request.getfixturevalue("demo")
        model, folders = demo / "model.onnx", (demo / "chips/test", demo / "chips/unknown")
    with Recognizer(model, spin=False) as recognizer:
        known, unknown = (list(recognizer.predict_files(folder)) for folder in folders)
    random, threshold = np.random.default_rng(0), recognizer.threshold
    monitor = Monitor(threshold, pytest.fail)
    monitor.record(draw(random, known, 100_000))
    delays = [chips_until_warning(threshold, known, unknown, random) for _ in range(100)]
    print(monitor.counts, f"warned after a median of {np.median(delays)}, at most {max(delays)}")
    assert max(delays) <= 200


def test_it_warns_once_and_says_when_the_share_is_normal_again():
    lines = []
    monitor = Monitor(Threshold.calibrate(range(270)), lines.append)
    monitor.record([KNOWN, KNOWN, UNKNOWN] * 500)
    assert "warning: 33.5% of the last 200 are unknown (calibrated for 5%)" in monitor.status()
    monitor.record([KNOWN] * 200)
    assert [line.partition(":")[0] for line in lines] == ["warning", "back to normal"]
    assert "warning" not in monitor.status()


def test_invalid_chips_are_counted_apart_and_latency_is_by_chip():
    monitor = Monitor(Threshold.calibrate(range(270)), pytest.fail)
    monitor.record([INVALID] * 96, 0.001)
    monitor.record([KNOWN] * 3 + [UNKNOWN], 0.02)
    assert monitor.status() == (
        "100 chips: 3 known, 1 unknown, 96 invalid; latency median 1.00 ms, p99 20.00 ms; "
        "25.0% of the last 4 are unknown (calibrated for 5%)"
    )


@pytest.mark.parametrize("keep", [0.01, 0.5, 0.8, 0.95, 0.99])
def test_the_alarm_follows_keep_and_the_binomial_tail(keep):
    binom = pytest.importorskip("scipy.stats").binom
    rate = plausible_rate(Threshold.calibrate(range(270), keep))
    count = alarm_count(rate)
    assert count > WINDOW * rate > WINDOW * (1 - keep) or rate == 1
    assert binom.sf(count - 1, WINDOW, rate) <= 1e-8 < binom.sf(count - 2, WINDOW, rate)
