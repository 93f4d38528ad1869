"""Scan a folder of scenes, and match what comes back with the truth."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from sar_calib.evaluation.scenes.matching import Pair, match
from sar_calib.evaluation.scenes.truth import Truth, assign
from sar_calib.sets.folders import Skipped, relative
from sar_calib.sets.scoring import Invalid
from sar_runtime.errors import SarError
from sar_runtime.recognizer import Recognizer
from sar_runtime.scenes.target import SceneSummary, Target

_NAMES_SHOWN = 3


@dataclass(frozen=True)
class MatchedScene:
    name: str
    """Below the folder given."""
    path: str
    pixels: int
    km2: float | None
    pairs: list[Pair]
    """Down to the lowest objectness of the curve."""


class Scanned(NamedTuple):
    scenes: list[MatchedScene]
    invalid: list[Invalid]
    warnings: list[str]


def scan_and_match(
    recognizer: Recognizer,
    folder: Path,
    truth: dict[str, list[Truth]],
    radius: float,
    objectness: float,
    workers: int | None,
    skipped: Skipped | None,
) -> Scanned:
    """A scene that fails half way is invalid as a whole. At least one scene is valid."""
    summaries: list[SceneSummary] = []
    answers: defaultdict[str | None, list[Target]] = defaultdict(list)
    for target in recognizer.scan(
        folder, objectness=objectness, workers=workers, on_scene=summaries.append, skipped=skipped
    ):
        answers[target.path].append(target)
    truths, missing = assign(truth, [each.path for each in summaries])
    scenes, invalid = [], []
    for each in summaries:
        if error := each.error or (None if each.pixels else "it holds nothing but no-data"):
            invalid.append(Invalid(each.path, error))
            continue
        _require_inside(truths[each.path], each)
        pairs = match(truths[each.path], answers[each.path], radius)
        name = relative(each.path, folder)
        scenes.append(MatchedScene(name, each.path, each.pixels, each.km2, pairs))
    if not scenes:
        raise SarError(f"no scene can be scanned: {invalid[0].path}: {invalid[0].error}")
    if truth and len(missing) == len(truth):
        first = truth[missing[0]][0]
        raise SarError(
            f"{first.where}: neither {missing[0]} nor any other scene of the truth is in {folder}, "
            f"which holds {_some([scene.name for scene in scenes])}"
        )

    warnings = []
    if missing:
        warnings.append(
            f"scenes of the truth that the folder lacks are left out ({len(missing):,}): "
            + _some([name.replace("\\", "/").rpartition("/")[2] for name in missing])
        )
    if empty := [scene.name for scene in scenes if not truths[scene.path]]:
        warnings.append(
            "scenes that the truth does not name are taken for empty, so all that is found in them "
            f"counts as false ({len(empty):,}): {_some(empty)}"
        )
    return Scanned(scenes, invalid, warnings)


def _require_inside(truths: Sequence[Truth], scene: SceneSummary) -> None:
    rows, columns = scene.shape
    for each in truths:
        if not (-1 < each.row <= rows and -1 < each.column <= columns):
            raise SarError(
                f"{each.where}: row {each.row:g}, column {each.column:g} is outside {scene.path}, "
                f"which has {rows} rows and {columns} columns"
            )


def _some(names: Sequence[str]) -> str:
    return ", ".join([*names[:_NAMES_SHOWN], *["…"] * (len(names) > _NAMES_SHOWN)])
