"""What a model's sets of candidate classes come to on known chips."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from sar_calib.metrics import Rate
from sar_calib.sets.scoring import ScoredSet
from sar_runtime.description import LOGITS, Description


@dataclass(frozen=True)
class CandidateRates:
    """Of the valid chips of one class, or of all."""

    coverage: Rate
    """The candidates hold the true class, whether the chip is kept or not."""
    missing_accepted: Rate
    """The chip is kept, and they do not."""
    mean_size: float
    single: Rate | None
    """Of the kept chips, those with one candidate. None if none is kept."""

    @classmethod
    def of(
        cls, covered: NDArray[np.bool_], sizes: NDArray[np.int_], kept: NDArray[np.bool_]
    ) -> "CandidateRates":
        single = Rate.of(sizes[kept] == 1) if kept.any() else None
        return cls(Rate.of(covered), Rate.of(kept & ~covered), float(sizes.mean()), single)


def candidates_of(answers: ScoredSet, description: Description) -> Sequence[list[str]]:
    """Each chip's, as `Recognizer` gives them."""
    classes, best = description.classes, answers.column("best_class").astype(int).tolist()
    if (sets := description.class_sets) is None:
        return [[classes[index]] for index in best]
    rows = zip(answers.outputs[LOGITS].tolist(), best, strict=True)
    return [sets.among(classes, *row) for row in rows]
