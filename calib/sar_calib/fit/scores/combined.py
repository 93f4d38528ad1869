"""The default score."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn.functional import normalize

from sar_calib.fit import POWER, dirichlet
from sar_calib.fit.network import Readout
from sar_calib.fit.scores.base import ModelParts, Reference, Score, Taught

PROTOTYPES = 512
_ONE = 1.0001
"""The excess keeps the logarithm finite, and clear of rounding, on a prototype itself."""
_SLACK = 0.5
"""2 dB. A calibrated chip loses 1 for every 2 dB that it lies further beyond the training chips."""
_CHIPS_EACH = 3
"""The fewest chips for each prototype, on average."""
_TAUGHT_PROTOTYPES = 64
"""The most for one taught class. Its few chips lie far apart in aspect, so each is kept."""


class Combined(Score):
    """¼ log(strength × FeatureNorm) − log(cosine distance to the nearest prototype).

    The distance finds unknown targets that resemble known ones. Strength, the largest α, and
    FeatureNorm find chips that excite the network little, whose feature may point anywhere.
    A model without evidence has its largest softmax as strength. In a product the units cancel
    out of every comparison, so there are no weights to fit to the data.

    A taught class has its own prototypes. Its chips are sparse, so distances to them are scaled.
    """

    derived = f"up to {PROTOTYPES} prototypes: mean features of groups of similar training chips"
    takes_offsets = True
    prototypes: Tensor
    darkest: Tensor
    brightest: Tensor
    scales: Tensor
    """A factor on the distance to each prototype. Only a taught model has them."""

    @classmethod
    def fit(cls, parts: ModelParts, reference: Reference) -> dict[str, Tensor]:
        first = torch.ones(len(reference.labels), dtype=torch.bool)
        for taught in reference.taught:
            first[taught.rows] = False
        features, labels = normalize(reference.readout.feature[first]), reference.labels[first]
        by_class = [features[labels == k] for k in labels.unique()]
        # A target's look turns with its aspect, so a rare class needs as many as a common one.
        share = PROTOTYPES // len(by_class)
        counts = [max(1, min(share, len(own) // _CHIPS_EACH)) for own in by_class]
        prototypes = torch.cat(list(map(_cluster, by_class, counts)))
        state = _with_taught(prototypes, reference.taught) | {"power": torch.tensor(POWER)}
        if (level := reference.readout.level) is not None:
            state |= {"darkest": level.min() - _SLACK, "brightest": level.max() + _SLACK}
        return state

    def forward(self, readout: Readout) -> Tensor:
        excitation = self.strength(readout) * readout.norms[self.parts.block] + 1e-12
        power = getattr(self, "power", 0.5)  # format 1 has none
        score: Tensor = (excitation**power / self.distance(readout)).log()
        return score

    def distance(self, readout: Readout) -> Tensor:
        distance = self._nearest(readout)
        if readout.level is None:
            return distance
        # A network takes water for the darkest field that it knows, however much darker it is.
        beyond = (self.darkest - readout.level).maximum(readout.level - self.brightest)
        return distance * (2 * beyond.clamp(0, 10)).exp()

    def _nearest(self, readout: Readout) -> Tensor:
        length: Tensor = torch.linalg.vector_norm(readout.feature, dim=1)
        products: Tensor = readout.feature @ self.prototypes
        if hasattr(self, "scales"):
            return ((_ONE - products / (length[:, None] + 1e-12)) * self.scales).amin(1)
        cosine: Tensor = products.amax(1) / (length + 1e-12)
        return _ONE - cosine

    def strength(self, readout: Readout) -> Tensor:
        if self.parts.evidential:
            return dirichlet.alpha(readout.logits).amax(1)
        return dirichlet.confidence(readout.logits, evidential=False)


def _with_taught(prototypes: Tensor, taught: Sequence[Taught]) -> dict[str, Tensor]:
    if not taught:
        return {"prototypes": prototypes.T}
    parts, scales = [prototypes], [torch.ones(len(prototypes))]
    for each in taught:
        own = normalize(each.features)
        parts.append(_cluster(own, _TAUGHT_PROTOTYPES) if len(own) > _TAUGHT_PROTOTYPES else own)
        scales.append(torch.full((len(parts[-1]),), math.exp(-each.offset)))
    return {"prototypes": torch.cat(parts).T, "scales": torch.cat(scales)}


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
