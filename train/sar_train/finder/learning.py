"""Train the finder's network on pasted targets."""

import math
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


def _around(cells: Tensor, pasted: Pasted) -> tuple[Tensor, Tensor, Tensor]:
    """For the K cells about each of T targets: their T×K places among the images' cells, their
    3×T×K outputs, and the 2×T×K way in cells from each to its target."""
    side, reach = cells.shape[-1], math.floor(_FAR + 0.5)
    centres = pasted.centres.T[:, :, None] / CELL
    steps = torch.cartesian_prod(*[torch.arange(2 * reach)] * 2).T[:, None]
    near = (centres.round().long() - reach).clamp(0, side - 2 * reach) + steps
    places = (pasted.owners[:, None] * side + near[0]) * side + near[1]
    outputs = cells.transpose(0, 1).flatten(1).index_select(1, places.flatten())
    return places, outputs.view(3, *places.shape), centres - near - 0.5


def peaks(cells: Tensor, pasted: Pasted) -> Tensor:
    """Each target's highest logit."""
    _, outputs, way = _around(cells, pasted)
    return _highest(outputs[0], torch.hypot(*way))


def _highest(logits: Tensor, distance: Tensor) -> Tensor:
    return logits.where(distance < _NEAR, -torch.inf).amax(1)


def _loss(cells: Tensor, pasted: Pasted) -> tuple[Tensor, Tensor]:
    """The loss, and each image's part in it from finds where there is no target."""
    places, own, way = _around(cells, pasted)
    logits, distance = cells[:, 0], torch.hypot(*way)
    free = torch.ones(logits.numel()).index_fill_(0, places[distance < _FAR], 0)
    false = (softplus(logits) * logits.sigmoid() * free.view_as(logits)).sum((1, 2))
    missed = softplus(-_highest(own[0], distance)).sum()
    # The peak belongs in the middle, where the offsets are learnt.
    closeness = (-2 * distance**2).where(distance < _FAR, -1e4).softmax(1)
    astray = -(own[0].where(distance < _FAR, -1e4).log_softmax(1) * closeness).sum()
    errors = smooth_l1_loss(own[1:], way, reduction="none", beta=0.1).sum(0)
    off_centre = (errors * (distance < _NEAR)).sum()
    total = false.sum() + missed + 0.2 * astray + 0.2 * off_centre
    return total / (_IMAGES * _TARGETS), false.detach()
