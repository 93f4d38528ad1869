"""Train a copy of a network on new chips, among enough old ones that it forgets nothing."""

import copy
from dataclasses import dataclass, replace
from itertools import compress

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, normalize, pad

from sar_calib.fit.calibrator import Calibrator
from sar_calib.fit.chip_set import ChipSet
from sar_calib.fit.network import Network, Readout
from sar_calib.fit.topics import Topic, with_mirror_images
from sar_runtime.chips.hashes import HashFilter
from sar_runtime.progress import Progress
from sar_train.augment.batches import Batches
from sar_train.learning import LOSSES
from sar_train.learning.loop import descend
from sar_train.learning.objective import Objective
from sar_train.learning.optimisers import Optimisers
from sar_train.learning.workers import Worker
from sar_train.recipes import Recipe

EPOCHS = 30
_STEPS = 30
"""In an epoch, whatever the number of chips."""
_OLD, _NEW = 20, 12
"""Chips in a batch."""
_EARLIER = 0.25
"""The share of the old chips in a batch that come from earlier lessons, if there were any."""
_RATE, _SGD_RATE = 0.6, 0.1
"""As shares of the recipe's."""
_LATE = 100
"""An epoch by which every loss has finished its warm-up."""
_RIDGE = 0.1
_SHARP, _SOFT = 8, 4
"""The typical largest logit, once it is scaled for the labels and for the parent's answers."""
_MEMORY = 2.0
"""The weight of the parent's answers."""
_PROXY_LENGTH = 0.6


@dataclass(frozen=True)
class Tutor:
    parent: Calibrator
    """Its chips have the margin that `recipe` draws on."""
    recipe: Recipe
    outliers: ChipSet | None
    worker: Worker
    seed: int
    score: str
    progress: Progress

    def teach(self, new: ChipSet, epochs: int) -> tuple[Calibrator, list[float]]:
        """A network that knows `new` too, with all its chips, and each epoch's mean loss."""
        parent = self.parent
        chips, as_old, as_new = self._pools(new)
        count = len(parent.training) + len(new)
        training = replace(  # a view, since the old chips may fill much of the memory
            chips,
            windows=chips.windows[:count],
            labels=chips.labels[:count],
            hashes=chips.hashes[:count],
        )
        topics = tuple(
            Topic(name, tuple(compress(new.hashes, map(name.__eq__, new.names))), self.score)
            for name in dict.fromkeys(new.names)
        )
        torch.manual_seed(self.seed)
        network, losses = self._train(chips, as_old, as_new, epochs)
        seen = HashFilter(parent.also_trained_on, self.outliers.hashes if self.outliers else ())
        taught = replace(
            parent,
            network=network,
            training=training,
            held=replace(parent.held, classes=new.classes),
            also_trained_on=seen.text,
            topics=parent.topics + topics,
        )
        return taught, losses

    def _train(
        self, chips: ChipSet, old: Tensor, new: Tensor, epochs: int
    ) -> tuple[Network, list[float]]:
        """On what `_pools` gives."""
        parent, device, bf16 = self.parent, self.worker.device, self.worker.bf16
        first = parent.reference.readout
        more = parent.network.read(chips.chips[len(parent.training) :])
        features = torch.cat([first.feature, more.feature])
        network = _widened(parent.network, len(chips.classes), features, chips.labels, first)

        share = _SGD_RATE if self.recipe.optimiser == "sgd" else _RATE
        recipe = replace(self.recipe, rate=share * self.recipe.rate, one_cycle=True, drops=())
        loss = _Loss(parent.network, recipe, float(first.logits.amax(1).mean()), self.worker)
        objective = Objective(
            network, replace(LOSSES[recipe.loss], compute=loss), recipe, len(chips)
        )
        if recipe.instance_weight:  # random ones would pull the features apart
            centred = features - features.mean(0)
            objective.proxies.data = _PROXY_LENGTH * normalize(centred[:: objective.stride])
        objective.to(device, memory_format=torch.channels_last).train()  # type: ignore[call-overload]
        optimisers = Optimisers(objective, recipe, bf16)
        batches = Batches(chips, recipe, parent.spec, self.outliers, device)
        labels, losses = chips.labels.to(device), []

        def value(picks: Tensor) -> Tensor:
            loss.recall(batch := batches(picks))
            total: Tensor = objective(batch, labels[picks], picks, _LATE, bf16)
            return total

        for epoch in range(1, epochs + 1):
            draws = (
                pool.multinomial(_STEPS * size, replacement=True).view(_STEPS, size)
                for pool, size in ((old, _OLD), (new, _NEW))
            )
            values = map(value, torch.cat([*draws], 1).to(device))
            losses.append(descend(values, _STEPS, optimisers, epoch, epochs))
            self.progress.advance(note=f"loss {losses[-1]:.4f}")
        network.to("cpu", memory_format=torch.contiguous_format)  # type: ignore[call-overload]
        return network.eval(), losses

    def _pools(self, lesson: ChipSet) -> tuple[ChipSet, Tensor, Tensor]:
        """Old chips, new ones and all taught ones' mirror images, with weights as old and new."""
        first = self.parent.training
        earlier = {digest for topic in self.parent.topics for digest in topic.hashes}
        taught = torch.tensor([digest in earlier for digest in first.hashes])
        images = _joined(first.select(taught), lesson)
        flipped = with_mirror_images(images.windows, self.parent.spec)[len(images) :]
        chips = _joined(first, lesson, replace(images, windows=flipped))
        new = torch.arange(len(first) + len(lesson)) >= len(first)
        taught = new | pad(taught, (0, len(lesson)))
        new, taught = (torch.cat([mask, mask[taught]]) for mask in (new, taught))

        def weights(pool: Tensor) -> Tensor:
            """A class's share goes with the root of its size, so that a small one is heard."""
            sizes = chips.labels[pool].bincount(minlength=len(chips.classes)).clamp(min=1)
            return normalize(pool * sizes[chips.labels].rsqrt(), p=1, dim=0)

        old = torch.lerp(weights(~taught), weights(taught & ~new), _EARLIER)
        return chips, old, weights(new)


