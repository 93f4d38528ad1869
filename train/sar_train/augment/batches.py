"""Put a training batch together: known chips, then outliers."""

import torch
from torch import Tensor

from sar_calib.fit.chip_set import ChipSet
from sar_train.augment.changes import Augmenter
from sar_train.augment.outliers import Outliers
from sar_train.augment.windows import Windows
from sar_train.recipes import Recipe


class Batches:
    def __init__(
        self, known: ChipSet, recipe: Recipe, direction: float | None, own: ChipSet | None
    ) -> None:
        """`direction` is the model's `input_direction`. `own` holds the user's outliers, if any."""
        self._recipe = recipe
        # Anticlockwise quarter turns that bring the range direction to up.
        self._turns = round((direction or 0) / 90) if recipe.augment else 0
        self._known = self._prepare(known)
        self._own = None if own is None else self._prepare(own)
        if isinstance(self._known, Windows):
            self._augmenter = Augmenter(self._known, known.chips.shape[-1], direction is not None)
            self._outliers = Outliers(
                self._known, known.labels, known.likeness_vectors(), self._augmenter
            )

    def __call__(self, indices: Tensor) -> Tensor:
        windows = self._known[indices]
        if self._own is not None:
            picks = torch.randint(len(self._own), (max(1, len(indices) // 8),))
            windows = torch.cat([windows, self._own[picks]])
        if not self._recipe.augment:
            return windows
        chips = self._augmenter.move(windows)
        if count := round(self._recipe.outliers * len(indices)):
            chips = torch.cat([chips, self._outliers.make(count)])
        return self._augmenter.disturb(chips).rot90(-self._turns, (2, 3))

    def _prepare(self, chips: ChipSet) -> Tensor | Windows:
        return Windows(chips.windows, self._turns) if self._recipe.augment else chips.chips
