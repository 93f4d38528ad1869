"""Let a stream finish what it has in hand before a signal stops it."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType


@contextmanager
def finishing(grace: float = 5.0) -> Iterator[None]:
    """Put off Ctrl-C and SIGTERM until the block ends, a second one comes or `grace` s pass."""
    timers: list[threading.Timer] = []
    caught: list[int] = []

    def restore() -> None:
        for number, handler in previous.items():
            signal.signal(number, handler)

    def put_off(number: int, _frame: FrameType | None) -> None:
        restore()
        caught.append(number)
        timers.append(threading.Timer(grace, signal.pthread_kill, (threading.get_ident(), number)))
        timers[-1].start()

    previous = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        for number in previous:
            signal.signal(number, put_off)
        yield
    finally:
        restore()
        for timer in timers:
            timer.cancel()
    if caught:
        signal.raise_signal(caught[0])
