"""From amplitude to what a backbone takes. These run inside the exported graph."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from sar_runtime.description import CEILING
from sar_runtime.errors import SarError

IMAGENET_MEAN = (0.485, 0.456, 0.406)
IMAGENET_STD = (0.229, 0.224, 0.225)
_CHIP = (1, 2, 3)


class GainFree(nn.Module):
    """Square root, a ceiling relative to the chip's own level, then zero mean and unit variance.

    Under the ceiling a chip reads alike whether or not its brightest scatterers were clipped
    before. Every step treats the bands as one, which keeps their ratio.
    One band is repeated to fill `channels`.
    """

    def __init__(self, channels: int = 1, ceiling: float = CEILING) -> None:
        super().__init__()
        self.channels = channels
        self.ceiling = ceiling

    def forward(self, chips: Tensor) -> Tensor:
        root = chips.sqrt()
        level = root.mean(_CHIP, keepdim=True) + 1e-30
        relative = root / level
        if chips.shape[1] == 1:
            relative = relative.clamp(max=self.ceiling)
        else:
            relative = relative / (relative.amax(1, keepdim=True) / self.ceiling).clamp(min=1)
        # Not layer_norm, whose operator TensorRT 10.3 to 10.5 may refuse in a strongly typed graph.
        centred = relative - relative.mean(_CHIP, keepdim=True)
        deviation = ((centred * centred).mean(_CHIP, keepdim=True) + 1e-5).sqrt()
        standard = self._placed(centred / deviation, level)
        spread = chips.shape[1] < self.channels
        return standard.expand(-1, self.channels, -1, -1) if spread else standard

    def _placed(self, standard: Tensor, level: Tensor) -> Tensor:
        return standard


class KeptLevel(GainFree):
    """For calibrated chips: as `GainFree`, but the mean says how bright the chip is.

    It is 0 at the usual level of the training chips, and rises by 1 for every 4 dB.
    """

    usual: Tensor

    def __init__(self, channels: int = 1, ceiling: float = CEILING) -> None:
        super().__init__(channels, ceiling)
        self.register_buffer("usual", torch.ones(()))

    def fit(self, chips: Tensor) -> None:
        self.usual.copy_(torch.cat([part.sqrt().mean(_CHIP) for part in chips.split(256)]).median())

    def _placed(self, standard: Tensor, level: Tensor) -> Tensor:
        return standard + (level / self.usual).log() * (10 / math.log(10))


class GreyLevels(nn.Module):
    """torchvision's ToTensor and Normalize: 0..255 to 0..1, then a mean and deviation a channel."""

    mean: Tensor
    std: Tensor

    def __init__(
        self,
        mean: Sequence[float] = IMAGENET_MEAN,
        std: Sequence[float] = IMAGENET_STD,
        channels: int = 3,
    ) -> None:
        super().__init__()
        if {len(mean), len(std)} - {1, channels} or min(std) <= 0:
            raise SarError(f"give one mean and one positive deviation, or {channels} of each")
        for name, values in (("mean", mean), ("std", std)):
            per_channel = torch.tensor(values, dtype=torch.float32).expand(channels)
            self.register_buffer(name, per_channel.reshape(1, -1, 1, 1).contiguous())

    def forward(self, chips: Tensor) -> Tensor:
        return (chips / 255 - self.mean) / self.std
