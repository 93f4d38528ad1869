"""Shares and densities from matched scenes."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from sar_calib.evaluation.scenes.matching import Pair, at_threshold
from sar_calib.evaluation.scenes.scanning import MatchedScene
from sar_calib.metrics import Density, Rate

_CURVE_POINTS = 200


@dataclass(frozen=True)
class TargetRates:
    """Shares of all the targets of one class, or of several, whether found or not."""

    found: Rate
    right: Rate
    """Found, and kept as its own class."""
    called_unknown: Rate
    wrong_accepted: Rate
    """Found, and kept as another class."""


@dataclass(frozen=True)
class CurvePoint:
    objectness: float
    found: float
    """The share of all targets."""
    false_objects: float
    """In a unit of area."""


@dataclass(frozen=True)
class SceneCounts:
    area: float
    targets: int
    found: int
    false_objects: int


@dataclass(frozen=True)
class SceneFigures:
    """A figure is None if there is no target for it. Targets with no class are only in `found`."""

    objectness: float
    """The threshold at which an object comes back."""
    unit: Literal["km2", "Mpixel"]
    """Of every area and density: km2 if each scene's pixel spacing is known."""
    area: float
    found: Rate | None
    false_objects: Density
    false_known: Density
    """False objects that were accepted as a known class."""
    known: TargetRates | None
    unknown: TargetRates | None
    """Targets of the classes that the model lacks."""
    classes: dict[str, TargetRates]
    by_scene: dict[str, SceneCounts]
    curve: list[CurvePoint]


def summarise(
    scenes: Sequence[MatchedScene], classes: Collection[str], objectness: float, lowest: float
) -> SceneFigures:
    """At the threshold `objectness`, of scenes that were scanned down to `lowest`."""
    metric = all(scene.km2 for scene in scenes)
    by_scene, pairs = {}, []
    for scene in scenes:
        own = at_threshold(scene.pairs, objectness)
        found = [pair.answer is not None for pair in own if pair.truth]
        size = scene.km2 if metric and scene.km2 else scene.pixels / 1e6
        by_scene[scene.name] = SceneCounts(size, len(found), sum(found), len(own) - len(found))
        pairs += own
    area = sum(each.area for each in by_scene.values())
    true = [pair for pair in pairs if pair.truth]
    false = [pair for pair in pairs if not pair.truth]
    labels = sorted({pair.truth.label for pair in true if pair.truth})
    by_class = {label: _rates(true, {label}) for label in labels}
    return SceneFigures(
        objectness=objectness,
        unit="km2" if metric else "Mpixel",
        area=area,
        found=Rate.of(np.array([pair.answer is not None for pair in true])) if true else None,
        false_objects=Density.of(len(false), area),
        false_known=Density.of(sum(pair.named is not None for pair in false), area),
        known=_rates(true, classes),
        unknown=_rates(true, set(labels).difference(classes)),
        classes={label: rates for label, rates in by_class.items() if rates},
        by_scene=by_scene,
        curve=_curve([pair for scene in scenes for pair in scene.pairs], area, lowest, objectness),
    )


def _rates(pairs: Sequence[Pair], labels: Collection[str]) -> TargetRates | None:
    """Of the targets with one of these labels."""
    flags = []
    for pair in pairs:
        if pair.truth and pair.truth.label and pair.truth.label in labels:
            found, kept = pair.answer is not None, pair.named is not None
            right = pair.named == pair.truth.label
            flags.append((found, right, found and not kept, kept and not right))
    return TargetRates(*map(Rate.of, np.array(flags).T)) if flags else None


def _curve(pairs: Sequence[Pair], area: float, lowest: float, used: float) -> list[CurvePoint]:
    """As the threshold falls to `lowest`, with a point at the one `used`. Empty without targets."""
    true = np.sort([pair.objectness for pair in pairs if pair.truth])
    false = np.sort([pair.objectness for pair in pairs if not pair.truth])
    if not true.size:
        return []
    levels = {lowest, used}
    for values in (true[true >= lowest], false):
        step = max(1, -(-2 * len(values) // _CURVE_POINTS))
        levels.update(values[::-step].tolist())
    return [
        CurvePoint(level, float((true >= level).mean()), int((false >= level).sum()) / area)
        for level in sorted(levels, reverse=True)
    ]
