"""Report long work through `logging`. The commands draw these records as a bar on a terminal."""

import logging
import time
from collections.abc import Iterable, Iterator, Sized
from typing import TypeVar

_T = TypeVar("_T")
_log = logging.getLogger(__name__)
_QUIET, _FRAME, _LINE = 0.5, 0.1, 5.0
"""Seconds before the first record, between DEBUG records, and between INFO ones."""


class Progress:
    """A context for work of `total` steps. Its records carry it as their attribute `progress`.

    Work that is `long` shows from the start, and other work once it has lasted a moment.
    """

    def __init__(self, task: str, total: int, done: int = 0, *, long: bool = False) -> None:
        self.task, self.total, self.done = task, total, done
        self.note = ""
        self.finished = False
        self._before = done
        self._start = time.monotonic()
        self._frame, self._line = self._start + _QUIET * (not long), self._start + _LINE

    def __enter__(self) -> "Progress":
        self.advance(0)
        return self

    def __exit__(self, *_: object) -> None:
        self.finished = True
        self._report(logging.DEBUG)

    def __str__(self) -> str:
        rate = (time.monotonic() - self._start) / max(1, self.done - self._before)
        parts = [f"{self.task} {self.done:,}/{self.total:,}", self.note]
        return "  ".join(filter(None, [*parts, f"{rate * (self.total - self.done):.0f} s left"]))

    def advance(self, steps: int = 1, note: str | None = None) -> None:
        self.done += steps
        self.note = self.note if note is None else note
        if (now := time.monotonic()) >= self._frame:
            self._frame = now + _FRAME
            if line := now >= self._line:
                self._line = now + _LINE
            self._report(logging.INFO if line else logging.DEBUG)

    def _report(self, level: int) -> None:
        _log.log(level, "%s", str(self), extra={"progress": self})


def track(task: str, items: Iterable[_T], total: int | None = None) -> Iterator[_T]:
    """The items, each counted when the next is asked for. `total` is needed if they have no len."""
    with Progress(task, len(items) if isinstance(items, Sized) else total or 0) as progress:
        for item in items:
            yield item
            progress.advance()
