"""Train the finder's network on pasted targets."""

from collections import deque
from dataclasses import replace

import torch
from torch import Tensor
from torch.nn.functional import smooth_l1_loss, softplus

from sar_runtime.progress import track
from sar_train.finder.network import CELL, FinderNetwork
from sar_train.finder.pasting import Pasted, Paster
from sar_train.learning.optimisers import Optimisers
from sar_train.learning.workers import Worker
from sar_train.recipes import RECIPES

_IMAGES, _TARGETS = 10, 2
_AGAIN, _REMEMBERED = 3, 500
_RECIPE = replace(RECIPES["default"], rate=4e-3, weight_decay=0.01)
_NEAR, _FAR = 1.3, 2.5
"""In cells from a target: one within the first must fire, and none beyond the second."""


def fit_finder(network: FinderNetwork, paster: Paster, steps: int) -> None:
    network.to(memory_format=torch.channels_last).train()
    bf16 = Worker(torch.device("cpu")).bf16
    optimisers = Optimisers(network, _RECIPE, bf16=False)
    # Backgrounds in which it lately saw a target come back, as most others teach it nothing.
    hard: deque[Tensor] = deque(maxlen=_REMEMBERED)
    for step in track("finder", range(steps)):
        again = [hard[pick] for pick in torch.randperm(len(hard))[:_AGAIN].tolist()]
        fresh = paster.backgrounds.take(_IMAGES - len(again))
        empty = torch.stack([*fresh, *again])
        empty = empty.flip(3) if step % 2 else empty
        pasted = paster.paste(torch.randint(paster.chips, (_IMAGES, _TARGETS)), empty)
        with torch.autocast("cpu", torch.bfloat16, enabled=bf16):
            cells = network.cells(pasted.images)
        loss, mistaken = _loss(cells.float(), pasted)
        loss.backward()
        hard.append(fresh[mistaken[: len(fresh)].argmax()].clone())
        optimisers.step(step / steps)
    network.to(memory_format=torch.contiguous_format).eval()


def ways(pasted: Pasted) -> Tensor:
    """Targets×2×rows×columns: the way in cells from each cell's centre to each target."""
    axis = torch.arange(pasted.images.shape[-1] // CELL) + 0.5
    middles = torch.stack(torch.meshgrid(axis, axis, indexing="ij"))
    return pasted.centres.view(-1, 2, 1, 1) / CELL - middles


def peaks(cells: Tensor, pasted: Pasted) -> Tensor:
    """Each target's highest logit."""
    near = torch.hypot(*ways(pasted).unbind(1)) < _NEAR
    return cells[pasted.owners, 0].where(near, -torch.inf).amax((1, 2))


def _loss(cells: Tensor, pasted: Pasted) -> tuple[Tensor, Tensor]:
    """The loss, and each image's part in it from finds where there is no target."""
    way = ways(pasted)
    distance = torch.hypot(*way.unbind(1))
    logits, own = cells[:, 0], cells[pasted.owners]
    taken = torch.zeros_like(logits).index_add_(0, pasted.owners, (distance < _FAR).float())
    false = (softplus(logits) * logits.sigmoid() * (taken == 0)).sum((1, 2))
    missed = softplus(-peaks(cells, pasted)).sum()
    # The peak belongs in the middle, where the offsets are learnt.
    closeness = (-2 * distance**2).where(distance < _FAR, -1e4).flatten(1).softmax(1)
    around = own[:, 0].where(distance < _FAR, -1e4).flatten(1).log_softmax(1)
    astray = -(around * closeness).sum()
    errors = smooth_l1_loss(own[:, 1:], way, reduction="none", beta=0.1).sum(1)
    off_centre = (errors * (distance < _NEAR)).sum()
    total = false.sum() + missed + 0.2 * astray + 0.2 * off_centre
    return total / (_IMAGES * _TARGETS), false.detach()
