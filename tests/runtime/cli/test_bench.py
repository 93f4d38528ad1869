import json
import sys
import time

import pytest

from sar_runtime import Recognizer, latency
from sar_runtime.backends import BACKENDS
from sar_runtime.latency import machine

QUICK = "--seconds", 0.02


def test_json_holds_every_figure(run, tiny):
    done = run("bench", tiny, *QUICK, "--batch", 5, "--batch", 1, "--rate", 500, "--json")
    report = json.loads(done.out)
    (timing,) = report["backends"]
    times = timing["latency_ms"]
    assert list(times) == ["min", "median", "p90", "p95", "p99", "max"]
    assert list(times.values()) == sorted(times.values())
    assert list(timing["split_ms"]) == ["reading", "preprocessing", "transfer", "graph", "decision"]
    assert list(timing["chips_per_second"]) == ["1", "5"]
    assert (timing["chips"], timing["deadlines"]["offered"], timing["spin"]) == (64, 10, False)
    assert min(times["min"], timing["load_ms"], timing["file_chips_per_second"]) > 0
    assert sys.platform != "linux" or timing["peak_memory_mb"] > 10
    assert report["scene"] is timing["scene"] is None
    assert report["hardware"]["processor"]
    assert {"python", "numpy", "sar-edge"} <= set(report["versions"])


def test_the_table_names_its_figures_and_the_machine(run, tiny):
    text = run("bench", tiny, *QUICK, "--backend", "cpu", "--threads", 1, "--spin").out
    for label in (
        "p99",
        "different chips",
        "batch of 64",
        "missed deadlines",
        "1, spinning",
        "hardware: ",
        "cpu: ",
    ):
        assert label in text


def test_it_times_the_users_valid_chips_through_predict_and_clips_nothing(
    tiny, png, tmp_path, monkeypatch
):
    for score in (20, 30, 40):
        png(tmp_path / f"{score}.png", score)
    (tmp_path / "bad.png").touch()
    scores, clock, real = set(), [0.0], Recognizer.predict

    def read_clock():
        clock[0] += 1e-4
        return clock[0]

    def predict(self, chip):
        result = real(self, chip)
        scores.add(result.score)
        # The warm-up ends at 4 ms, and the timed calls at 24 ms.
        if 0.015 < clock[0] < 1:
            clock[0] += 99
        return result

    monkeypatch.setattr(Recognizer, "predict", predict)
    monkeypatch.setattr(time, "perf_counter", read_clock)
    timing = latency.measure(latency.Plan(str(tiny), [str(tmp_path)], seconds=0.02))
    assert (scores, timing.chips) == ({20, 30, 40}, 3)
    assert timing.latency_ms["p95"] == pytest.approx(0.1)
    assert timing.latency_ms["max"] == pytest.approx(99_000.1)


def test_it_refuses_to_time_nothing(run, tiny, tmp_path):
    assert "no chip files" in run("bench", tiny, tmp_path, code=2).err
    (tmp_path / "bad.png").touch()
    assert "the file is empty" in run("bench", tiny, tmp_path, code=2).err
    assert "no back end" in run("bench", tiny, "--backend", "gpu", code=2).err


def test_every_back_end_is_timed_or_explained(run, tiny):
    report = json.loads(run("bench", tiny, *QUICK, "--backend", "all", "--json").out)
    timed = [timing["backend"] for timing in report["backends"]]
    assert "cpu" in timed
    assert sorted([*timed, *report["unavailable"]]) == sorted(BACKENDS)


@pytest.mark.parametrize(
    ("costs", "missed", "worst_ms"),
    [([0.001] * 10, 0, 1), ([0.001, 0.035, *[0.001] * 8], 3, 35), ([0.045] * 10, 10, 115)],
)
def test_a_stall_counts_against_every_chip_that_it_delays(monkeypatch, costs, missed, worst_ms):
    clock = []
    monkeypatch.setattr(time, "perf_counter", lambda: sum(clock))
    monkeypatch.setattr(time, "sleep", clock.append)
    paced = latency.deadlines(clock.append, costs, rate=100, seconds=0.1)
    assert paced == pytest.approx(
        {"rate": 100, "offered": 10, "missed": missed, "worst_ms": worst_ms}
    )


@pytest.mark.skipif(sys.platform != "linux", reason="needs a shell script")
def test_a_jetsons_power_mode_is_read_from_a_stand_in_nvpmodel(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    assert machine.hardware()["power_mode"] is None
    (tmp_path / "nvpmodel").write_text("#!/bin/sh\necho 'NV Power Mode: MAXN'; echo 0\n")
    (tmp_path / "nvpmodel").chmod(0o755)
    assert machine.hardware()["power_mode"] == "MAXN"
