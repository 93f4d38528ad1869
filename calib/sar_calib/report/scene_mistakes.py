"""What a scan got most wrong, with thumbnails."""

import heapq
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from sar_calib.evaluation.scenes import SceneEvaluation
from sar_calib.evaluation.scenes.matching import Pair
from sar_calib.evaluation.scenes.scanning import MatchedScene
from sar_calib.report.mistakes import SHOWN, Gallery, thumbnail
from sar_runtime.chips import Floats
from sar_runtime.chips.readers.windows import Windows
from sar_runtime.errors import InvalidChipError
from sar_runtime.scenes.scene import Scene, overlap
from sar_runtime.scenes.sources import open_scenes

_MISSED, _FALSE_KNOWN = "Targets missed", "False objects named as a known class"
_FALSE, _WRONG = "False objects called unknown", "Targets wrong and accepted"
_REJECTED = "Known targets called unknown"


@dataclass(frozen=True, eq=False)
class SceneMistake:
    scene: MatchedScene
    row: float
    column: float
    truth: str
    answer: str
    note: str
    gap: float
    """From the threshold that decided it."""


def worst_in_scenes(result: SceneEvaluation) -> list[Gallery[SceneMistake]]:
    """For each kind of mistake, those that lie farthest from the threshold."""
    kinds: dict[str, list[SceneMistake]] = {
        title: []
        for title, possible in (
            (_MISSED, result.found),
            (_FALSE_KNOWN, True),
            (_FALSE, True),
            (_WRONG, result.classes),
            (_REJECTED, result.known),
        )
        if possible
    }
    for scene in result.answers:
        for pair in scene.pairs:
            if found := _mistake(result, scene, pair):
                kinds[found[0]].append(found[1])
    worst = {title: heapq.nlargest(SHOWN, each, lambda m: m.gap) for title, each in kinds.items()}
    pictures = dict(_thumbnails(result, [m for each in worst.values() for m in each]))
    return [
        Gallery(title, len(kinds[title]), [(m, pictures.get(m)) for m in each])
        for title, each in worst.items()
    ]


def _mistake(
    result: SceneEvaluation, scene: MatchedScene, pair: Pair
) -> tuple[str, SceneMistake] | None:
    truth, answer, named = pair.truth, pair.answer, pair.named
    objectness = max(pair.objectness, 0)
    note, gap = f"objectness {objectness:.3g}", abs(objectness - result.objectness)
    if not answer or objectness < result.objectness:
        if not truth:
            return None
        label, note = truth.label or "target", note if answer else "no object near"
        return _MISSED, SceneMistake(scene, truth.row, truth.column, label, "nothing", note, gap)
    if not truth:
        kind = _FALSE_KNOWN if named else _FALSE
    elif truth.label and named not in (None, truth.label):
        kind = _WRONG
    elif truth.label in result.description.classes and not named:
        kind = _REJECTED
    else:
        return None
    if kind != _FALSE and answer.score is not None:
        note = f"score {answer.score:.4g}"
        gap = abs(answer.score - result.description.threshold.value)
    place = answer.row or 0, answer.column or 0
    label = truth.label if truth else "nothing"
    return kind, SceneMistake(scene, *place, label, named or "unknown", note, gap)


def _thumbnails(
    result: SceneEvaluation, mistakes: Sequence[SceneMistake]
) -> Iterator[tuple[SceneMistake, str]]:
    """Of those whose files can still be read."""
    by_scene = defaultdict(list)
    for mistake in mistakes:
        by_scene[mistake.scene.path].append(mistake)
    for path, own in by_scene.items():
        # A scene of a stack is named by its file and an index.
        file = path if Path(path).exists() else path.rpartition("[")[0] or path
        for name, image in open_scenes(file, result.description.chip, result.options):
            if name != path or isinstance(image, InvalidChipError):
                continue
            with suppress(InvalidChipError, OSError):
                scene = Scene(image, result.description, result.options)
                for mistake in own:
                    with suppress(InvalidChipError):
                        yield mistake, thumbnail(_chip(scene, image, mistake))


def _chip(scene: Scene, image: Windows, at: SceneMistake) -> Floats:
    cut = scene.around(at.row, at.column)
    window = overlap(cut, (slice(0, scene.shape[0]), slice(0, scene.shape[1])))
    return scene.chip(scene.band(image.read(*window).pixels), window, cut, margin=True)
