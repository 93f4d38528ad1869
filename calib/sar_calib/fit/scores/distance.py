"""Scores by the distance to known features."""

import torch
from torch import Tensor
from torch.nn.functional import normalize

from sar_calib.fit.network import Readout
from sar_calib.fit.scores.base import ModelParts, Reference, Score


class Mahalanobis(Score):
    """Minus the squared distance to the nearest class mean, in one covariance (Lee et al. 2018)."""

    derived = "the mean feature of each class and their shared covariance"
    whiten: Tensor
    means: Tensor

    @classmethod
    def fit(cls, parts: ModelParts, reference: Reference) -> dict[str, Tensor]:
        features = reference.readout.feature.double()
        classes, labels = reference.labels.unique(return_inverse=True)
        means = torch.stack([features[labels == k].mean(0) for k in range(len(classes))])
        whiten = whitening(features - means[labels], shrink=1e-4)
        return {"whiten": whiten, "means": means @ whiten}

    def forward(self, readout: Readout) -> Tensor:
        offsets = (readout.feature @ self.whiten)[:, None] - self.means
        return -(offsets * offsets).sum(2).amin(1)


class Knn(Score):
    """Minus the distance to the nearest training feature, at unit length (Sun et al. 2022, k = 1).

    Past `LIMIT` training chips it keeps an even sample.
    """

    derived = "a feature vector for each training chip, up to 8,192"
    LIMIT = 8192
    bank: Tensor

    @classmethod
    def fit(cls, parts: ModelParts, reference: Reference) -> dict[str, Tensor]:
        features = reference.readout.feature
        kept = torch.linspace(0, len(features) - 1, min(len(features), cls.LIMIT)).round().long()
        return {"bank": normalize(features[kept]).T}

    def forward(self, readout: Readout) -> Tensor:
        cosine = (normalize(readout.feature) @ self.bank).amax(1)
        # The floor keeps the root from magnifying rounding when a chip is its own neighbour.
        return -(2 - 2 * cosine).clamp(min=1e-4).sqrt()


def whitening(residuals: Tensor, shrink: float) -> Tensor:
    """The D×D map that gives N×D residuals unit covariance.

    `shrink` times the mean variance is added in each direction, since dead channels have none.
    """
    variances, axes = torch.linalg.eigh((residuals.T @ residuals).double() / len(residuals))
    whiten: Tensor = axes * (variances.clamp(min=0) + shrink * variances.mean() + 1e-24).rsqrt()
    return whiten.to(residuals.dtype)
