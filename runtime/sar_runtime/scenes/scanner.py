"""Scan scenes: one thread reads, and the others each take a tile from its pixels to its targets."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import fields
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from sar_runtime.backends.base import MAX_THREADS
from sar_runtime.chips import Floats
from sar_runtime.chips.layout import Pixels
from sar_runtime.chips.readers import fault
from sar_runtime.chips.readers.windows import NamedWindows, Windows
from sar_runtime.errors import InvalidChipError, SarError, option
from sar_runtime.model.finder import OUTPUTS
from sar_runtime.progress import Progress
from sar_runtime.result import Result
from sar_runtime.scenes.peaks import Find, Places, finds_in, slack
from sar_runtime.scenes.scene import Scene, within
from sar_runtime.scenes.slabs import read_tiles
from sar_runtime.scenes.target import SceneSummary, Target
from sar_runtime.scenes.tiles import Grid, Tile

if TYPE_CHECKING:
    from sar_runtime.recognizer import Recognizer

_RESULT = [each.name for each in fields(Result)]


class _Found(NamedTuple):
    targets: list[tuple[Find, Target]]
    pixels: float


class _Run:
    """A scene that is under way."""

    def __init__(self, name: str, places: Places) -> None:
        self.summary = SceneSummary(name)
        self.places = places
        self.pixels = 0.0
        self.pixel_m2: float | None = None
        self.progress = Progress("tiles", 0)


_Job = Callable[[], _Found] | InvalidChipError | None
"""A part of a scene, what spoilt the scene, or its end."""


class Scanner:
    """See `Recognizer.scan`."""

    def __init__(
        self,
        recognizer: "Recognizer",
        objectness: float | None = None,
        chips: bool = False,
        workers: int | None = None,
        on_scene: Callable[[SceneSummary], None] | None = None,
    ) -> None:
        self._recognizer, self._chips, self._on_scene = recognizer, chips, on_scene
        self._finder = recognizer.model.finder().spec
        if objectness is not None and not 0 < objectness <= 1:
            raise SarError(f"{option('objectness')} is above 0 and at most 1, not {objectness}")
        if workers is not None and not 1 <= workers <= MAX_THREADS:
            raise SarError(f"workers must be from 1 to {MAX_THREADS}, and is {workers}")
        self._threshold = objectness or self._finder.threshold
        self._workers = workers or usable_cores()
        self._backend = recognizer.finder

    def scan(self, scenes: Iterable[NamedWindows]) -> Iterator[list[Target]]:
        """The targets of one tile after another, in an order that no thread's pace changes."""
        waiting: deque[tuple[_Run, Future[_Found] | InvalidChipError | None]] = deque()
        with ExitStack() as stack:
            pool = ThreadPoolExecutor(self._workers, "tile")
            stack.callback(pool.shutdown, cancel_futures=True)
            stack.callback(lambda: waiting and waiting[0][0].progress.__exit__())
            for run, job in self._jobs(scenes):
                waiting.append((run, pool.submit(job) if callable(job) else job))
                while waiting and (len(waiting) > 2 * self._workers + 1 or _is_done(waiting[0][1])):
                    yield from self._take(*waiting.popleft())
            while waiting:
                yield from self._take(*waiting.popleft())

    def _jobs(self, scenes: Iterable[NamedWindows]) -> Iterator[tuple[_Run, _Job]]:
        for name, image in scenes:
            run = _Run(name, Places(self._finder))
            try:
                if isinstance(image, InvalidChipError):
                    raise image
                for job in self._parts(run, image):
                    yield run, job
                    if run.summary.error:
                        break
            except Exception as error:
                yield run, fault(error, "image")
            yield run, None

    def _parts(self, run: _Run, image: Windows) -> Iterator[Callable[[], _Found]]:
        recognizer = self._recognizer
        run.summary.shape = image.shape
        scene = Scene(
            image, recognizer.description.chip, recognizer.options, self._finder.chip_side
        )
        run.pixel_m2 = scene.pixel_m2
        grid = Grid(scene.shape, scene.warp, self._finder)
        tiles = grid.tiles(slack(self._finder), (scene.cut[0] // 2 + 1, scene.cut[1] // 2 + 1))
        run.progress.total = len(tiles)
        for tile, pixels in read_tiles(image, tiles, scene.pixel_bytes):
            yield partial(self._search, scene, grid, tile, pixels)

    def _search(self, scene: Scene, grid: Grid, tile: Tile, pixels: Pixels) -> _Found:
        band = scene.band(pixels)
        amplitude = scene.amplitude(band[within(grid.seen(tile), tile.window)])
        if amplitude is None:
            return _Found([], 0)
        laid = grid.lay(amplitude, tile)
        missing = np.isnan(laid)
        area = missing[tile.own].size - np.count_nonzero(missing[tile.own])
        if not area:
            return _Found([], 0)
        usable = None
        if missing.any():
            usable = ~missing
            np.copyto(laid, laid.mean(where=usable), where=missing)
        objectness, offset = self._backend.run(laid[None, None], OUTPUTS)
        finds, chips, places = [], [], []
        for find in finds_in(
            objectness[0, 0], offset[0], usable, tile.own, self._finder, self._threshold
        ):
            find = Find(find.row + tile.corner[0], find.column + tile.corner[1], find.objectness)
            row, column = grid.to_scene(np.array([find[:2]]))[0].tolist()
            try:
                chips.append(scene.chip(band, tile.window, scene.around(row, column), self._chips))
            except InvalidChipError:
                continue  # It is the edge of no-data, or lies too far over it to be judged.
            finds.append(find)
            places.append((row, column))
        targets = self._judge(chips, places)
        for find, target in zip(finds, targets, strict=True):
            target.objectness = find.objectness
        return _Found(list(zip(finds, targets, strict=True)), area * grid.pixel_area)

    def _judge(
        self, chips: Sequence[Floats | InvalidChipError], places: Sequence[tuple[float, float]]
    ) -> list[Target]:
        recognizer = self._recognizer
        size = recognizer.description.chip.size
        centres = ((None, _centre(chip, size)) for chip in chips)
        results = (
            each for batch in recognizer.batches(centres) for each in recognizer.judge(batch)
        )
        return [
            Target(
                **{name: getattr(result, name) for name in _RESULT},
                row=round(row - 0.5, 2),
                column=round(column - 0.5, 2),
                chip=chip if self._chips and isinstance(chip, np.ndarray) else None,
            )
            for result, chip, (row, column) in zip(results, chips, places, strict=True)
        ]

    def _take(
        self, run: _Run, job: "Future[_Found] | InvalidChipError | None"
    ) -> Iterator[list[Target]]:
        summary = run.summary
        if job is None:
            run.progress.__exit__()
            summary.pixels = round(run.pixels)
            summary.km2 = run.pixel_m2 and summary.pixels * run.pixel_m2 / 1e6
            if self._on_scene:
                self._on_scene(summary)
            return
        if summary.error:
            return
        try:
            if isinstance(job, InvalidChipError):
                raise job
            found = job.result()
        except InvalidChipError as error:
            summary.error = str(error)
            model = self._recognizer.model.hash
            yield [Target("invalid", model, path=summary.path, error=summary.error)]
            return
        run.progress.advance()
        run.pixels += found.pixels
        targets = [target for find, target in found.targets if run.places.claim(find) is find]
        for target in targets:
            target.path = summary.path
        summary.targets += len(targets)
        if targets:
            yield targets


def usable_cores() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(cores or 1, MAX_THREADS)


def _is_done(job: object) -> bool:
    return not isinstance(job, Future) or job.done()


def _centre(chip: Floats | InvalidChipError, size: int) -> Floats | InvalidChipError:
    if isinstance(chip, InvalidChipError):
        return chip
    margin = (len(chip) - size) // 2
    return chip[margin : margin + size, margin : margin + size]
