"""Read the next batches while another thread runs the graph on the earlier ones."""

import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

_T = TypeVar("_T")
_R = TypeVar("_R")


class _Thread(threading.local):
    beside_reading = False
    """Whether this thread should leave a core to the one that reads."""


this_thread = _Thread()


def overlapped(work: Callable[[_T], _R], batches: Iterable[_T], ahead: int) -> Iterator[_R]:
    """`work` on each batch, in order and in one other thread, with up to `ahead` batches read.

    The threads of one run wait for each other, so a run is slow if reading displaces one of them.
    When reading is far enough ahead it therefore rests, and the graph has every core meanwhile.
    """
    from concurrent.futures import Future, ThreadPoolExecutor

    reading = False

    def turn(batch: _T) -> _R:
        this_thread.beside_reading = reading
        return work(batch)

    running: deque[Future[_R]] = deque()
    graph = ThreadPoolExecutor(1, "graph")
    faults: list[Exception] = []

    def until_a_fault() -> Iterator[_T]:
        """What was read before a fault still gets its results."""
        try:
            yield from batches
        except Exception as error:
            faults.append(error)

    try:
        for count, batch in enumerate(until_a_fault()):
            running.append(graph.submit(turn, batch))
            resting = len(running) >= ahead
            # A short job would not repay the opening of a second back end.
            reading = not resting and count >= ahead / 2
            while running and (running[0].done() or (resting and len(running) > 1)):
                yield running.popleft().result()
            reading = count >= ahead / 2
        reading = False
        yield from (each.result() for each in running)
    finally:
        graph.shutdown(cancel_futures=True)
    if faults:
        raise faults.pop()
