"""What a model tells a review of its unknowns: how chips resemble each other, and what is odd."""

from torch import Tensor

from sar_calib.fit.network import Readout, Trace
from sar_calib.fit.scores import Score


def review_outputs(score: Score, trace: Trace, readout: Readout) -> dict[str, Tensor]:
    """More outputs for the graph."""
    return {"embedding": trace.feature}


def typical(score: Score, readout: Readout) -> dict[str, tuple[float, ...]]:
    """`Description.typical`, from the readout of the held-out chips."""
    return {}
