"""Measure an exported model on whole scenes whose targets are known."""

import math
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from sar_calib.evaluation import as_json
from sar_calib.evaluation.scenes.figures import SceneFigures, summarise
from sar_calib.evaluation.scenes.scanning import MatchedScene, scan_and_match
from sar_calib.evaluation.scenes.truth import read_truth
from sar_calib.sets.folders import Folder, Skipped
from sar_calib.sets.scoring import Invalid, open_model, open_recognizer
from sar_runtime.chips import ReadOptions
from sar_runtime.description import Description, spacing_pair
from sar_runtime.errors import SarError, option
from sar_runtime.model.file import ModelFile
from sar_runtime.model.weaknesses import weaknesses

RADIUS = 32.0
_LOWEST = 0.05
"""The objectness at which the curve ends."""


@dataclass(frozen=True)
class SceneEvaluation(SceneFigures):
    """What a scan finds in some scenes, against their truth."""

    model: str
    backend: str
    radius: float
    invalid: list[Invalid]
    """Scenes that could not be scanned. They and their targets are in none of the figures."""
    warnings: list[str]
    description: Description = field(repr=False, compare=False)
    folder: Path = field(repr=False, compare=False)
    options: ReadOptions = field(repr=False, compare=False)
    answers: list[MatchedScene] = field(repr=False, compare=False)
    """Each valid scene's objects, paired with its targets."""

    def to_json(self) -> str:
        """The figures, without `description`, `folder`, `options` and `answers`."""
        return as_json(self)


def evaluate_scenes(
    model: Folder | ModelFile,
    scenes: Folder,
    truth: Folder,
    *,
    radius: float = RADIUS,
    objectness: float | None = None,
    options: ReadOptions | None = None,
    skipped: Skipped | None = None,
    **backend: Any,
) -> SceneEvaluation:
    """Scan a folder of scenes. `truth` has the columns scene, column, row and optionally class.

    An object finds one target within `radius` of the scene's pixels. `objectness` replaces the
    finder's threshold. For a model that records no spacing, that of `options` only gives the area.
    The rest are those of `evaluate`.
    """
    file, folder, options = open_model(model), Path(scenes), options or ReadOptions()
    description, own = file.description, file.finder().spec.threshold
    objectness = own if objectness is None else objectness
    if not 0 < radius < math.inf:
        raise SarError(f"{option('radius')} is a positive number of pixels, not {radius:g}")
    if not 0 < objectness <= 1:
        raise SarError(f"{option('objectness')} is above 0 and at most 1, not {objectness:g}")
    if not folder.exists():
        raise SarError(f"{folder} does not exist")
    targets, lowest = read_truth(truth), min(_LOWEST, objectness)
    if spacing := None if description.chip.pixel_spacing else options.pixel_spacing:
        options = replace(options, pixel_spacing=None)
    with open_recognizer(file, options, backend) as recognizer:
        matched, invalid, warnings = scan_and_match(
            recognizer, folder, targets, radius, lowest, backend.get("threads"), skipped
        )
        name = recognizer.backend.name
    if spacing:
        matched = with_spacing(matched, math.prod(spacing_pair(spacing)))
        warnings.append(
            "the model records no pixel spacing, so the scenes are taken at their size, and "
            f"{option('pixel_spacing')} only gives their area"
        )
    figures = summarise(matched, description.classes, objectness, lowest)
    return SceneEvaluation(
        **vars(figures),
        model=file.hash,
        backend=name,
        radius=radius,
        invalid=invalid,
        warnings=[*weaknesses(description), *warnings, *_warnings(figures, description)],
        description=description,
        folder=folder,
        options=options,
        answers=matched,
    )


def with_spacing(scenes: list[MatchedScene], pixel_m2: float) -> list[MatchedScene]:
    """The same scenes, with this many square metres to a pixel."""
    return [replace(each, km2=each.pixels * pixel_m2 / 1e6) for each in scenes]


def _warnings(figures: SceneFigures, description: Description) -> list[str]:
    warnings = []
    if figures.unit != "km2":
        warnings.append(
            "a scene's pixel spacing is unknown, so false objects are counted a Mpixel: "
            f"{option('pixel_spacing')} gives them a km²"
        )
    if figures.unknown and not figures.known:
        warnings.append(
            "the truth has none of the model's classes, so all its targets count as unknown. "
            f"The model's are {', '.join(description.classes)}"
        )
    return warnings
