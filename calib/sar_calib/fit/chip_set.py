"""Labelled chips, decoded once into one tensor."""

from dataclasses import dataclass
from itertools import compress

import torch
from torch import Tensor
from torch.nn.functional import adaptive_avg_pool2d, normalize

from sar_calib.fit.normalise import GainFree


@dataclass(frozen=True)
class ChipSet:
    """Distinct chips with their labels."""

    windows: Tensor
    """N×C×H×W amplitude: the model's input with `margin` more pixels on each side."""
    margin: int
    labels: Tensor
    """N indices into `classes`."""
    classes: tuple[str, ...]
    hashes: tuple[str, ...]
    """Of each chip's input pixels, so that neither a file's name nor its format matters."""
    paths: tuple[str, ...] = ()
    """Each chip's name as it was read, where that is known."""

    def __len__(self) -> int:
        return len(self.hashes)

    @property
    def chips(self) -> Tensor:
        end = self.windows.shape[-1] - self.margin
        return self.windows[..., self.margin : end, self.margin : end]

    @property
    def names(self) -> list[str]:
        return [self.classes[label] for label in self.labels.tolist()]

    def likeness_vectors(self) -> Tensor:
        """Unit vectors whose products are the chips' correlations, with speckle averaged away."""
        coarse = [adaptive_avg_pool2d(GainFree()(chips), 16) for chips in self.chips.split(256)]
        return normalize(torch.cat(coarse).flatten(1))

    def select(self, mask: Tensor) -> "ChipSet":
        return self._part(mask, self.windows[mask])

    def shrink(self, mask: Tensor) -> "ChipSet":
        """As `select`, within this set's own memory. This set must not be used again."""
        end = 0
        for rows in mask.nonzero()[:, 0].split(256):
            self.windows[end : end + len(rows)] = self.windows[rows]
            end += len(rows)
        return self._part(mask, self.windows[:end])

    def _part(self, mask: Tensor, windows: Tensor) -> "ChipSet":
        hashes, paths = (tuple(compress(each, mask.tolist())) for each in (self.hashes, self.paths))
        return ChipSet(windows, self.margin, self.labels[mask], self.classes, hashes, paths)

    def labels_by_hash(self) -> dict[str, int]:
        return dict(zip(self.hashes, self.labels.tolist(), strict=True))

    def shared_with(self, other: "ChipSet") -> int:
        """How many chips are in both sets."""
        return len(set(self.hashes) & set(other.hashes))
