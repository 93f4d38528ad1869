"""One thread that makes all the calls into a library which keeps state for each thread."""

import sys
import threading
from collections.abc import Callable
from queue import SimpleQueue
from typing import Any, TypeVar, cast

_T = TypeVar("_T")
_Job = tuple[Callable[..., Any], tuple[Any, ...], list[Any], "threading.Lock"]


class OwnThread:
    """Unlike a ThreadPoolExecutor it takes calls after the main thread has ended.

    Between calls it refers to nothing of its owner's, who can therefore be collected.
    """

    def __init__(self, name: str) -> None:
        self._jobs: SimpleQueue[_Job | None] = SimpleQueue()
        self._stopped = False
        self._thread = threading.Thread(target=self._serve, name=name, daemon=True)
        self._thread.start()

    def call(self, function: Callable[..., _T], *arguments: Any) -> _T:
        """What the function returns or raises there. An interrupted call still runs to its end."""
        if self._cannot_wait():
            return function(*arguments)
        outcome: list[Any] = []
        done = threading.Lock()
        done.acquire()
        self._jobs.put((function, arguments, outcome, done))
        done.acquire()
        if isinstance(outcome[0], BaseException):
            raise outcome.pop()
        return cast(_T, outcome.pop())

    def stop(self) -> None:
        """End the thread once its calls are made. Later ones are made by their callers."""
        self._jobs.put(None)
        if not self._cannot_wait():
            self._thread.join()
        self._stopped = True

    def _cannot_wait(self) -> bool:
        # Python freezes daemon threads when it shuts down.
        return self._stopped or threading.get_ident() == self._thread.ident or sys.is_finalizing()

    def _serve(self) -> None:
        while job := self._jobs.get():
            function, arguments, outcome, done = job
            try:
                outcome.append(function(*arguments))
            except BaseException as error:
                outcome.append(error)
            del job, function, arguments, outcome
            done.release()
