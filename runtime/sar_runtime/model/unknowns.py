"""How a model scores made-up unknown chips, which shows what a threshold lets through."""

from collections.abc import Sequence
from dataclasses import dataclass

from sar_runtime.model.threshold import is_known

_TOLERATED = 0.1
"""Of distorted chips. A threshold from another depression or another build accepts up to half
of this, and one from clutter or from much enlarged chips more."""


@dataclass(frozen=True)
class UnknownScores:
    """Evenly spaced quantiles of two kinds of made-up unknown, lowest first."""

    distorted: tuple[float, ...]
    """Known chips enlarged or cut up, which any working threshold rejects."""
    look_alikes: tuple[float, ...]
    """Halves of two classes joined, which are about as hard to reject as a new vehicle."""
    limit: float
    """The largest share of distorted chips that a later threshold may accept."""

    @classmethod
    def of(
        cls, distorted: Sequence[float], look_alikes: Sequence[float], threshold: float
    ) -> "UnknownScores":
        """A model whose first `threshold` accepts some may go further, up to half of the rest."""
        first = _share(distorted, threshold)
        limit = min(_TOLERATED + 2 * first, (1 + first) / 2)
        return cls(tuple(distorted), tuple(look_alikes), limit)

    def accepted(self, threshold: float) -> tuple[float, float]:
        """The shares of distorted chips and of look-alikes that this threshold accepts."""
        return _share(self.distorted, threshold), _share(self.look_alikes, threshold)

    def ruined_by(self, threshold: float) -> bool:
        return _share(self.distorted, threshold) > self.limit

    def text(self, threshold: float) -> str:
        distorted, look_alikes = self.accepted(threshold)
        return f"{distorted:.0%} of distorted chips and {look_alikes:.0%} of look-alikes"

    def refusal(self, threshold: float) -> str:
        return (
            f"would ruin rejection: of the model's made-up unknowns it accepts "
            f"{self.text(threshold)}, and the limit is {self.limit:.0%} of the first"
        )


def _share(scores: Sequence[float], threshold: float) -> float:
    return sum(is_known(score, threshold) for score in scores) / len(scores)
