"""The runtime's Python interface."""

import math
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import chain, islice
from typing import TYPE_CHECKING, Any, TypeVar, cast

import numpy as np
from numpy.typing import NDArray

from sar_runtime.backends import Backend
from sar_runtime.backends.base import MAX_THREADS, default_threads
from sar_runtime.backends.portable import PortableBackend
from sar_runtime.chips import (
    ChipFile,
    Floats,
    Loaded,
    ReadOptions,
    Skipped,
    find_files,
    fit_chip,
    is_content,
    load_chips,
)
from sar_runtime.description import ANSWER, SUMMARY, SUMMARY_COLUMNS
from sar_runtime.errors import BackendError, InvalidChipError, SarError
from sar_runtime.model.file import ModelFile
from sar_runtime.model.fusion import fuse
from sar_runtime.model.runnable import Runnable
from sar_runtime.model.threshold import is_known
from sar_runtime.overlap import overlapped, this_thread
from sar_runtime.result import FusedResult, Result

if TYPE_CHECKING:
    from sar_runtime.scenes.sources import Scenes
    from sar_runtime.scenes.target import SceneSummary, Target

BATCH = 32
MAX_BATCH = 4096
_AHEAD = 512
"""The chips that may wait for the graph."""
_BEST_CLASS, _CONFIDENCE, _FEATURE_NORM, _SCORE, _UNCERTAINTY = map(
    SUMMARY_COLUMNS.index, ("best_class", "confidence", "feature_norm", "score", "uncertainty")
)
NO_ANSWER = "the model gave no finite answer"
_T = TypeVar("_T")
_R = TypeVar("_R")
PathLike = str | os.PathLike[str]
Chip = NDArray[Any] | ChipFile
Files = ChipFile | Iterable[ChipFile]
Look = tuple[str, list[float] | InvalidChipError]
"""A chip's name, with its row of the graph's `answer` or why it has none."""


