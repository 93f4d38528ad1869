"""Answer chips or scenes as they come. A source yields what has arrived, and waits for no more."""

import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Generic, Protocol, TypeVar

from sar_runtime.chips import Floats, ReadOptions, load_array
from sar_runtime.chips.layout import Pixels
from sar_runtime.chips.options import as_trained
from sar_runtime.errors import InvalidChipError
from sar_runtime.recognizer import Recognizer
from sar_runtime.result import Result
from sar_runtime.streams.monitor import Monitor
from sar_runtime.streams.writers import Writer

_T = TypeVar("_T")
_Taken = TypeVar("_Taken", contravariant=True)
Named = Iterator[tuple[str, _T | InvalidChipError]]
Arrival = tuple[int | None, Named[_T]]
"""The sequence number, if the source counts, and the chips or scenes that came together."""


@dataclass(repr=False, eq=False)
class Reader(Generic[_T]):
    """How a source turns what arrives into chips, or into scenes."""

    load: Callable[..., Named[_T]]
    """As `Recognizer.load`."""
    load_array: Callable[[str, Pixels], Named[_T]]
    options: ReadOptions
    batch: int
    """The most files that are taken up together."""
    job: str
    """What a result depends on besides its file."""


class Judge(Protocol[_Taken]):
    def predict_loaded(
        self, loaded: Iterable[tuple[str, _Taken | InvalidChipError]]
    ) -> Iterator[Sequence[Result]]: ...


def chip_reader(recognizer: Recognizer) -> Reader[Floats]:
    options = recognizer.options
    load = partial(load_array, spec=recognizer.description.chip, options=options)
    # An option at its default is left out, so that a new one leaves old state files in use.
    defaults = vars(ReadOptions())
    chosen = [item for item in vars(options).items() if item[1] != defaults[item[0]]]
    job = repr((recognizer.model.hash, recognizer.threshold.value, sorted(chosen)))
    layout = as_trained(options, recognizer.description.chip)
    return Reader(recognizer.load, load, layout, recognizer.batch, job)


def answer(
    arrivals: Iterable[Arrival[_T]], judge: Judge[_T], writer: Writer, monitor: Monitor
) -> None:
    """Judge, write and count each arrival before waiting for the next."""
    for sequence, loaded in arrivals:
        start = time.perf_counter()
        for results in judge.predict_loaded(loaded):
            for result in results:
                result.sequence = sequence
            writer.write(results)
            monitor.record(results, time.perf_counter() - start)
