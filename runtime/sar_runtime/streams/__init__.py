"""Answer chips as they come. A source yields what has arrived, and never waits for more."""

import time
from collections.abc import Iterable, Iterator

from sar_runtime.chips import (
    Loaded,
)
from sar_runtime.recognizer import Recognizer
from sar_runtime.streams.monitor import Monitor
from sar_runtime.streams.writers import Writer

Arrival = tuple[int | None, Iterator[Loaded]]
"""The sequence number, if the source counts, and the chips that came together."""


def answer(
    arrivals: Iterable[Arrival], recognizer: Recognizer, writer: Writer, monitor: Monitor
) -> None:
    """Judge, write and count each arrival's chips before waiting for the next arrival."""
    for sequence, chips in arrivals:
        start = time.perf_counter()
        for results in recognizer.predict_loaded(chips):
            for result in results:
                result.sequence = sequence
            writer.write(results)
            monitor.record(results, time.perf_counter() - start)