class _Loss:
    """The recipe's loss, a cross-entropy, and agreement with the parent on the old chips.

    An evidential loss has almost no gradient where the network is sure and wrong, which is where
    every new chip starts.
    """

    def __init__(self, parent: Network, recipe: Recipe, top: float, worker: Worker) -> None:
        """`top` is the parent's typical largest logit."""
        self._parent = copy.deepcopy(parent).eval()
        self._parent.to(worker.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self._own, self._top, self._bf16 = LOSSES[recipe.loss].compute, max(top, 1), worker.bf16
        self._answers = torch.empty(0)

    @torch.no_grad()
    def recall(self, batch: Tensor) -> None:
        with torch.autocast(batch.device.type, torch.bfloat16, enabled=self._bf16):
            logits = self._parent(batch[:_OLD]).logits
        self._answers = (logits.float() * _SOFT / self._top).softmax(1)

    def __call__(self, logits: Tensor, labels: Tensor, epoch: int) -> Tensor:
        scaled = logits / self._top
        answers = pad(self._answers, (0, logits.shape[1] - self._answers.shape[1]))
        memory = cross_entropy(scaled[:_OLD] * _SOFT, answers)
        own = self._own(logits, labels, epoch)
        return own + cross_entropy(scaled * _SHARP, labels) + _MEMORY * memory


@torch.no_grad()
def _widened(
    parent: Network, classes: int, features: Tensor, labels: Tensor, first: Readout
) -> Network:
    """A copy with a logit for each new class, which ridge regression puts on the old ones' scale.

    Grown from zero, it would still be a tenth of theirs when the lesson ends.
    """
    network = copy.deepcopy(parent)
    head = network.head
    inputs = pad(features, (0, 1), value=1).double()
    weighted = inputs / labels.bincount()[labels, None]
    own = labels[:, None] == torch.arange(head.out_features, classes)
    others = first.logits.topk(head.out_features - 1, largest=False).values
    targets = torch.where(own, first.logits.amax(1).mean(), others.median()).double()
    gram = weighted.T @ inputs
    gram += _RIDGE * gram.diag().mean() * torch.eye(len(gram))
    rows = torch.linalg.solve(gram, weighted.T @ targets).T.float()
    head.weight = nn.Parameter(torch.cat([head.weight, rows[:, :-1]]))
    head.bias = nn.Parameter(torch.cat([head.bias, rows[:, -1]]))
    head.out_features = classes
    return network


def _joined(*sets: ChipSet) -> ChipSet:
    """With the classes of the last, which begin with those of the others."""
    windows = torch.cat([each.windows for each in sets])
    labels = torch.cat([each.labels for each in sets])
    hashes = tuple(digest for each in sets for digest in each.hashes)
    return ChipSet(windows, sets[0].margin, labels, sets[-1].classes, hashes)
