"""The interface of a score."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar

from torch import Tensor, nn

from sar_calib.fit.network import Readout


@dataclass(frozen=True)
class ModelParts:
    """What a score may know about the model."""

    head: nn.Linear
    block: str
    evidential: bool


@dataclass(frozen=True)
class Taught:
    """Training chips of one class that were taught later, and have their own scale."""

    rows: Tensor
    """Their places among the training chips."""
    features: Tensor
    """M×D, of them and of their mirror images."""
    offset: float
    """What a chip that resembles them gains in score."""


@dataclass(frozen=True)
class Reference:
    """The network's readout of its training chips, which are all that a score may be fitted to."""

    readout: Readout
    labels: Tensor
    taught: tuple[Taught, ...] = ()


class Score(nn.Module):
    """Maps a readout of N chips to N numbers. A higher score means more familiar."""

    needs_evidence: ClassVar[bool] = False
    takes_offsets: ClassVar[bool] = False
    """Whether it gives taught chips their own scale."""
    derived: ClassVar[str | None] = None
    """What `fit` keeps from the training data, in words, or None if there is nothing to fit."""

    def __init__(self, parts: ModelParts, state: Mapping[str, Tensor] | None = None) -> None:
        super().__init__()
        self.parts = parts
        for name, value in (state or {}).items():
            self.register_buffer(name, value.detach().float().contiguous())

    @classmethod
    def fit(cls, parts: ModelParts, reference: Reference) -> dict[str, Tensor]:
        """The state that the score needs, which becomes its buffers."""
        return {}

    def forward(self, readout: Readout) -> Tensor:
        raise NotImplementedError
