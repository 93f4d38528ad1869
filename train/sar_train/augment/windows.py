"""Chips with their margins, as augmentation takes them."""

import torch
from torch import Tensor


class Windows:
    """Turned, and in units of their background. Each is converted as it is taken, so that a
    set is in memory once."""

    def __init__(self, amplitudes: Tensor, turns: int) -> None:
        """`turns` anticlockwise quarter turns bring the range direction to up."""
        self._amplitudes, self._turns = amplitudes, turns
        self.levels = torch.cat([background(part) for part in amplitudes.split(256)])

    def __len__(self) -> int:
        return len(self._amplitudes)

    def __getitem__(self, picks: Tensor) -> Tensor:
        windows = self._amplitudes.index_select(0, picks).div_(self.levels[picks])
        return windows.rot90(self._turns, (2, 3)) if self._turns else windows


def background(windows: Tensor) -> Tensor:
    """Each chip's median or, if it is mostly black, part of its mean."""
    pixels = windows.flatten(1)
    return torch.maximum(1.07 * pixels.median(1).values, pixels.mean(1) / 8).view(-1, 1, 1, 1)
