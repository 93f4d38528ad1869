"""Scan scene after scene: one thread reads and keeps the order, and the others do the rest."""

import logging
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, cast

from sar_runtime.backends.base import MAX_THREADS, default_threads
from sar_runtime.chips import Skipped
from sar_runtime.chips.readers import fault
from sar_runtime.chips.readers.windows import NamedWindows, Windows
from sar_runtime.errors import InvalidChipError, SarError, option
from sar_runtime.progress import Progress
from sar_runtime.scenes.peaks import Places
from sar_runtime.scenes.search import Found, Part, Search
from sar_runtime.scenes.sources import Scenes, is_single, open_scenes
from sar_runtime.scenes.target import SceneSummary, Target

if TYPE_CHECKING:
    from sar_runtime.recognizer import PathLike, Recognizer
    from sar_runtime.scenes.mask import Mask
    from sar_runtime.scenes.points import Point
    from sar_runtime.writing.chip_folder import ChipFolder
    from sar_runtime.writing.outputs import Output

_log = logging.getLogger(__name__)
_AHEAD_BYTES, _AHEAD_PARTS = 12 << 20, 5
"""The most that is read ahead for each worker."""
_Outcome = Future[Found] | InvalidChipError | None
"""Of a part of a scene. Or what spoilt the scene, or None at its end."""


@dataclass
class _Run:
    """A scene that is under way."""

    summary: SceneSummary
    search: Search | None = None
    places: Places | None = None
    progress: Progress | None = None
    pixels: float = 0.0
    drawn: list[Target] = field(default_factory=list)


