"""The runtime's Python interface."""

import math
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain, islice
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sar_runtime.backends import Backend
from sar_runtime.backends.handle import Handle
from sar_runtime.chips import Floats, Loaded, ReadOptions, Skipped, find_files, fit_chip, load_chips
from sar_runtime.description import SUMMARY, Scale
from sar_runtime.errors import InvalidChipError, SarError
from sar_runtime.model_file import ModelFile
from sar_runtime.result import Result

BATCH = 32
MAX_BATCH = 4096
_SUMMARY = [SUMMARY]
PathLike = str | os.PathLike[str]


class Recognizer:
    """Names a chip's class or says that it is unknown. Safe to share between threads.

    It may be pickled or inherited by a fork, and then opens a back end in the other process.

    `keep` moves the threshold to keep that share of known chips. `scale`, `band`, `iq` and
    `max_side` are those of `ReadOptions`. At most `batch` chips go through the graph at a time.
    The rest are those of `open_backend`.
    """

    def __init__(
        self,
        model: PathLike | ModelFile,
        backend: str = "auto",
        threads: int | None = None,
        *,
        keep: float | None = None,
        scale: Scale | None = None,
        band: int | None = None,
        iq: bool = False,
        max_side: int = ReadOptions.max_side,
        batch: int | None = None,
        spin: bool = True,
        provider_options: Mapping[str, str] | None = None,
        cache: PathLike | None = None,
    ) -> None:
        self.model = model if isinstance(model, ModelFile) else ModelFile.open(model)
        self.description = self.model.description
        self.options = ReadOptions(scale=scale, band=band, iq=iq, max_side=max_side)
        if batch is not None and not 1 <= batch <= MAX_BATCH:
            raise SarError(f"batch must be from 1 to {MAX_BATCH}, and is {batch}")
        self.batch = batch or self.description.batch or BATCH
        self.threshold = stored = self.description.threshold
        if keep is not None:
            self.threshold = self.description.moved(keep, stored.confidence).threshold
        settings = {
            "threads": threads,
            "spin": spin,
            "provider_options": dict(provider_options or {}),
            "cache": None if cache is None else os.fspath(cache),
        }
        self._handle = Handle(self.model, backend, settings)

    @property
    def backend(self) -> Backend:
        """The back end that runs the graph in this process."""
        return self._handle.get()

    def predict(self, chip: NDArray[Any]) -> Result:
        """Judge one H×W chip. A bad chip gives an `invalid` result, never an exception."""
        fitted = self._fit(chip)
        if isinstance(fitted, InvalidChipError):
            return self._invalid(fitted)
        return self.decide(self._handle.get().run(fitted[None, None], _SUMMARY)[0].tolist()[0])

    def predict_batch(self, chips: Iterable[NDArray[Any]]) -> list[Result]:
        """Judge an N×H×W array, or chips of mixed sizes: one result for each, in order."""
        results = []
        for batch in self._batches(map(self._fit, _many(chips))):
            results += self._judge(batch)
        return results

    def predict_files(
        self, paths: PathLike | Iterable[PathLike], skipped: Skipped | None = None
    ) -> Iterator[Result]:
        """Judge every chip in these files and folders, in order, a batch at a time."""
        return chain.from_iterable(self.predict_loaded(self.load(paths, skipped)))

    def load(
        self, paths: PathLike | Iterable[PathLike], skipped: Skipped | None = None
    ) -> Iterator[Loaded]:
        """Read and fit the chips in files and folders. Every path gives a chip or a fault.

        `skipped` is told of each file in a folder that is not a chip.
        """
        for path in [paths] if isinstance(paths, str | os.PathLike) else paths:
            file = None
            for file in find_files(os.fspath(path), skipped):
                yield from load_chips(file, self.description.chip, self.options)
            if file is None:
                yield os.fspath(path), InvalidChipError("the folder holds no chip files")

    def predict_loaded(self, loaded: Iterable[Loaded]) -> Iterator[list[Result]]:
        """Judge named, fitted chips in batches. The next batch is read while the graph runs."""
        batches = self._batches(loaded)
        first = next(batches, [])
        if len(first) < self.batch or self.batch == 1:
            yield from map(self._judge_named, chain([first] if first else [], batches))
            return
        from concurrent.futures import ThreadPoolExecutor

        with ThreadPoolExecutor(1, "graph") as graph:
            running = graph.submit(self._judge_named, first)
            for batch in batches:
                previous, running = running, graph.submit(self._judge_named, batch)
                yield previous.result()
            yield running.result()

    def run(self, chips: Iterable[NDArray[Any]], outputs: Sequence[str]) -> dict[str, Floats]:
        """Any of the graph's outputs, by name. An invalid chip raises InvalidChipError."""
        names = [outputs] if isinstance(outputs, str) else list(dict.fromkeys(outputs))
        known = self.description.outputs
        if not names or not set(names) <= set(known):
            raise SarError(f"cannot fetch {names}: the model's outputs are {', '.join(known)}")
        fitted = (fit_chip(chip, self.description.chip, self.options) for chip in _many(chips))
        parts = [self.backend.run(np.array(b)[:, None], names) for b in self._batches(fitted)]
        if not parts:
            raise SarError("there are no chips to run")
        return dict(zip(names, map(np.concatenate, zip(*parts, strict=True)), strict=True))

    def decide(self, summary: list[float]) -> Result:
        """The result for one row of the graph's `summary` output."""
        if not math.isfinite(sum(summary)):
            return self._invalid("the model gave no finite answer")
        score = summary[3]
        return Result(
            "known" if score >= self.threshold.value else "unknown",
            self.model.hash,
            self.description.classes[int(summary[0])],
            summary[1],
            summary[4] if self.description.evidential else None,
            summary[2],
            score,
            self.threshold.p_value(score),
            threshold=self.threshold.value,
        )

    def close(self) -> None:
        """Free the back end. Closing twice is harmless."""
        self._handle.close()

    def __enter__(self) -> "Recognizer":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _fit(self, chip: NDArray[Any]) -> Floats | InvalidChipError:
        try:
            return fit_chip(chip, self.description.chip, self.options)
        except InvalidChipError as error:
            # Its traceback would keep the caller's pixels alive until the next collection.
            return error.with_traceback(None)

    def _batches(self, items: Iterable[Any]) -> Iterator[list[Any]]:
        rest = iter(items)
        while batch := list(islice(rest, self.batch)):
            yield batch

    def _judge(self, batch: Sequence[Floats | InvalidChipError]) -> list[Result]:
        """Invalid chips stay out of the graph, so they cannot touch a neighbour's result."""
        valid = [chip for chip in batch if isinstance(chip, np.ndarray)]
        rows = self.backend.run(np.array(valid)[:, None], _SUMMARY)[0].tolist() if valid else []
        decided = map(self.decide, rows)
        return [next(decided) if isinstance(c, np.ndarray) else self._invalid(c) for c in batch]

    def _judge_named(self, batch: list[Loaded]) -> list[Result]:
        results = self._judge([chip for _, chip in batch])
        for result, (path, _) in zip(results, batch, strict=True):
            result.path = path
        return results

    def _invalid(self, cause: InvalidChipError | str) -> Result:
        return Result("invalid", self.model.hash, error=str(cause))


def _many(chips: Iterable[NDArray[Any]]) -> Iterable[NDArray[Any]]:
    """Refuse one chip where many are due: each of its rows would count as a chip."""
    if isinstance(chips, np.ndarray) and chips.dtype != object and chips.ndim < 3 and chips.size:
        raise SarError(f"chips have shape N×H×W, and this is {chips.shape}: give one as [chip]")
    return chips
