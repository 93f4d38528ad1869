import threading
from itertools import count, islice

import numpy as np
import pytest

from sar_runtime import Recognizer, recognizer
from sar_runtime.overlap import overlapped, this_thread


def test_results_keep_their_order_and_come_from_one_other_thread():
    results = list(overlapped(lambda n: (n, threading.get_ident()), range(100), 8))
    numbers, threads = zip(*results, strict=True)
    assert list(numbers) == list(range(100))
    assert len({*threads}) == 1
    assert threading.get_ident() not in threads


def test_reading_stays_a_bounded_way_ahead():
    read = []
    list(islice(overlapped(lambda _: None, map(read.append, count()), 8), 50))
    assert 50 <= len(read) <= 50 + 8


def test_a_fault_in_the_work_reaches_the_reader():
    with pytest.raises(ZeroDivisionError):
        list(overlapped(lambda n: 1 / (n - 5), range(100), 8))


def test_a_run_beside_reading_leaves_a_core_and_answers_alike(model, monkeypatch):
    monkeypatch.setattr(recognizer, "default_threads", lambda *_: 3)
    with Recognizer(model, "cpu", 3) as judge:
        chips = np.random.default_rng(0).random((4, 64, 64), np.float32)
        usual = [each.score for each in judge.predict_batch(chips)]
        monkeypatch.setattr(this_thread, "beside_reading", True)
        assert [each.score for each in judge.predict_batch(chips)] == pytest.approx(usual, abs=1e-4)
        (other,) = (each.get() for each in judge._others.values())
        assert "2 threads" in other.device
    assert other.closed


def test_what_was_read_before_a_fault_is_answered():
    def batches():
        yield from range(20)
        raise OSError("the source broke")

    answered = []
    with pytest.raises(OSError, match="the source broke"):
        answered.extend(overlapped(lambda n: n, batches(), 50))
    assert answered == list(range(20))
