"""Put a training batch together: known chips, then outliers."""

from contextlib import AbstractContextManager, nullcontext
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import avg_pool2d, pad

from sar_calib.fit.chip_set import ChipSet
from sar_runtime.description import ChipSpec
from sar_train.augment.changes import Augmenter, chance, uniform
from sar_train.augment.outliers import Outliers
from sar_train.augment.windows import Windows
from sar_train.recipes import Recipe

_CPU = torch.device("cpu")
_CALIBRATION = 0.12
"""About 1 dB, as a natural logarithm of amplitude: how well radars keep their calibration."""


class Batches:
    """The chips go to `device` once, and no step waits for an answer from there."""

    def __init__(
        self,
        known: ChipSet,
        recipe: Recipe,
        spec: ChipSpec,
        own: ChipSet | None = None,
        device: torch.device = _CPU,
    ) -> None:
        """`own` holds the user's outliers, if any."""
        self._recipe, self._spec, self._device = recipe, spec, device
        # As a context, a device is the default for new tensors. That slows every call a little.
        self._there: AbstractContextManager[Any] = nullcontext() if device == _CPU else device
        # Anticlockwise quarter turns that bring the range direction to up.
        self._turns = round((spec.input_direction or 0) / 90) if recipe.margin else 0
        self._known = self._prepare(known)
        self._own = None if own is None else self._prepare(own)
        if isinstance(self._known, Windows):
            labels, vectors = known.labels.to(device), known.likeness_vectors().to(device)
            with self._there:
                self._augmenter = Augmenter(self._known, spec, recipe.augment)
                self._outliers = Outliers(self._known, labels, vectors, self._augmenter)

    def __call__(self, indices: Tensor) -> Tensor:
        """`indices` are on the device."""
        with self._there:
            parts = [(self._known, indices)]
            if self._own is not None:
                parts += [(self._own, torch.randint(len(self._own), (max(1, len(indices) // 8),)))]
            first, *more = (chips[picks] for chips, picks in parts)
            windows = torch.cat([first, *more]) if more else first
            if not isinstance(self._known, Windows):
                return _flipped(windows) if self._recipe.augment == "flips" else windows
            chips = self._augmenter.move(windows)
            if count := round(self._recipe.outliers * len(indices)):
                chips = torch.cat([chips, self._outliers.make(count)])
            chips = self._augmenter.disturb(chips).rot90(-self._turns, (2, 3))
            if not self._spec.calibrated:
                return chips
            parts += [(self._known, torch.randint(len(self._known), (count,)))]
            levels = [each.levels[picks] for each, picks in parts if isinstance(each, Windows)]
            return chips * torch.cat(levels) * (uniform(len(chips), -1, 1) * _CALIBRATION).exp()

    def _prepare(self, chips: ChipSet) -> Tensor | Windows:
        pixels = chips.windows if self._recipe.margin else chips.chips
        if self._spec.binning > 1:
            pixels = avg_pool2d(pixels, self._spec.binning)
        pixels = pixels.to(self._device)
        return Windows(pixels, self._turns) if self._recipe.margin else pixels


def _flipped(images: Tensor) -> Tensor:
    """As is usual for CIFAR: shifted by up to an eighth with black behind, and half mirrored."""
    count, side = len(images), images.shape[-1]
    padded = pad(images, [side // 8] * 4)
    rows, columns = (torch.randint(side // 8 * 2 + 1, (2, count, 1)) + torch.arange(side)).unbind()
    shifted = padded[torch.arange(count)[:, None, None], :, rows[:, :, None], columns[:, None]]
    shifted = shifted.permute(0, 3, 1, 2)
    return torch.where(chance(count, 0.5), shifted.flip(3), shifted)