class Recognizer:
    """Names a chip's class or says that it is unknown. Safe to share between threads.

    It may be pickled or inherited by a fork, and then opens a back end in the other process.

    `keep` moves the threshold to keep that share of known chips. At most `batch` chips go through
    the graph at a time. `reading` takes fields of `options`, such as `scale`. The rest are those
    of `open_backend`.
    """

    def __init__(
        self,
        model: PathLike | ModelFile,
        backend: str = "auto",
        threads: int | None = None,
        *,
        keep: float | None = None,
        batch: int | None = None,
        spin: bool = True,
        provider_options: Mapping[str, str] | None = None,
        cache: PathLike | None = None,
        options: ReadOptions | None = None,
        **reading: Any,
    ) -> None:
        self.model = model if isinstance(model, ModelFile) else ModelFile.open(model)
        self.description = self.model.description
        self.options = replace(options or ReadOptions(), **reading)
        self.options.require_fit_for(self.description.chip)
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
        self._portable = PortableBackend(self.model, backend, settings)
        self._settings = settings
        self._one = (1, *self.description.chip.shape)
        self._others: dict[str, PortableBackend] = {}
        cores = default_threads(MAX_THREADS)
        self._spared = cores - 1 if (threads or default_threads()) == cores else 0
        """The threads that leave a core free, if the usual ones do not."""
        needs_logits = self.description.class_sets or ANSWER in self.description.outputs
        self.deciding = self.description.answer_outputs if needs_logits else [SUMMARY]
        """The outputs that `decide` takes, side by side."""
        self._logits = slice(-len(self.description.classes), None)

    @property
    def backend(self) -> Backend:
        """The back end that runs the graph in this process."""
        return self._portable.get()

    @property
    def finder(self) -> Backend:
        """The back end that runs the finder. It opens on first use, or raises ModelError."""
        # Tiles side by side use the cores better than threads within one tile do.
        return self._further(
            "finder", lambda: self.model.finder().for_backend(self.backend.name), 1
        )

    def predict(self, chip: Chip) -> Result:
        """Judge one H×W chip, or a file with one chip in it: its path, its bytes, or open.

        A bad chip gives an `invalid` result, never an exception.
        """
        fitted = self._fit(chip)
        if isinstance(fitted, InvalidChipError):
            return self._invalid(fitted)
        outputs = self._portable.get().run(fitted.reshape(self._one), self.deciding)
        return self.decide(rows_of(outputs)[0])

    def predict_batch(self, chips: Iterable[Chip]) -> list[Result]:
        """Judge an N×H×W array, or chips of mixed sizes: one result for each, in order."""
        unnamed = ((None, self._fit(chip)) for chip in _many(chips))
        return [result for batch in self.batches(unnamed) for result in self.judge(batch)]

    def predict_looks(self, chips: Iterable[Chip]) -> FusedResult:
        """Judge several looks at one target, given as to `predict_batch`: one result.

        Invalid looks are left out, and named in its `left_out`.
        """
        named = ((f"look {index}", self._fit(chip)) for index, chip in enumerate(_many(chips)))
        return self.decide_looks([look for each in self.batches(named) for look in self.look(each)])

    def predict_files(self, paths: Files, skipped: Skipped | None = None) -> Iterator[Result]:
        """Judge every chip in these files and folders, in order, a batch at a time."""
        # Any other iterable may be a live source, whose results must not wait for later chips.
        ahead = _AHEAD if isinstance(paths, os.PathLike | Sequence) else 0
        return chain.from_iterable(self.pipeline(self.judge, self.load(paths, skipped), ahead))

    def scan(
        self,
        scenes: "Scenes",
        *,
        mask: PathLike | None = None,
        at: PathLike | None = None,
        objectness: float | None = None,
        chips: bool = False,
        save_chips: PathLike | None = None,
        picture: PathLike | None = None,
        workers: int | None = None,
        on_scene: "Callable[[SceneSummary], None] | None" = None,
        skipped: Skipped | None = None,
    ) -> "Iterator[Target]":
        """Find and judge the targets in a file, a folder or an array, or in several of those.

        A bad scene gives one `invalid` target. `mask` names polygons to leave out, and `at` points
        to judge in place of a search. `objectness` replaces the finder's threshold. `chips` gives
        each target its pixels, `save_chips` is a folder for them, and `picture` a PNG to draw the
        first scene in. `workers` is the number of threads (default: the usable cores). `on_scene`
        is called after each scene's last target.
        """
        from sar_runtime.scenes.scanner import Scanner
        from sar_runtime.scenes.sources import paths_among

        scanner = Scanner(
            self,
            paths_among(scenes),
            mask=mask,
            at=at,
            objectness=objectness,
            chips=chips,
            save_chips=save_chips,
            picture=picture,
            workers=workers,
            on_scene=on_scene,
        )
        return scanner.scan(scenes, skipped)

    def load(self, paths: Files, skipped: Skipped | None = None) -> Iterator[Loaded]:
        """Read and fit the chips in files and folders. Every path gives a chip or a fault.

        `skipped` is told of each file in a folder that is not a chip.
        """
        spec = self.description.chip
        single = isinstance(paths, str | os.PathLike) or is_content(paths)
        for path in cast(Iterable[ChipFile], [paths] if single else paths):
            if not isinstance(path, str | os.PathLike):
                yield from load_chips(path, spec, self.options)
                continue
            file = None
            for file in find_files(os.fspath(path), skipped):
                yield from load_chips(file, spec, self.options)
            if file is None:
                yield os.fspath(path), InvalidChipError("the folder holds no chip files")

    def predict_loaded(self, loaded: Iterable[Loaded]) -> Iterator[list[Result]]:
        """Judge named, fitted chips in batches."""
        return self.pipeline(self.judge, loaded)

    def pipeline(
        self, work: Callable[[list[_T]], _R], items: Iterable[_T], ahead: int = _AHEAD
    ) -> Iterator[_R]:
        """`work` on each batch of the items, with `ahead` items or two batches read meanwhile."""
        batches = self.batches(items)
        first = next(batches, [])
        if len(first) < self.batch or self.batch == 1:
            yield from map(work, chain([first] if first else [], batches))
        else:
            yield from overlapped(work, chain([first], batches), max(2, ahead // self.batch))

    def batches(self, items: Iterable[_T]) -> Iterator[list[_T]]:
        rest = iter(items)
        while batch := list(islice(rest, self.batch)):
            yield batch

    def fetch(self, fitted: Sequence[Floats], outputs: Sequence[str]) -> list[Floats]:
        """The named outputs for one batch of fitted chips."""
        backend = self.backend
        if this_thread.beside_reading and backend.concurrent and self._spared:
            backend = self._further("beside reading", lambda: self.model, self._spared)
        return backend.run(np.array(fitted).reshape(-1, *self._one[1:]), outputs)

    def judge(self, batch: Sequence[tuple[str | None, Floats | InvalidChipError]]) -> list[Result]:
        """One batch. Invalid chips stay out of the graph, so they cannot touch a neighbour."""
        valid = [chip for _, chip in batch if isinstance(chip, np.ndarray)]
        decided = map(self.decide, rows_of(self.fetch(valid, self.deciding)) if valid else [])
        results = []
        for path, chip in batch:
            results.append(next(decided) if isinstance(chip, np.ndarray) else self._invalid(chip))
            results[-1].path = path
        return results

    def look(self, batch: Sequence[Loaded]) -> list[Look]:
        """One batch of looks, not yet decided."""
        valid = [chip for _, chip in batch if isinstance(chip, np.ndarray)]
        rows = (
            row if math.isfinite(sum(row)) else InvalidChipError(NO_ANSWER)
            for row in (
                rows_of(self.fetch(valid, self.description.answer_outputs)) if valid else []
            )
        )
        return [
            (name, next(rows) if isinstance(chip, np.ndarray) else chip) for name, chip in batch
        ]

    def run(self, chips: Iterable[Chip], outputs: Sequence[str]) -> dict[str, Floats]:
        """Any of the graph's outputs, by name. An invalid chip raises InvalidChipError."""
        names = [outputs] if isinstance(outputs, str) else list(dict.fromkeys(outputs))
        known = self.description.outputs
        if not names or not set(names) <= set(known):
            raise SarError(f"cannot fetch {names}: the model's outputs are {', '.join(known)}")
        fitted = map(self._require_fit, _many(chips))
        parts = [self.fetch(batch, names) for batch in self.batches(fitted)]
        if not parts:
            raise SarError("there are no chips to run")
        return dict(zip(names, map(np.concatenate, zip(*parts, strict=True)), strict=True))

    def decide(self, row: list[float]) -> Result:
        """The result for one row of the outputs in `deciding`."""
        if not math.isfinite(sum(row)):
            return self._invalid(NO_ANSWER)
        model, best = self.description, int(row[_BEST_CLASS])
        classes, sets = model.classes, model.class_sets
        score, threshold = row[_SCORE], self.threshold.value
        return Result(
            "known" if is_known(score, threshold) else "unknown",
            self.model.hash,
            classes[best],
            row[_CONFIDENCE],
            row[_UNCERTAINTY] if model.evidential else None,
            row[_FEATURE_NORM],
            score,
            self.threshold.p_value(score),
            threshold=threshold,
            candidates=sets.among(classes, row[self._logits], best) if sets else [classes[best]],
        )

    def decide_looks(self, looks: Sequence[Look]) -> FusedResult:
        """The result for all the looks at one target."""
        if not looks:
            raise SarError("there are no looks to judge")
        rows = [row for _, row in looks if isinstance(row, list)]
        left_out = [f"{name}: {row}" for name, row in looks if not isinstance(row, list)]
        if rows:
            row, rivals = fuse(rows, self.description)
            result = self.decide(row)
            result.candidates = result.candidates and list(
                dict.fromkeys(result.candidates + rivals)
            )
        else:
            result = self._invalid(f"no look is valid ({left_out[0]})")
        return FusedResult(**result.to_dict(), looks=len(rows), left_out=left_out)

    def close(self) -> None:
        """Free the back end. Closing twice is harmless."""
        for each in (self._portable, *self._others.values()):
            each.close()

    def __enter__(self) -> "Recognizer":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _further(self, name: str, model: Callable[[], Runnable], threads: int) -> Backend:
        """Another back end of the same kind, opened on first use. `threads` is for `cpu`."""
        if name not in self._others:
            if (main := self.backend).closed:
                raise BackendError(f"the {main.name} back end is closed")
            settings = self._settings | ({"threads": threads} if main.concurrent else {})
            self._others.setdefault(name, PortableBackend(model(), main.name, settings))
        return self._others[name].get()

    def _fit(self, chip: Any) -> Floats | InvalidChipError:
        if type(chip) is not np.ndarray and (
            isinstance(chip, str | os.PathLike) or is_content(chip)
        ):
            (_, first), *more = islice(load_chips(chip, self.description.chip, self.options), 2)
            return InvalidChipError("it holds several chips: use predict_files") if more else first
        try:
            return fit_chip(chip, self.description.chip, self.options)
        except InvalidChipError as error:
            # Its traceback would keep the caller's pixels alive until the next collection.
            return error.with_traceback(None)

    def _require_fit(self, chip: Chip) -> Floats:
        if isinstance(fitted := self._fit(chip), InvalidChipError):
            raise fitted
        return fitted

    def _invalid(self, cause: InvalidChipError | str) -> Result:
        return Result("invalid", self.model.hash, error=str(cause))


def rows_of(outputs: Sequence[Floats]) -> list[list[float]]:
    """One row for each chip, of N×columns outputs side by side."""
    rows: list[list[float]] = (outputs[0] if len(outputs) == 1 else np.hstack(outputs)).tolist()
    return rows


def _many(chips: Iterable[_T]) -> Iterable[_T]:
    """Refuse one chip where many are due: each of its rows would count as a chip."""
    if isinstance(chips, str | os.PathLike) or is_content(chips):
        raise SarError(
            "this is one file or folder, not several chips: give it to predict or predict_files"
        )
    if isinstance(chips, np.ndarray) and chips.dtype != object and chips.ndim < 3 and chips.size:
        raise SarError(f"chips have shape N×H×W, and this is {chips.shape}: give one as [chip]")
    return chips
