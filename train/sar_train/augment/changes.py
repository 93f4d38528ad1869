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
_BENDS = 7
"""Knots on a side of the grid that moves a chip. It is linear between them."""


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
            for knots in (4, 6, _BENDS, 16)
        }
        self._knots = torch.linspace(-1, 1, _BENDS).view(1, 1, 1, -1) * axis[-1]
        self._pairs = torch.kron(self._bases[_BENDS], torch.eye(2))

    def clutter(self, count: int) -> Tensor:
        return self._clutter.index_select(0, torch.randint(_BANK, (count,)))

    def speckle(self, count: int) -> Tensor:
        """Clutter with mean 1 in every band."""
        clutter = self.clutter(count)
        return clutter if clutter.shape[1] == 1 else clutter / clutter.mean((2, 3), keepdim=True)

    def field(self, count: int, knots: int, strength: Tensor) -> Tensor:
        """Smooth noise of about this strength, with this many independent values a side."""
        basis = self._bases[knots]
        return basis.T @ (torch.randn(count, 1, knots, knots) * strength) @ basis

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
            for a in (self._knots, self._knots.mT)
        )
        columns = x * across * turn.cos() - y * turn.sin()
        rows = x * turn.sin() + y * along * turn.cos()
        # Parts move against each other, as layover and other builds of a vehicle move them.
        knots = torch.stack([columns, rows], -1).flatten(3)
        knots = (knots + torch.randn_like(knots) * bent) * (2 * self.unit / windows.shape[-1])
        grid = (self._bases[_BENDS].T @ knots @ self._pairs).view(count, self.size, self.size, 2)
        # Nearest, because interpolation would smooth the speckle, which real chips never have.
        return grid_sample(windows, grid, "nearest", "reflection", align_corners=False)

    def disturb(self, chips: Tensor) -> Tensor:
        """Other ground, shadow, scatterer strengths, speckle, rendering and chip edge."""
        count = len(chips)
        if self.style != "targets":
            return self._rendered(chips * self.field(count, 4, uniform(count, 0, 0.2)).exp_())
        level = self._blur @ chips.mean(1, keepdim=True) @ self._blur.T

        # Ground replaces what lies between two levels: never the target, and at times the shadow.
        lowest = torch.where(chance(count, 0.5), 2 / 3, math.inf)
        if self.range_known:  # a steeper look shortens the shadow
            lowest = torch.where(chance(count, 0.4) & (self.y < uniform(count, -28, 0)), -1, lowest)
        x, y = (axis - uniform(count, -12, 12) for axis in (self.x, self.y))
        hidden = uniform(count, 3, 6) ** 2 * chance(count, 0.3) - y**2 - x**2
        ground = _positive((level - lowest).minimum(1.75 - level).maximum(hidden))
        chips = torch.lerp(chips, self.clutter(count), ground)

        # The target's contrast and the noise in its shadow belong to the site and the radar. Left
        # alone, they would give away every class that was collected on its own day.
        target = (level - 1.5).mul_(2).clamp_(0, 1)
        shadow = level.sub_(0.9).mul_(-2.5).sub_(ground, alpha=3).clamp_(0, 1)
        strength = self.field(count, 16, uniform(count, 0, 0.3)).add_(uniform(count, -0.6, 0.6))
        log_gain = self.field(count, 4, uniform(count, 0, 0.2)).addcmul_(target, strength)
        log_gain.addcmul_(shadow, uniform(count, -0.8, 0.8))
        return self._rendered(chips.mul_(log_gain.exp_()))

    def _rendered(self, chips: Tensor) -> Tensor:
        """In place."""
        count = len(chips)
        chips.lerp_(self.speckle(count).mul_(chips), uniform(count, 0, 0.2))

        chips.clamp_(min=1e-4).log_().mul_(uniform(count, -0.15, 0.15).exp()).exp_()
        ceiling = chips.amax((1, 2, 3), keepdim=True) * uniform(count, 0.4, 1.5)
        if chips.shape[1] == 1:
            chips.clamp_(max=ceiling)
        else:
            chips.div_((chips.amax(1, keepdim=True) / ceiling).clamp_(min=1))

        # A small chip, padded.
        edge = 32 - chance(count, self._strength.padded) * uniform(count, 2, 9)
        outside = _positive(self.x.abs() - edge).maximum(_positive(self.y.abs() - edge))
        return chips.lerp_(torch.full((), 0.95), outside)


def _positive(values: Tensor) -> Tensor:
    """In place, as 1 or 0. On a CPU, arithmetic on these is several times as fast as on masks."""
    return values.gt_(0)


def _mosaics(windows: Windows, size: int) -> Tensor:
    """Chips of clutter alone with mean 1, each tiled from 16 corners of the windows."""
    side = -(-size // 4)
    ends = (slice(side), slice(-side, None))
    some = windows[torch.arange(0, len(windows), -(-len(windows) // 4096))]
    corners = torch.cat([some[..., rows, columns] for rows in ends for columns in ends])
    corners = (corners + 1e-3) / (corners.mean((1, 2, 3), keepdim=True) + 1e-3)
    tiles = corners[torch.randint(len(corners), (_BANK, 4, 4))].permute(0, 3, 1, 4, 2, 5)
    return tiles.reshape(_BANK, -1, 4 * side, 4 * side)[..., :size, :size].contiguous()
