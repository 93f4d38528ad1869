"""What training minimises."""

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, normalize

from sar_calib.fit.network import Network
from sar_train.learning import Loss
from sar_train.recipes import Recipe

_OUTLIER_WEIGHT = 0.1
_TEMPERATURE = 0.1
_PROXIES = 4096


class Objective(nn.Module):
    """The classification loss, and the recipe's terms for outliers and for instances."""

    def __init__(self, network: Network, loss: Loss, recipe: Recipe, chips: int) -> None:
        super().__init__()
        self.network, self.loss, self.recipe = network, loss, recipe
        # One learned direction for each chip. A large set uses an even sample of its chips, so
        # that a step costs the same whatever the size of the set.
        self.stride = -(-chips // _PROXIES)
        if recipe.instance_weight:
            shape = (-(-chips // self.stride), network.head.in_features)
            self.proxies = nn.Parameter(0.05 * torch.randn(shape))

    def forward(
        self, chips: Tensor, labels: Tensor, indices: Tensor, epoch: int, bf16: bool
    ) -> Tensor:
        """The first chips are known, with these labels and indices; any after them are outliers."""
        with torch.autocast(chips.device.type, torch.bfloat16, enabled=bf16):
            trace = self.network(chips)
        known, outliers = trace.logits.float().tensor_split([len(labels)])
        total = self.loss.compute(known, labels, epoch)
        if self.recipe.revive and self.loss.evidential:
            total = total + _revival(known.gather(1, labels[:, None]))
        if len(outliers):
            total = total + _OUTLIER_WEIGHT * self._familiarity(outliers).mean()
        if self.recipe.instance_weight:
            cosines = normalize(trace.feature[: len(labels)].float()) @ normalize(self.proxies).T
            each = cross_entropy(cosines / _TEMPERATURE, indices // self.stride, reduction="none")
            sampled = indices % self.stride == 0
            mean = (each * sampled).sum() / sampled.sum().clamp(min=1)
            total = total + self.recipe.instance_weight * mean
        return total

    def _familiarity(self, logits: Tensor) -> Tensor:
        """Total evidence, or for other losses the cross-entropy to a uniform answer."""
        if self.loss.evidential:
            return logits.relu().sum(1).log1p()
        return -logits.log_softmax(1).mean(1)


def _revival(true_logits: Tensor) -> Tensor:
    """A hinge on the true class's logit: below 0 the ReLU passes no gradient, so a class that
    falls there would otherwise stay without evidence for good."""
    return 0.15 * (-true_logits).relu().mean()
