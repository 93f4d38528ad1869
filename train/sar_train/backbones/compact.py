"""Small backbones for one channel, and their multiply-adds on a 64 px chip.

Widths are multiples of 16, the channel block of AVX-512 kernels.
"""

from collections.abc import Sequence
from typing import NamedTuple

from torch import Tensor, nn


class Layer(NamedTuple):
    width: int
    kernel: int = 3
    stride: int = 1
    pooled: bool = False
    """Whether its input is first averaged over 2×2, which aliases less than a stride does."""


COMPACT = (Layer(16, 5, 2), *(Layer(width, 3, step) for width in (32, 64, 128) for step in (2, 1)))
"""11 million."""
SLIM = (
    Layer(16, 8, 4),
    Layer(32),
    Layer(32),
    Layer(64, pooled=True),
    Layer(128, pooled=True),
    Layer(128, 1),
)
"""6.4 million, over half of them at 16×16, where rejection gains most from them."""


class Compact(nn.Module):
    """Convolution, batch norm and ReLU blocks."""

    def __init__(self, num_classes: int, layers: Sequence[Layer] = COMPACT) -> None:
        super().__init__()
        self.blocks = nn.Sequential()
        channels = 1
        for width, kernel, stride, pooled in layers:
            padding = (kernel - stride + 1) // 2
            convolution = nn.Conv2d(channels, width, kernel, stride, padding, bias=False)
            pool = [nn.AvgPool2d(2)] * pooled
            block = nn.Sequential(*pool, convolution, nn.BatchNorm2d(width), nn.ReLU(True))
            self.blocks.append(block)
            channels = width
        self.fc = nn.Linear(channels, num_classes)

    def forward(self, chips: Tensor) -> Tensor:
        logits: Tensor = self.fc(self.blocks(chips).mean((2, 3)))
        return logits


def slim(classes: int) -> Compact:
    return Compact(classes, SLIM)
