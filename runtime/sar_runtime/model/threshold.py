"""Split-conformal thresholds and p-values.

A new known chip that is exchangeable with n calibration chips scores below the k-th lowest of
them with probability at most k / (n + 1). For one given calibration set that share follows
Beta(k, n + 1 - k), which is what `confidence` bounds (Vovk 2012, "Conditional validity of
inductive conformal predictors").
"""

import hashlib
import math
from bisect import bisect_left, bisect_right
from collections.abc import Iterable
from dataclasses import astuple, dataclass
from typing import Any

from sar_runtime.errors import SarError

DEFAULT_KEEP = 0.95


@dataclass(frozen=True)
class Threshold:
    """A chip is known if its score is at least `value`."""

    value: float
    keep: float
    confidence: float | None
    scores: tuple[float, ...]
    """The calibration chips' scores, lowest first."""

    @classmethod
    def calibrate(
        cls, scores: Iterable[float], keep: float = DEFAULT_KEEP, confidence: float | None = None
    ) -> "Threshold":
        """Keep the share `keep` of known chips: on average, or with probability `confidence`."""
        ordered = tuple(sorted(map(float, scores)))
        needed = chips_needed(keep, confidence)
        if not all(map(math.isfinite, ordered)):
            raise SarError("a calibration chip has no finite score")
        if len(ordered) < needed:
            sure = "" if confidence is None else f" with confidence {confidence:g}"
            raise SarError(
                f"keeping {keep * 100:g}% of known chips{sure} needs at least {needed} "
                f"calibration chips, and there are {len(ordered)}"
            )
        return cls(ordered[_rank(len(ordered), keep, confidence) - 1], keep, confidence, ordered)

    @property
    def tied(self) -> bool:
        """Whether it lies on a tie at the lowest score, where it would reject nothing."""
        return self.scores[:2] == (self.value,) * 2

    @property
    def likely(self) -> tuple[float, float]:
        """The shares of known chips between which it keeps, for nine calibration sets in ten."""
        count, rank = len(self.scores), bisect_left(self.scores, self.value) + 1

        def share(risk: float) -> float:
            steps = range(1, 1000)
            safe = bisect_left(steps, True, key=lambda n: _risk(count, rank, n / 1000) > risk)
            return safe / 1000

        return share(0.05), share(0.95)

    @property
    def fingerprint(self) -> str:
        """Differs with the weights, the calibration chips and the promise."""
        return hashlib.sha256(repr(astuple(self)).encode()).hexdigest()[:12]

    @property
    def luck(self) -> str:
        low, high = self.likely
        return f"by chance it may keep from {low:.1%} to {high:.1%} (nine times in ten)"

    def moved(self, keep: float, confidence: float | None) -> "Threshold":
        """The threshold for another promise, from the same calibration chips."""
        moved = self.calibrate(self.scores, keep, confidence)
        if moved.tied:
            raise SarError(
                f"keeping {keep * 100:g}% of known chips would accept everything, because "
                "calibration chips tie at the lowest score: keep fewer"
            )
        return moved

    def p_value(self, score: float) -> float:
        """The chance that a known chip scores this low or lower."""
        return (bisect_right(self.scores, score) + 1) / (len(self.scores) + 1)


def is_known(score: Any, threshold: float) -> Any:
    """The decision for a score, or for an array of them. NaN is never known."""
    return score >= threshold


def chips_needed(keep: float, confidence: float | None = None) -> int:
    """The fewest calibration chips whose lowest score makes the promise."""
    for name, value in (("keep", keep), ("confidence", confidence)):
        if value is not None and not 0 < value < 1:
            raise SarError(f"{name} must lie between 0 and 1, and is {value:g}")
    exact = keep / (1 - keep) if confidence is None else math.log(1 - confidence, keep)
    return max(1, math.ceil(exact - 1e-9))


def _rank(n: int, keep: float, confidence: float | None) -> int:
    """The largest k for which the k-th lowest of n scores makes the promise."""
    if confidence is None:
        return min(n, max(1, math.floor((1 - keep) * (n + 1) + 1e-9)))
    return max(1, bisect_right(range(1, n + 1), 1 - confidence, key=lambda k: _risk(n, k, keep)))


def _risk(n: int, k: int, keep: float) -> float:
    """The chance that the k-th lowest of n scores keeps too few: Binomial(n, 1 - keep) < k."""
    return sum(
        math.exp(
            math.lgamma(n + 1)
            - math.lgamma(i + 1)
            - math.lgamma(n - i + 1)
            + i * math.log1p(-keep)
            + (n - i) * math.log(keep)
        )
        for i in range(k)
    )
