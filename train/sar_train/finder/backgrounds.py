"""Pieces of empty scene to paste into: made-up terrain, and the user's own clutter."""

from collections.abc import Sequence

import torch
from torch import Tensor

from sar_train.augment.changes import chance, uniform
from sar_train.finder.means import smoothed
from sar_train.finder.terrain import make_speckle, make_terrain

SIDE = 128
"""Of a piece, in pooled pixels."""
_TERRAIN_SIDE = 256
_SPECKLES = 16
_OWN_SHARE = 0.4


class Backgrounds:
    """Range runs up in all of them. Draws from PyTorch's global generator."""

    def __init__(self, terrains: int, pool: int, own: Sequence[Tensor] = ()) -> None:
        """`own` holds pooled scenes, each SIDE or more a side."""
        self._terrains = [make_terrain(_TERRAIN_SIDE) for _ in range(terrains)]
        self._speckles = [
            make_speckle(_TERRAIN_SIDE, pool) for _ in range(min(terrains, _SPECKLES))
        ]
        self._own = own

    def take(self, count: int) -> Tensor:
        """count×1×SIDE×SIDE pooled amplitude."""
        own = round(count * _OWN_SHARE) if self._own else 0
        terrain = _pieces(self._terrains, count - own)
        made = terrain * self.speckle(count - own)
        # Products of 8 bits clip, and so does a receiver.
        made = torch.minimum(made, uniform(count - own, 1.2, 4.5).exp())
        if not own:
            return made
        real = _pieces(self._own, own)
        level = smoothed(real, 5) + 1e-6
        return torch.cat([made, real * level ** (chance(own, 0.5) * uniform(own, -0.2, 1.2))])

    def speckle(self, count: int) -> Tensor:
        """count×1×SIDE×SIDE with mean 1, from one look to several."""
        return (_pieces(self._speckles, count) - 1) * uniform(count, 0.5, 1.3).clamp(max=1) + 1


def _pieces(images: Sequence[Tensor], count: int) -> Tensor:
    pieces = []
    for pick, down, across, flip in torch.rand(count, 4).tolist():
        image = images[int(pick * len(images))]
        top, left = int(down * (image.shape[0] - SIDE)), int(across * (image.shape[1] - SIDE))
        piece = image[top : top + SIDE, left : left + SIDE]
        pieces.append(piece.flip(1) if flip < 0.5 else piece)
    return torch.stack(pieces)[:, None]