class Scanner:
    """See `Recognizer.scan`. It raises for a bad setting now, before any scene is read.

    No output may replace or lie among the `inputs`. `quiet` reports no progress.
    """

    def __init__(
        self,
        recognizer: "Recognizer",
        inputs: "Sequence[PathLike]" = (),
        *,
        objectness: float | None = None,
        mask: "PathLike | None" = None,
        at: "PathLike | None" = None,
        chips: bool = False,
        save_chips: "PathLike | None" = None,
        picture: "PathLike | None" = None,
        workers: int | None = None,
        on_scene: Callable[[SceneSummary], None] | None = None,
        quiet: bool = False,
    ) -> None:
        if objectness is not None and not 0 < objectness <= 1:
            raise SarError(f"{option('objectness')} is above 0 and at most 1, not {objectness}")
        if objectness is not None and at is not None:
            raise SarError(f"{option('at')} takes the finder's place, so it has no objectness")
        if workers is not None and not 1 <= workers <= MAX_THREADS:
            raise SarError(f"workers must be from 1 to {MAX_THREADS}, and is {workers}")
        self._recognizer, self._chips, self._on_scene = recognizer, chips, on_scene
        self._workers, self._quiet = workers or default_threads(MAX_THREADS), quiet
        self._points: list[Point] | None = None
        self._mask: Mask | None = None
        self._folder: ChipFolder | None = None
        self._picture: Output | None = None
        self._scenes = 0
        self._unmet: set[str] = set()
        # Each of these is imported only if it is used, as it slows the start.
        if at is None:
            self._finder = recognizer.model.finder().spec
            self._threshold = objectness or self._finder.threshold
            _ = recognizer.finder
        else:
            from sar_runtime.scenes.points import read_points

            self._points = read_points(at)
            self._unmet = {point.scene for point in self._points if point.scene}
        if mask is not None:
            from sar_runtime.scenes import mask as masks

            self._mask = masks.Mask(mask)
        if picture is not None:
            from sar_runtime.scenes.picture import PICTURE
            from sar_runtime.writing import outputs

            self._picture = outputs.Output(Path(picture), PICTURE, map(Path, inputs))
        if save_chips is not None:
            from sar_runtime.writing import chip_folder

            self._folder = chip_folder.ChipFolder(save_chips, recognizer.description.chip, inputs)

    def scan(self, scenes: Scenes, skipped: Skipped | None = None) -> Iterator[Target]:
        # An iterator may wait for its next scene, or write it over the last: finish that first.
        ready = is_single(scenes) or isinstance(scenes, Sequence)
        for group in [scenes] if ready else cast(Iterable[Scenes], scenes):
            for targets in self.predict_loaded(self.load(group, skipped)):
                yield from targets
        self.report_unmet()

    def load(self, scenes: Scenes, skipped: Skipped | None = None) -> Iterator[NamedWindows]:
        recognizer = self._recognizer
        return open_scenes(scenes, recognizer.description.chip, recognizer.options, skipped)

    def predict_loaded(self, loaded: Iterable[NamedWindows]) -> Iterator[list[Target]]:
        """The targets of one part after another, in an order that no thread's pace changes."""
        waiting: deque[tuple[_Run, _Outcome]] = deque()
        pool, current = ThreadPoolExecutor(self._workers, "tile"), None
        try:
            for run, part in self._parts(loaded):
                waiting.append((run, pool.submit(part) if callable(part) else part))
                most = self._most_waiting(run)
                while waiting and (len(waiting) > most or _done(waiting[0][1])):
                    current, outcome = waiting.popleft()
                    yield from self._take(current, outcome)
            while waiting:
                current, outcome = waiting.popleft()
                yield from self._take(current, outcome)
        finally:
            pool.shutdown(cancel_futures=True)
            if current and current.progress and not current.progress.finished:
                current.progress.__exit__()

    def report_unmet(self) -> None:
        """Warn of the user's points whose scene has not been seen."""
        if self._unmet:
            more = f" and {len(self._unmet) - 1:,} more" * (len(self._unmet) > 1)
            _log.warning(f"points name a scene that was not scanned: {min(self._unmet)}{more}")

    def _most_waiting(self, run: _Run) -> int:
        """Enough parts to keep the workers busy while more rows are decoded, if they are small."""
        size = run.search.part_bytes if run.search else 0
        each = min(_AHEAD_BYTES // size, _AHEAD_PARTS) if size else 2
        return max(each, 1) * self._workers

    def _parts(
        self, loaded: Iterable[NamedWindows]
    ) -> Iterator[tuple[_Run, Part | InvalidChipError | None]]:
        for name, image in loaded:
            run = _Run(SceneSummary(name))
            self._scenes += 1
            points = self._points_of(name)
            try:
                if isinstance(image, InvalidChipError):
                    raise image
                for part in self._begin(run, image, points):
                    yield run, part
                    if run.summary.error:
                        break
            except Exception as error:
                yield run, fault(error, "image")
            yield run, None

    def _points_of(self, name: str) -> "list[Point] | None":
        if self._points is None:
            return None
        from sar_runtime.scenes.points import for_scene

        points = for_scene(self._points, name)
        self._unmet -= {point.scene for point in points}
        return points

    def _begin(self, run: _Run, image: Windows, points: "list[Point] | None") -> Iterator[Part]:
        run.summary.shape = image.shape
        wanted = self._chips or self._folder is not None
        run.search = search = Search(self._recognizer, image, self._mask, wanted)
        if self._picture and self._scenes == 1:
            from sar_runtime.scenes.picture import Picture

            search.picture = Picture(image.shape)
        elif self._picture and self._scenes == 2:
            _log.warning(f"{self._picture.path} is for the first scene only")
        if points is None:
            run.places = Places(self._finder)
            count, parts = search.tiles(self._threshold)
        else:
            count, parts = search.points(points)
        if not self._quiet:
            run.progress = Progress("tiles" if points is None else "batches", count)
        return parts

    def _take(self, run: _Run, outcome: _Outcome) -> Iterator[list[Target]]:
        summary = run.summary
        if outcome is None:
            self._end(run)
        if outcome is None or summary.error:
            return
        try:
            if isinstance(outcome, InvalidChipError):
                raise outcome
            targets, finds, pixels = outcome.result()
        except InvalidChipError as error:
            summary.error, model = str(error), self._recognizer.model.hash
            yield [Target("invalid", model, path=summary.path, error=summary.error)]
            return
        if places := run.places:
            pairs = zip(targets, finds, strict=True)
            targets = [target for target, find in pairs if places.claim(find) is find]
        for target in targets:
            target.path = summary.path
            if self._folder:
                self._folder.save(target)
            target.chip = target.chip if self._chips else None
        run.pixels += pixels
        summary.targets += len(targets)
        if run.search and run.search.picture:
            run.drawn += targets
        if run.progress:
            run.progress.advance()
        if targets:
            yield list(targets)

    def _end(self, run: _Run) -> None:
        summary = run.summary
        if run.progress:
            run.progress.__exit__()
        if search := run.search:
            summary.pixels = round(run.pixels)
            summary.km2 = search.scene.pixel_m2 and summary.pixels * search.scene.pixel_m2 / 1e6
            if self._picture and search.picture and not summary.error:
                self._picture.write(search.picture.png(run.drawn, search.scene.chip_side))
        if self._on_scene:
            self._on_scene(summary)


def graph_threads(backend: str, threads: int | None) -> int | None:
    """For a scan's `Recognizer`: on the CPU, tiles side by side use the cores better."""
    return 1 if backend in ("auto", "cpu") else threads


def _done(outcome: _Outcome) -> bool:
    return not isinstance(outcome, Future) or outcome.done()
