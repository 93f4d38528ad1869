"""The answer for one chip, or for several looks at one target."""

from dataclasses import asdict, dataclass, field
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
    candidates: list[str] | None = None
    """The classes that cannot be ruled out, likeliest first, so starting with `best_class`."""

    def to_dict(self) -> dict[str, Any]:
        """Every field, in plain values that `json.dumps` takes."""
        return asdict(self)


@dataclass(slots=True)
class FusedResult(Result):
    """A `Result` from several looks. It is invalid only if they all are."""

    looks: int = 0
    """How many valid looks it rests on."""
    left_out: list[str] = field(default_factory=list)
    """Each invalid look, with its cause."""
