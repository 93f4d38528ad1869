"""The classification losses. Each gives the mean over a batch."""

import math

from torch import Tensor
from torch.nn.functional import cross_entropy, normalize, one_hot

from sar_calib.fit import dirichlet


def umse(logits: Tensor, labels: Tensor, epoch: int = 1) -> Tensor:
    """The expected squared error under Dir(α): Σ (y − p)² + p(1 − p)/(S + 1) (Zhou et al. 2024)."""
    alpha = dirichlet.alpha(logits)
    strength = alpha.sum(1, keepdim=True)
    p = alpha / strength
    error = one_hot(labels, logits.shape[1]) - p
    return (error.square() + p * (1 - p) / (strength + 1)).sum(1).mean()


def edl(logits: Tensor, labels: Tensor, epoch: int) -> Tensor:
    """UMSE plus the annealed KL(Dir(α̃) ‖ Dir(1)), α̃ without the true class (Sensoy et al. 2018)."""
    misleading = dirichlet.alpha(logits).scatter(1, labels[:, None], 1.0)
    strength = misleading.sum(1)
    divergence = (
        strength.lgamma()
        - math.lgamma(logits.shape[1])
        - misleading.lgamma().sum(1)
        + ((misleading - 1) * (misleading.digamma() - strength.digamma()[:, None])).sum(1)
    )
    return umse(logits, labels) + min(1.0, epoch / 10) * divergence.mean()


def logit_norm(logits: Tensor, labels: Tensor, epoch: int) -> Tensor:
    """Cross-entropy of logits / (τ‖logits‖), with τ = 0.1 (Wei et al. 2022)."""
    return cross_entropy(normalize(logits) / 0.1, labels)


def softmax_cross_entropy(logits: Tensor, labels: Tensor, epoch: int) -> Tensor:
    return cross_entropy(logits, labels)
