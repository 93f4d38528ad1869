"""Split-conformal sets of classes: those that a chip's logits cannot rule out.

A class's gap is how far its logit lies below the largest. A set holds every class whose gap is
within a margin, which is a quantile of the true class's gaps on the calibration chips. Logits keep
the classes in order where the evidence does not: its ReLU ties all the unlikely ones.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from sar_runtime.errors import SarError, option
from sar_runtime.model.threshold import Threshold, chips_needed

DEFAULT_COVERAGE = 0.95
_CONFIDENCE = 0.9
"""A hard data set holds out few chips, and a promise on average then often falls well short."""
_TIE = 1e-9


@dataclass(frozen=True)
class ClassSets:
    """A class is a candidate if its logit is within `margin` of the largest."""

    margin: float
    coverage: float
    """The share of known chips, kept or not, whose candidates hold their class."""
    chips: int
    gaps: tuple[float, ...]
    """Those of the calibration chips that were named wrongly, lowest first. The rest are 0."""
    confidence: float | None = None
    """The chance that `coverage` is reached. None if too few chips promise it only on average."""

    @classmethod
    def calibrate(
        cls, logits: ArrayLike, labels: ArrayLike, coverage: float = DEFAULT_COVERAGE
    ) -> "ClassSets":
        """From N×K logits and N class numbers. N chips promise no more than N / (N + 1)."""
        rows = np.asarray(logits, np.float64)
        count = len(rows)
        gaps = rows.max(1) - rows[np.arange(count), np.asarray(labels)]
        # A class that loses a tie needs a margin too, since none means the best class alone.
        wrong = tuple(sorted(gaps[rows.argmax(1) != labels].clip(_TIE).tolist()))
        if not np.isfinite(gaps).all():
            raise SarError("a calibration chip has no finite logits")
        return cls(0.0, coverage, count, wrong).moved(min(coverage, count / (count + 1)))

    def moved(self, coverage: float) -> "ClassSets":
        """For another promise, from the same calibration chips."""
        require_coverage(coverage)
        if self.chips < (needed := chips_needed(coverage)):
            raise SarError(
                f"candidates that hold the class of {coverage * 100:g}% of known chips need at "
                f"least {needed} calibration chips, and there are {self.chips}"
            )
        if self.chips < chips_needed(coverage, _CONFIDENCE):
            return ClassSets(self.widest, coverage, self.chips, self.gaps)
        conformity = [-gap for gap in self.gaps] + [0.0] * (self.chips - len(self.gaps))
        margin = abs(Threshold.calibrate(conformity, coverage, _CONFIDENCE).value)
        return ClassSets(margin, coverage, self.chips, self.gaps, _CONFIDENCE)

    @property
    def widest(self) -> float:
        """The largest gap of any calibration chip's own class."""
        return max(self.gaps, default=0.0)

    def among(self, classes: Sequence[str], logits: list[float], best: int) -> list[str]:
        """One chip's candidates: class `best`, then the others by falling logit."""
        if not self.margin:
            return [classes[best]]
        floor = logits[best] - self.margin
        others = [k for k, logit in enumerate(logits) if logit >= floor and k != best]
        others.sort(key=logits.__getitem__, reverse=True)
        return [classes[best], *map(classes.__getitem__, others)]

    @property
    def text(self) -> str:
        sure = f"with confidence {self.confidence:g}" if self.confidence else "on average"
        alone = "" if self.margin else "; the best class alone is enough for that"
        return (
            f"the candidates hold the true class of {self.coverage * 100:.4g}% of known chips "
            f"{sure} (set on {self.chips:,}){alone}"
        )


def require_coverage(coverage: float) -> None:
    if not 0 < coverage < 1:
        raise SarError(f"{option('coverage')} must lie between 0 and 1, and is {coverage:g}")
