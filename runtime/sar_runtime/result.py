"""The answer for one chip."""

from dataclasses import asdict, dataclass
from typing import Any, Literal


@dataclass(slots=True)
class Result:
    """An invalid chip has `error` and none of the numbers."""

    decision: Literal["known", "unknown", "invalid"]
    model: str
    """A short content hash of the model that answered."""
    best_class: str | None = None
    """The likeliest known class, also when the chip is unknown."""
    confidence: float | None = None
    uncertainty: float | None = None
    """Classes over total Dirichlet strength; None unless the model was trained on evidence."""
    feature_norm: float | None = None
    score: float | None = None
    """Higher means more familiar."""
    p_value: float | None = None
    """The chance that a known chip scores this low or lower."""
    path: str | None = None
    error: str | None = None
    sequence: int | None = None
    """In a stream of arrays, the number of the array that this answers, from 0."""
    threshold: float | None = None
    """What the score was held to. `keep` moves it without changing `model`."""

    def to_dict(self) -> dict[str, Any]:
        """Every field, in plain values that `json.dumps` takes."""
        return asdict(self)
