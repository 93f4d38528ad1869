"""A standard error for commands, which neither fails nor holds up their results."""

import atexit
import io
import os
import sys
import threading
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from typing import Any

PATIENCE = 10.0
"""Seconds for which a reader may take nothing before it is no longer waited for."""
BACKLOG = 10_000
"""The most messages that are held for a reader that has fallen behind."""


def protect_stderr() -> None:
    """Put a `Relay` behind sys.stderr for the rest of the process, unless it is redirected."""
    stream: Any = sys.stderr
    if stream is None:
        # This also keeps a file of ours from getting descriptor 2, and a library's messages.
        sys.stderr = open(os.devnull, "w", errors="ignore")  # noqa: PTH123, SIM115
    elif stream == sys.__stderr__:
        # A reader of both streams has to take the messages anyway, and needs them in their place.
        shared = sys.stdout is not None and os.path.sameopenfile(1, 2)
        relay = Relay(getattr(stream.buffer, "raw", stream.buffer), direct=shared)
        sys.stderr = io.TextIOWrapper(relay, stream.encoding, stream.errors, write_through=True)
        atexit.register(relay.drain)


class Relay(io.RawIOBase):
    """Passes writes on in order, from a thread unless `direct`, and drops those that fail."""

    name = "<stderr>"

    def __init__(self, target: Any, direct: bool = False) -> None:
        self._target = target
        self._owner = None if direct else os.getpid()
        self._backlog: deque[bytes] = deque()
        self._changed = threading.Condition()
        self._moved_at = 0.0
        self._dropped = 0
        if not direct:
            threading.Thread(target=self._pump, name="stderr", daemon=True).start()

    def writable(self) -> bool:
        return True

    def fileno(self) -> int:
        return int(self._target.fileno())

    def isatty(self) -> bool:
        return bool(self._target.isatty())

    def write(self, data: Any) -> int:
        message = bytes(data)
        if self._owner != os.getpid():  # A forked child has no thread.
            self._send(message)
        elif message:
            with self._changed:
                if not self._backlog:
                    self._moved_at = time.monotonic()
                self._wait_for(lambda: len(self._backlog) < BACKLOG)
                self._backlog.append(message)
                if len(self._backlog) > BACKLOG:
                    del self._backlog[1]  # The oldest that is not being written.
                    self._dropped += 1
                self._changed.notify_all()
        return len(message)

    def drain(self) -> None:
        """Wait until all is written, or the reader has stopped. Later writes are direct."""
        if self._owner == os.getpid():
            with suppress(KeyboardInterrupt), self._changed:
                self._wait_for(lambda: not self._backlog)
                if not self._backlog:
                    self._owner = None

    def _wait_for(self, done: Callable[[], bool]) -> None:
        while not done() and (left := self._moved_at + PATIENCE - time.monotonic()) > 0:
            self._changed.wait(left)

    def _pump(self) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._backlog)
                message, dropped, self._dropped = self._backlog[0], self._dropped, 0
            if dropped:
                self._send(f"warning: {dropped:,} messages were lost: stderr was full\n".encode())
            self._send(message)
            with self._changed:
                self._backlog.popleft()
                self._moved_at = time.monotonic()
                self._changed.notify_all()

    def _send(self, message: bytes) -> None:
        with suppress(OSError):
            while message:
                if (written := self._target.write(message)) is None:
                    time.sleep(0.01)  # The parent made it non-blocking, and has fallen behind.
                message = message[written:]
