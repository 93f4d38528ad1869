"""Energy of a classifier whose largest features, or smallest weights, are cut away."""

import numpy as np
import torch
from torch import Tensor, nn

from sar_calib.fit.network import Readout
from sar_calib.fit.scores.base import ModelParts, Reference, Score
from sar_calib.fit.scores.logit import energy


class React(Score):
    """Energy with features clipped at their 90th percentile (Sun et al. 2021)."""

    derived = "the 90th percentile of the features"
    ceiling: Tensor

    @classmethod
    def fit(cls, parts: ModelParts, reference: Reference) -> dict[str, Tensor]:
        return {"ceiling": torch.tensor(np.percentile(reference.readout.feature.numpy(), 90))}

    def forward(self, readout: Readout) -> Tensor:
        return energy(self.parts.head(torch.minimum(readout.feature, self.ceiling)))


class Dice(Score):
    """Energy with the 10% of classifier weights that contribute most (Sun and Li 2022)."""

    derived = "a mask on the classifier's weights"
    weight: Tensor

    @classmethod
    def fit(cls, parts: ModelParts, reference: Reference) -> dict[str, Tensor]:
        weight = parts.head.weight.detach()
        contribution = weight * reference.readout.feature.mean(0)
        return {"weight": weight * (contribution > float(np.percentile(contribution.numpy(), 90)))}

    def forward(self, readout: Readout) -> Tensor:
        return energy(nn.functional.linear(readout.feature, self.weight, self.parts.head.bias))
