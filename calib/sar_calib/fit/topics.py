"""Chips that were taught to a trained model, and what calibration takes from them."""

from collections.abc import Iterable, Sequence
from dataclasses import astuple, dataclass, replace

import torch
from torch import Tensor

from sar_calib.fit.chip_set import ChipSet
from sar_calib.fit.network import Network
from sar_calib.fit.scores import Taught
from sar_runtime.description import ChipSpec, ClassFigures
from sar_runtime.model.class_sets import ClassSets

_NONE = ClassFigures(0, 0, 0)


@dataclass(frozen=True)
class Topic:
    """One class's chips in one lesson, and how they did in cross-validation."""

    name: str
    hashes: tuple[str, ...]
    score: str
    """The score that it was cross-validated with."""
    offset: float = 0.0
    """What a chip that resembles these gains in score."""
    shortfall: float = 0.0
    """How much more would keep the promised share, but would let unknowns in."""
    figures: ClassFigures = _NONE
    gaps: tuple[float, ...] = ()
    """As `ClassSets.gaps`."""

    def read(self, network: Network, training: ChipSet, spec: ChipSpec) -> Taught:
        own = set(self.hashes)
        rows = torch.tensor([row for row, digest in enumerate(training.hashes) if digest in own])
        views = with_mirror_images(training.chips[rows], spec)
        return Taught(rows, network.read(views).feature, self.offset)


def with_mirror_images(chips: Tensor, spec: ChipSpec) -> Tensor:
    """N chips, and then each flipped about the range axis.

    Most targets are nearly symmetric, so the flip shows one from the opposite aspect.
    """
    return torch.cat([chips, chips.flip(2 if (spec.input_direction or 0) % 180 else 3)])


def figures_by_class(topics: Iterable[Topic]) -> dict[str, ClassFigures]:
    totals: dict[str, ClassFigures] = {}
    for topic in topics:
        counts = astuple(totals.get(topic.name, _NONE)), astuple(topic.figures)
        totals[topic.name] = ClassFigures(*map(sum, zip(*counts, strict=True)))
    return totals


def with_topics(sets: ClassSets, topics: Sequence[Topic]) -> ClassSets:
    """The candidates, set on the held-out chips and the cross-validated ones together."""
    gaps = sorted([*sets.gaps, *(gap for topic in topics for gap in topic.gaps)])
    chips = sets.chips + sum(topic.figures.chips for topic in topics)
    return replace(sets, chips=chips, gaps=tuple(gaps)).moved(sets.coverage)
