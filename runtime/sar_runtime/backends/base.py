"""The contract that every back end keeps."""

import os
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, TypeVar

import numpy as np

from sar_runtime.chips import Floats
from sar_runtime.errors import BackendError, SarError
from sar_runtime.model.runnable import Runnable

MAX_THREADS = 256
_NO_LOCK = nullcontext()
_Self = TypeVar("_Self", bound="Backend")


def default_threads(most: int = 4) -> int:
    """The cores that this process may use. One chip is too small to share among over four."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(most, cores or 1)


@dataclass(frozen=True)
class BackendSettings:
    """What a user may choose about a back end. See `open_backend`."""

    threads: int = field(default_factory=default_threads)
    spin: bool = True
    provider_options: Mapping[str, str] = field(default_factory=dict)
    cache: Path | None = None
    build: Literal["never", "if needed", "always"] = "if needed"
    workspace_mib: int | None = None

    def __post_init__(self) -> None:
        if not 1 <= self.threads <= MAX_THREADS:
            raise SarError(f"threads must be from 1 to {MAX_THREADS}, and is {self.threads}")

    @property
    def threads_text(self) -> str:
        return f"{self.threads} thread{'s' * (self.threads > 1)}"

    def only_options(self, *names: str) -> None:
        """Refuse the other provider options, which would be ignored."""
        if unknown := sorted(set(self.provider_options) - set(names)):
            raise BackendError(f"it has no option {unknown[0]}")


class Backend(ABC):
    """Runs one model. Safe to share between threads; returned arrays belong to the caller."""

    name: str
    """The name that opens this back end. Never `auto`."""
    device: str
    """The hardware and the library, in words."""
    probe_error: float | None = None
    """The largest relative error on the model's probes, once they are checked."""
    concurrent = False
    """Whether its library takes runs from several threads at once. If not, they take turns."""
    inherited = False
    """Whether a fork copied it from the process that opened it."""

    def __init__(self, model: Runnable, sizes: Sequence[int] = ()) -> None:
        """`sizes` are the only batch sizes that `_run` gets, smallest first. Empty means any."""
        self.sizes = (model.batch,) if model.batch else tuple(sizes)
        self._chip_shape, self.any_size = model.shape, model.any_size
        self._lock = threading.Lock()
        self._closed = False

    def run(self, chips: Floats, outputs: Sequence[str]) -> list[Floats]:
        """The named outputs for one or more chips, float32 N×C×H×W."""
        count = len(chips)
        # A copy into a device buffer would broadcast a wrong shape without complaint.
        if (chips.shape[1:] != self._chip_shape and not self.any_size) or not count:
            shape = "×".join(map(str, self._chip_shape))
            raise SarError(f"the graph takes N×{shape} chips, not {chips.shape}")
        with _NO_LOCK if self.concurrent else self._lock:
            self._require_open()
            try:
                if not self.sizes or count in self.sizes:
                    return self._run(chips, outputs)
                return self._run_in_pieces(chips, outputs)
            except SarError:
                raise
            except Exception as error:
                raise BackendError(f"{self.name} failed: {one_line(error)}") from error

    def transfer_seconds(self, chips: Floats, outputs: Sequence[str]) -> float | None:
        """Time the copies to and from the device that `run` makes, without the graph.

        None if the back end makes none, or makes them inside its library.
        """
        return None

    def close(self) -> None:
        """Free what the back end holds. Closing twice is harmless."""
        with self._lock:
            if not self._closed:
                self._closed = True
                self._release()

    @property
    def closed(self) -> bool:
        return self._closed

    def pause(self, seconds: float) -> Callable[[], None] | None:
        """Wait for the run in progress and hold up the next, until the result is called.

        None if the run takes longer than `seconds`.
        """
        return self._lock.release if self._lock.acquire(timeout=seconds) else None

    def abandon(self) -> None:
        """Close it in a forked child, and free nothing: its threads and device are the parent's."""
        self._lock = threading.Lock()  # The thread that held the old one is gone.
        self._closed = self.inherited = True

    def __enter__(self: _Self) -> _Self:
        return self

    def __exit__(self, *_: Any) -> None:
        self.close()

    @abstractmethod
    def _run(self, chips: Floats, outputs: Sequence[str]) -> list[Floats]:
        """Run one batch, with the lock held unless `concurrent`, and return new arrays."""

    @abstractmethod
    def _release(self) -> None:
        """Drop the sessions and buffers."""

    def _require_open(self) -> None:
        if self._closed:
            state = "was opened before a fork" if self.inherited else "is closed"
            raise BackendError(f"the {self.name} back end {state}")

    def _pieces(self, chips: Floats) -> list[Floats]:
        """The chips in batches of the allowed sizes. The last is padded with its last chip."""
        pieces = []
        for start in range(0, len(chips), self.sizes[-1]):
            piece = chips[start : start + self.sizes[-1]]
            size = next(size for size in self.sizes if size >= len(piece))
            pieces.append(piece if len(piece) == size else piece.take(range(size), 0, mode="clip"))
        return pieces

    def _run_in_pieces(self, chips: Floats, outputs: Sequence[str]) -> list[Floats]:
        answers = [self._run(piece, outputs) for piece in self._pieces(chips)]
        return [np.concatenate(parts)[: len(chips)] for parts in zip(*answers, strict=True)]


def one_line(error: BaseException) -> str:
    """A library's message, without its line breaks."""
    return " ".join(str(error).split()) or type(error).__name__
