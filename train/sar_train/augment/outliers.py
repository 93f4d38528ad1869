"""Unknown targets made up from the known ones."""

import math

import torch
from torch import Tensor

from sar_train.augment.changes import Augmenter, uniform
from sar_train.augment.windows import Windows

_JOINED, _TURNED, _LARGER, _SMALLER, _FRAGMENT, _EMPTY = range(6)
_KINDS = [_JOINED] * 3 + [_TURNED, _LARGER, _SMALLER, _FRAGMENT, _EMPTY] * 2
_CANDIDATES = 200


class Outliers:
    """Halves of two classes joined, quarter turns, other sizes, fragments and bare clutter."""

    def __init__(self, windows: Windows, labels: Tensor, vectors: Tensor, augmenter: Augmenter):
        self._windows, self._labels, self._vectors = windows, labels, vectors
        self._augmenter = augmenter
        # Any other change leaves a piece of ground what it was.
        self._kinds = torch.tensor([_JOINED] if augmenter.style == "ground" else _KINDS)

    def make(self, count: int) -> Tensor:
        augmenter = self._augmenter
        kind = self._kinds[torch.randint(len(self._kinds), (count, 1, 1, 1))]
        if not augmenter.range_known:  # a turned target is then still a known one
            kind = torch.where(kind == _TURNED, _JOINED, kind)
        picks = torch.randint(len(self._windows), (count,))
        windows = self._windows[picks]

        partners, found = self._partners(picks)
        kind = torch.where((kind == _JOINED) & ~found.view(-1, 1, 1, 1), _EMPTY, kind)
        axis = torch.arange(windows.shape[-1]) - (windows.shape[-1] - 1) / 2
        angle = uniform(count, 0, 2 * math.pi)
        half = axis * angle.cos() + axis[:, None] * angle.sin() > 0
        windows = torch.where((kind == _JOINED) & half, self._windows[partners], windows)
        turned = windows.rot90(int(torch.randint(1, 4, (), device="cpu")), (2, 3))
        windows = torch.where(kind == _TURNED, turned, windows)

        zoom = torch.where(kind == _SMALLER, uniform(count, 1.4, 2.5), 1.0)
        zoom = torch.where(kind == _LARGER, uniform(count, 0.4, 0.75), zoom)
        chips = augmenter.move(windows, zoom)

        ground = augmenter.clutter(count)
        x, y = (
            (a - uniform(count, -5, 5)) / uniform(count, 3, 8) for a in (augmenter.x, augmenter.y)
        )
        bright = chips.clamp(min=1) * uniform(count, 1, 3) * augmenter.speckle(count)
        chips = torch.where(kind == _FRAGMENT, torch.where(x**2 + y**2 < 1, bright, ground), chips)
        terrain = ground * augmenter.field(count, 6, uniform(count, 0, 0.8)).exp_()
        return torch.where(kind == _EMPTY, terrain, chips)

    def _partners(self, picks: Tensor) -> tuple[Tensor, Tensor]:
        """For each chip a look-alike from another class, and whether there was one.

        Halves at the same aspect make a plausible new vehicle. Halves at random aspects look
        like a known vehicle with a load, and teach the network to reject those.
        """
        candidates = torch.randint(len(self._windows), (_CANDIDATES,))
        other = self._labels[picks, None] != self._labels[candidates]
        likeness = torch.where(other, self._vectors[picks] @ self._vectors[candidates].T, -2)
        return candidates[likeness.argmax(1)], other.any(1)
