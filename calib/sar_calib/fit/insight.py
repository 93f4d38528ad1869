"""What a model tells a review of its unknowns: how chips resemble each other, and what is odd."""

import torch
from torch import Tensor

from sar_calib.fit.network import Readout, Trace
from sar_calib.fit.scores import Score
from sar_calib.fit.scores.combined import Combined
from sar_calib.reviewing import reasons
from sar_calib.reviewing.likeness import EMBEDDING


def review_outputs(score: Score, trace: Trace, readout: Readout) -> dict[str, Tensor]:
    """More outputs for the graph.

    The embedding pools two blocks from the middle. The last ones have dropped what the known
    classes do not need, and that is often what tells two unknown ones apart.
    """
    maps = list(trace.maps.values())
    pooled = [z.mean((2, 3)) for z in maps[len(maps) // 2 :][:2]]
    outputs = {EMBEDDING: torch.cat(pooled, 1)}
    if isinstance(score, Combined):
        # The exporter merges this with the score's own nodes, so it costs nothing.
        outputs[reasons.DISTANCE] = score.distance(readout)
    return outputs


def typical(score: Score, readout: Readout) -> dict[str, tuple[float, ...]]:
    """`Description.typical`, from the readout of the held-out chips."""
    if not isinstance(score, Combined):
        return {}
    factors = {
        reasons.DISTANCE: score.distance(readout),
        reasons.EVIDENCE if score.parts.evidential else reasons.CONFIDENCE: score.strength(readout),
        reasons.NORM: readout.norms[score.parts.block],
    }
    shares = torch.tensor(reasons.QUANTILES)
    return {name: tuple(each.float().quantile(shares).tolist()) for name, each in factors.items()}
