"""The finder's network, with its normalisation."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn.functional import avg_pool2d, interpolate

CELL = 4
"""The side of an output cell, in pooled pixels."""
MARGIN = 8
"""A cell's outputs depend on nothing that lies more than this many cells away."""
_WIDTHS = (16, 32, 16, 32, 16)
"""Vector units take channels by sixteens."""
_LAYERS = ((4, 2, 1), (4, 2, 1), (3, 1, 1), (3, 1, 2), (3, 1, 1))
"""Kernel, stride and dilation."""
_LEVEL_CELLS = 7
_CEILING = 8.0


def pooling(side: int) -> int:
    """How many pixels a side are averaged into one, so that a chip has 20 to 80 such."""
    pool = 1
    while side > 40 * pool * (1 + (pool > 1)):
        pool *= 2
    return pool


def mixed(images: Tensor, mix: Tensor | None) -> Tensor:
    """The bands of C×H×W or N×C×H×W as one, by C weights. None is for a single band.

    Made-up terrain has no true ratio between bands. A network that saw them apart would learn to
    find the pastes by theirs.
    """
    return images if mix is None else (images * mix[:, None, None]).sum(-3, keepdim=True)


def normalised(pooled: Tensor) -> Tensor:
    """The square root of amplitude over its local mean, less 1."""
    level = avg_pool2d(
        avg_pool2d(pooled, CELL), _LEVEL_CELLS, 1, _LEVEL_CELLS // 2, count_include_pad=False
    )
    gain: Tensor = interpolate(1 / (level + 1e-30), scale_factor=CELL)
    return (pooled * gain).clamp(max=_CEILING).sqrt() - 1


class FinderNetwork(nn.Module):
    """From amplitude at any gain to, for each cell, a target's logit and the way to its centre."""

    mix: Tensor | None

    def __init__(
        self, pool: int, widths: Sequence[int] = _WIDTHS, mix: Tensor | None = None
    ) -> None:
        """`mix` is for several bands: see `mixed`."""
        super().__init__()
        self.pool = pool
        self.register_buffer("mix", mix)
        layers: list[nn.Module] = []
        # Even kernels halve the image and keep each cell's view centred on the cell.
        inputs = 1
        for width, (kernel, stride, dilation) in zip(widths, _LAYERS, strict=True):
            layers += [
                nn.Conv2d(inputs, width, kernel, stride, dilation, dilation, bias=False),
                nn.BatchNorm2d(width),
                nn.ReLU(inplace=True),
            ]
            inputs = width
        self.body = nn.Sequential(*layers)
        self.head = nn.Conv2d(inputs, 3, 1)
        assert self.head.bias is not None
        nn.init.constant_(self.head.bias[:1], -4.0)  # nearly every cell is empty

    def cells(self, pooled: Tensor) -> Tensor:
        """N×3×rows×columns from pooled amplitude: the logit, then cells down and to the right."""
        cells: Tensor = self.head(self.body(normalised(pooled)))
        return cells

    @torch.no_grad()
    def turn(self, quarters: int) -> None:
        """Make it answer as before to images that are turned clockwise by these quarter turns."""
        assert self.head.bias is not None
        for _ in range(quarters):
            for weight in self.body.parameters():
                if weight.ndim == 4:
                    weight.copy_(weight.rot90(-1, (2, 3)))
            for part in (self.head.weight, self.head.bias):
                part.copy_(torch.stack([part[0], part[2], -part[1]]))

    def forward(self, tiles: Tensor) -> tuple[Tensor, Tensor]:
        """Objectness from 0 to 1, and pixels from each cell's centre to the target's."""
        cells = self.cells(mixed(avg_pool2d(tiles, self.pool), self.mix))
        return cells[:, :1].sigmoid(), cells[:, 1:] * (CELL * self.pool)
