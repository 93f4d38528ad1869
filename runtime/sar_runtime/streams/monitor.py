"""Count a run's results, and warn when a stream holds more unknowns than calibration promised."""

import logging
import math
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager

from sar_runtime.model.threshold import Threshold
from sar_runtime.result import Result

_log = logging.getLogger(__name__)
WINDOW = 200
_FALSE_ALARM = 1e-8
"""For each chip, so about one in a thousand for 100,000 chips at the highest plausible rate."""
_PERCENTILES = {"min": 0, "median": 50, "p90": 90, "p95": 95, "p99": 99, "max": 100}


def quantiles_ms(seconds: Iterable[float]) -> dict[str, float]:
    """By nearest rank, so that each figure is a time that was measured."""
    times = sorted(seconds)
    ranks = {name: math.ceil(share * len(times) / 100) for name, share in _PERCENTILES.items()}
    return {name: times[max(rank, 1) - 1] * 1e3 for name, rank in ranks.items()}


def plausible_rate(threshold: Threshold) -> float:
    """The most that an honest threshold may reject of known chips.

    The true rate of a threshold from n chips scatters about the promise r with variance
    r(1 - r) / (n + 2), and field chips are never quite the calibration chips: allow two
    deviations, and no less than 0.6 r(1 - r), which takes 5% to 7.9%.
    """
    rate = 1 - threshold.keep
    variance = rate * threshold.keep
    margin = max(2 * math.sqrt(variance / (len(threshold.scores) + 2)), 0.6 * variance)
    return min(1.0, rate + margin)


def alarm_count(rate: float) -> int:
    """The fewest unknowns in a window that Binomial(WINDOW, rate) all but never reaches."""
    tail = 0.0
    for count in range(WINDOW, 0, -1):
        tail += math.comb(WINDOW, count) * rate**count * (1 - rate) ** (WINDOW - count)
        if tail > _FALSE_ALARM:
            return count + 1
    return 1


class Monitor:
    """Takes results as they come, in constant memory. With a threshold, it watches for drift."""

    def __init__(
        self,
        threshold: Threshold | None = None,
        tell: Callable[[str], None] = _log.info,
        noun: str = "chip",
    ) -> None:
        self.counts = {"known": 0, "unknown": 0, "invalid": 0}
        self.alarmed = False
        self._threshold = threshold
        self._tell, self._noun = tell, noun
        self._lock = threading.Lock()
        self._recent: deque[bool] = deque(maxlen=WINDOW)
        self._unknowns = 0
        self._seconds: deque[float] = deque(maxlen=1000)
        if threshold:
            rate = plausible_rate(threshold)
            self._raise_at = alarm_count(rate)
            # Well below the alarm, so that a share near it does not flood the log.
            self._clear_at = min(math.ceil(rate * WINDOW), self._raise_at - 1)

    def record(self, results: Sequence[Result], seconds: float = 0.0) -> None:
        """Count results that were answered `seconds` after their input was taken up."""
        with self._lock:
            if self._threshold:
                self._seconds.extend([seconds] * len(results))
            for result in results:
                self.counts[result.decision] += 1
                if self._threshold and result.decision != "invalid":
                    self._follow(result.decision == "unknown")

    def status(self) -> str:
        """One line: the counts and, for a stream, recent latency and the share of unknowns."""
        with self._lock:
            total = sum(self.counts.values())
            counts = ", ".join(f"{count:,} {name}" for name, count in self.counts.items())
            parts = [f"{total:,} {self._noun}{'s' * (total != 1)}: {counts}"]
            if self._seconds:
                times = quantiles_ms(self._seconds)
                parts.append(f"latency median {times['median']:.2f} ms, p99 {times['p99']:.2f} ms")
            if self._recent:
                parts.append("warning: " * self.alarmed + self._share())
        return "; ".join(parts)

    @contextmanager
    def reporting(self, seconds: float) -> Iterator[None]:
        """Tell the status at this interval (0 for never), even while no chips come."""
        done = threading.Event()

        def report() -> None:
            while not done.wait(seconds or None):
                self._tell(f"status: {self.status()}")

        thread = threading.Thread(target=report, name="status", daemon=True)
        thread.start()
        try:
            yield
        finally:
            done.set()
            thread.join()

    def _follow(self, unknown: bool) -> None:
        self._unknowns += unknown - (len(self._recent) == WINDOW and self._recent[0])
        self._recent.append(unknown)
        if not self.alarmed and self._unknowns >= self._raise_at:
            self.alarmed = True
            self._tell(f"warning: {self._share()}: the targets or the sensor have changed")
        elif self.alarmed and self._unknowns <= self._clear_at:
            self.alarmed = False
            self._tell(f"back to normal: {self._share()}")

    def _share(self) -> str:
        assert self._threshold
        return (
            f"{self._unknowns / len(self._recent):.1%} of the last {len(self._recent)} are "
            f"unknown (calibrated for {(1 - self._threshold.keep) * 100:.3g}%)"
        )
