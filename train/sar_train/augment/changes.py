"""Changes that the field makes to a known target, applied to whole batches.

Range runs up the chip here: the radar is below and shadows fall upward. Amplitudes are in units
of the background. Lengths are pixels of a 64 px chip, and scale with the chip.
"""

import math
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import grid_sample, interpolate

from sar_runtime.description import ChipSpec
from sar_train.augment.windows import Windows
from sar_train.recipes import Augment

_BANK = 512


class _Strength(NamedTuple):
    shift: float
    bent: float
    """The share of chips that are turned a little and bent."""
    padded: float


_STRENGTHS = {
    "targets": _Strength(7, 0.7, 0.15),
    "varied": _Strength(3, 0.3, 0),
    "ground": _Strength(7, 0.3, 0),
}
"""Chips that vary much by themselves are hard enough to learn with little added."""


def uniform(count: int, low: float, high: float) -> Tensor:
    """One draw for each chip, shaped to broadcast over N×C×H×W."""
    return torch.empty(count, 1, 1, 1).uniform_(low, high)


def chance(count: int, probability: float) -> Tensor:
    return torch.rand(count, 1, 1, 1) < probability


class Augmenter:
    """Draws from PyTorch's global generator."""

    def __init__(self, windows: Windows, spec: ChipSpec, style: Augment) -> None:
        """`windows` are the training chips with their margins, whose corners give the clutter."""
        self.size = size = spec.size // spec.binning
        self.range_known, self.style = spec.input_direction is not None, style
        self._any_turn, self._strength = spec.any_turn, _STRENGTHS[style]
        self.unit = size / 64
        axis = (torch.arange(size) - (size - 1) / 2) / self.unit
        self.x, self.y = axis.view(1, 1, 1, -1), axis.view(1, 1, -1, 1)
        blur = torch.exp(-((axis[:, None] - axis) ** 2) / 8)
        self._blur = blur / blur.sum(1, keepdim=True)
        self._clutter = _mosaics(windows, size)
        self._bases = {
            knots: interpolate(torch.eye(knots)[None], size, mode="linear", align_corners=True)[0]
            for knots in (4, 6, 7, 16)
        }

    def clutter(self, count: int) -> Tensor:
        return self._clutter.index_select(0, torch.randint(_BANK, (count,)))

    def speckle(self, count: int) -> Tensor:
        """Clutter with mean 1 in every band."""
        clutter = self.clutter(count)
        return clutter if clutter.shape[1] == 1 else clutter / clutter.mean((2, 3), keepdim=True)

    def field(self, count: int, knots: int) -> Tensor:
        """Smooth noise of about unit strength, with this many independent values a side."""
        basis = self._bases[knots]
        return basis.T @ torch.randn(count, 1, knots, knots) @ basis

    def move(self, windows: Tensor, zoom: Tensor | float = 1.0) -> Tensor:
        """Cut the chip out: shifted, turned, bent, and stretched as by another depression."""
        count = len(windows)
        bent = chance(count, self._strength.bent)
        turn = bent * uniform(count, -1, 1) * math.radians(14)
        if self._any_turn:
            turn = turn + torch.randint(4, turn.shape) * (math.pi / 2)
        across = zoom * (1 + bent * uniform(count, -0.03, 0.03))
        stretch = (-0.07, 0.21) if self.range_known else (-0.03, 0.03)
        along = zoom * (1 + bent * uniform(count, *stretch))
        shift = self._strength.shift
        x, y = (
            a + (uniform(count, -shift, shift) * self.unit).round() / self.unit
            for a in (self.x, self.y)
        )
        scale = 2 * self.unit / windows.shape[-1]
        columns = x * (scale * across * turn.cos()) - y * (scale * turn.sin())
        rows = x * (scale * turn.sin()) + y * (scale * along * turn.cos())
        # Parts move against each other, as layover and other builds of a vehicle move them.
        columns, rows = (axis + self.field(count, 7) * (scale * bent) for axis in (columns, rows))
        # Nearest, because interpolation would smooth the speckle, which real chips never have.
        grid = torch.stack([columns[:, 0], rows[:, 0]], -1)
        return grid_sample(windows, grid, "nearest", "reflection", align_corners=False)

    def disturb(self, chips: Tensor) -> Tensor:
        """Other ground, shadow, scatterer strengths, speckle, rendering and chip edge."""
        count = len(chips)
        if self.style != "targets":
            return self._rendered(chips * (self.field(count, 4) * uniform(count, 0, 0.2)).exp())
        level = self._blur @ chips.mean(1, keepdim=True) @ self._blur.T
        target = ((level - 1.5) * 2).clamp(0, 1)

        ground = (level > 2 / 3) & chance(count, 0.5)
        if self.range_known:  # a steeper look shortens the shadow
            ground |= chance(count, 0.4) & (self.y < uniform(count, -28, 0))
        ground &= target < 0.5
        x, y = (axis - uniform(count, -12, 12) for axis in (self.x, self.y))
        ground |= chance(count, 0.3) & (x**2 + y**2 < uniform(count, 3, 6) ** 2)  # a hidden part
        chips = torch.where(ground, self.clutter(count), chips)

        # The target's contrast and the noise in its shadow belong to the site and the radar. Left
        # alone, they would give away every class that was collected on its own day.
        shadow = ((0.9 - level) * 2.5).clamp(0, 1) * ~ground
        log_gain = (
            target * (self.field(count, 16) * uniform(count, 0, 0.3) + uniform(count, -0.6, 0.6))
            + shadow * uniform(count, -0.8, 0.8)
            + self.field(count, 4) * uniform(count, 0, 0.2)
        )
        return self._rendered(chips * log_gain.exp())

    def _rendered(self, chips: Tensor) -> Tensor:
        count = len(chips)
        chips = torch.lerp(chips, chips * self.speckle(count), uniform(count, 0, 0.2))

        gamma = uniform(count, -0.15, 0.15).exp()
        chips = chips.clamp(min=1e-4).log_().mul_(gamma).exp_()
        ceiling = chips.amax((1, 2, 3), keepdim=True) * uniform(count, 0.4, 1.5)
        chips = chips / (chips.amax(1, keepdim=True) / ceiling).clamp(min=1)

        edge = 32 - chance(count, self._strength.padded) * uniform(
            count, 2, 9
        )  # a small chip, padded
        return torch.where((self.x.abs() > edge) | (self.y.abs() > edge), 0.95, chips)


def _mosaics(windows: Windows, size: int) -> Tensor:
    """Chips of clutter alone with mean 1, each tiled from 16 corners of the windows."""
    side = -(-size // 4)
    ends = (slice(side), slice(-side, None))
    some = windows[torch.arange(0, len(windows), -(-len(windows) // 4096))]
    corners = torch.cat([some[..., rows, columns] for rows in ends for columns in ends])
    corners = (corners + 1e-3) / (corners.mean((1, 2, 3), keepdim=True) + 1e-3)
    tiles = corners[torch.randint(len(corners), (_BANK, 4, 4))].permute(0, 3, 1, 4, 2, 5)
    return tiles.reshape(_BANK, -1, 4 * side, 4 * side)[..., :size, :size].contiguous()
