"""Logits read as evidence for a Dirichlet distribution (Sensoy et al. 2018)."""

from torch import Tensor


def alpha(logits: Tensor) -> Tensor:
    return logits.relu() + 1


def uncertainty(logits: Tensor) -> Tensor:
    """K / S: 1 with no evidence, falling toward 0."""
    return logits.new_full((), logits.shape[1]) / alpha(logits).sum(1)


def confidence(logits: Tensor, evidential: bool) -> Tensor:
    """The largest class probability: α / S for evidence, and softmax otherwise."""
    if not evidential:
        return logits.softmax(1).amax(1)
    strengths = alpha(logits)
    return strengths.amax(1) / strengths.sum(1)
