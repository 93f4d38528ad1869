"""Pair the objects that a scan gave with the true targets."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from sar_calib.evaluation.scenes.truth import Truth
from sar_runtime.scenes.target import Target


@dataclass(frozen=True, slots=True)
class Pair:
    """A target and the object that found it. A missed target or a false object stands alone."""

    truth: Truth | None
    answer: Target | None

    @property
    def objectness(self) -> float:
        return (self.answer.objectness or 0.0) if self.answer else -np.inf

    @property
    def named(self) -> str | None:
        """The known class that it was accepted as."""
        return self.answer.best_class if self.answer and self.answer.decision == "known" else None


def match(truths: Sequence[Truth], answers: Sequence[Target], radius: float) -> list[Pair]:
    """From the highest objectness down, each object takes the nearest free target in `radius`.

    In that order a weaker object never changes a stronger one's pair, so one matching serves every
    threshold.
    """
    places = np.array([(each.row, each.column) for each in truths]).reshape(-1, 2)
    free = np.ones(len(truths), bool)
    pairs = []
    for answer in sorted(answers, key=lambda each: -(each.objectness or 0)):
        away = np.hypot(*(places - np.array([answer.row, answer.column])).T)
        truth = None
        if (near := np.flatnonzero(free & (away <= radius))).size:
            nearest = near[away[near].argmin()]
            truth, free[nearest] = truths[nearest], False
        pairs.append(Pair(truth, answer))
    return pairs + [Pair(truths[index], None) for index in np.flatnonzero(free).tolist()]


def at_threshold(pairs: Sequence[Pair], objectness: float) -> list[Pair]:
    """The pairs that a scan at this threshold would have given."""
    return [
        pair if pair.objectness >= objectness else Pair(pair.truth, None)
        for pair in pairs
        if pair.truth or pair.objectness >= objectness
    ]
