"""The default score."""

import torch
from torch import Tensor
from torch.nn.functional import normalize

from sar_calib.fit import dirichlet
from sar_calib.fit.network import Readout
from sar_calib.fit.scores.base import ModelParts, Reference, Score

PROTOTYPES = 512
_CHIPS_EACH = 3
"""The fewest chips for each prototype, on average."""


class Combined(Score):
    """½ log(strength × FeatureNorm) − log(cosine distance to the nearest prototype).

    The distance finds unknown targets that resemble known ones. Strength, the largest α, and
    FeatureNorm find chips that excite the network little, whose feature may point anywhere.
    A model without evidence has its largest softmax as strength. In a product the units cancel
    out of every comparison, so there are no weights to fit.
    """

    derived = f"up to {PROTOTYPES} prototypes: mean features of groups of similar training chips"
    prototypes: Tensor

    @classmethod
    def fit(cls, parts: ModelParts, reference: Reference) -> dict[str, Tensor]:
        features = normalize(reference.readout.feature)
        by_class = [features[reference.labels == k] for k in reference.labels.unique()]
        # A target's look turns with its aspect, so a rare class needs as many as a common one.
        share = PROTOTYPES // len(by_class)
        counts = [max(1, min(share, len(own) // _CHIPS_EACH)) for own in by_class]
        return {"prototypes": torch.cat(list(map(_cluster, by_class, counts))).T}

    def forward(self, readout: Readout) -> Tensor:
        excitation = self.strength(readout) * readout.norms[self.parts.block] + 1e-12
        return (excitation.sqrt() / self.distance(readout)).log()

    def distance(self, readout: Readout) -> Tensor:
        length = torch.linalg.vector_norm(readout.feature, dim=1)
        cosine: Tensor = (readout.feature @ self.prototypes).amax(1) / (length + 1e-12)
        # The 0.0001 keeps the logarithm finite, and clear of rounding, on a prototype itself.
        return 1.0001 - cosine

    def strength(self, readout: Readout) -> Tensor:
        if self.parts.evidential:
            return dirichlet.alpha(readout.logits).amax(1)
        return dirichlet.confidence(readout.logits, evidential=False)


def _cluster(features: Tensor, count: int) -> Tensor:
    """Spherical k-means of unit vectors, from a farthest-point start, which needs no seed."""
    starts = [0]
    nearness = features @ features[0]
    for _ in range(count - 1):
        starts.append(int(nearness.argmin()))
        nearness = torch.maximum(nearness, features @ features[starts[-1]])
    centres = features[starts]
    for _ in range(10):
        nearest = (features @ centres.T).argmax(1)
        centres = normalize((1e-3 * centres).index_add(0, nearest, features))
    return centres
