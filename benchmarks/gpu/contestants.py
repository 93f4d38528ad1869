"""What is timed: from pixels in memory to decisions, for one chip, a batch and a scene."""

import traceback
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
from PIL import Image

from sar_runtime import Recognizer
from sar_runtime.backends import Backend
from sar_runtime.description import SUMMARY, SUMMARY_COLUMNS

from ..speed.contestants import BATCH
from ..speed.plain import Pixels, cropped
from ..speed.turns import Contestant, Job

Peer = Callable[[Path, str], tuple[Backend, Backend]]
"""Opens the classifier and the finder of a folder on a device."""
_SCORE = SUMMARY_COLUMNS.index("score")


def scene(folder: Path) -> Pixels:
    return np.tile(np.asarray(Image.open(min(folder.glob("chips/scenes/*.png")))), (4, 4))


def ours(folder: Path, file: str, backend: str) -> Contestant:
    recognizer, chips = Recognizer(folder / file, backend, cache=folder / "engines"), _chips(folder)
    classes = recognizer.description.classes
    named = [classes.index(str(each.best_class)) for each in recognizer.predict_batch(chips)]
    return Contestant(
        _jobs(folder, recognizer.predict, recognizer.predict_batch, recognizer), named
    )


def peer(folder: Path, start: Peer, device: str) -> Contestant:
    """Chips are cropped and decided as a user would write it. Scenes take our tiles and merging."""
    classifier, tiles = start(folder, device)

    class Borrowed(Recognizer):
        backend = property(lambda _: classifier)
        finder = property(lambda _: tiles)

    scanner = Borrowed(folder / "model.onnx", "cpu", 1)
    side, threshold = scanner.description.chip.size, scanner.threshold.value

    def decide(batch: Pixels) -> list[tuple[int, bool]]:
        (summary,) = classifier.run(batch, [SUMMARY])
        return [(int(row[0]), row[_SCORE] >= threshold) for row in summary.tolist()]

    def many(some: Sequence[Pixels]) -> list[tuple[int, bool]]:
        return decide(np.stack([cropped(chip, side) for chip in some]))

    jobs = _jobs(folder, lambda chip: decide(cropped(chip, side)[None]), many, scanner)
    return Contestant(jobs, [best for best, _ in many(_chips(folder))])


def or_nothing(build: Callable[[], Contestant]) -> Contestant:
    """One that fails must not cost the others their figures."""
    try:
        contestant = build()
        for call, inputs in contestant.jobs.values():
            call(inputs[0])
    except Exception:
        traceback.print_exc()
        return Contestant({})
    return contestant


def _chips(folder: Path) -> list[Pixels]:
    paths = sorted(folder.glob("chips/test/*/*.png"))
    chosen = np.linspace(0, len(paths) - 1, BATCH, dtype=int)
    return [np.asarray(Image.open(paths[index])) for index in chosen]


def _jobs(
    folder: Path,
    one: Callable[[Pixels], object],
    many: Callable[[Sequence[Pixels]], object],
    scanner: Recognizer,
) -> dict[str, Job]:
    chips = _chips(folder)
    return {
        "one": (one, chips),
        "batch": (many, [chips]),
        "scene": (lambda pixels: list(scanner.scan(pixels)), [scene(folder)]),
    }
