"""Halve a lesson, so that each half can test a network that learnt the other."""

from collections import defaultdict
from collections.abc import Iterator

import torch
from torch import Tensor

from sar_calib.fit.chip_set import ChipSet
from sar_runtime.chips.grouping import Grouping
from sar_runtime.errors import SarError, option

_FEWEST_FOR_PAIRS = 4


def halves(chips: ChipSet, old_classes: int, group: str | None, seed: int) -> Tensor:
    """A mask of the second half. A group stays whole, and so does a pair of look-alikes."""
    generator = torch.Generator().manual_seed(seed)
    units = list(_groups(chips, Grouping(group, "group")) if group else _pairs(chips, generator))
    second = torch.zeros(len(chips), dtype=torch.bool)
    lead = torch.zeros(len(chips.classes), dtype=torch.long)
    for place in torch.randperm(len(units), generator=generator).tolist():
        counts = chips.labels[units[place]].bincount(minlength=len(lead))
        behind = (int(lead @ counts), int(lead.sum())) < (0, 0)
        second[units[place]] = behind
        lead += counts if behind else -counts
    unit = "groups" if group else "chips"
    for label in range(old_classes, len(chips.classes)):
        if len(second[chips.labels == label].unique()) < 2:
            raise SarError(
                f"the new class {chips.classes[label]} needs two or more {unit}, so that one can "
                "test what the other taught: about 20 chips from all round are a good start"
            )
    if len(second.unique()) < 2:
        raise SarError(f"teaching needs two or more {unit}, so that one can test what it learnt")
    return second


def _groups(chips: ChipSet, grouping: Grouping) -> Iterator[list[int]]:
    groups = defaultdict(list)
    for row, path in enumerate(chips.paths):
        if (name := grouping.target(path)) is None:
            raise SarError(f"the pattern of {option('group')} finds nothing in {path}")
        groups[name].append(row)
    yield from groups.values()


def _pairs(chips: ChipSet, generator: torch.Generator) -> Iterator[list[int]]:
    """A chip whose near copy is in the other half would score better than a new one."""
    vectors = chips.likeness_vectors()
    for label in chips.labels.unique():
        free = (chips.labels == label).nonzero()[:, 0]
        size = 2 if len(free) >= _FEWEST_FOR_PAIRS else 1
        while len(free):
            anchor = free[torch.randint(len(free), (), generator=generator)]
            order = free[(vectors[free] @ vectors[anchor]).argsort(descending=True)]
            yield order[:size].tolist()
            free = order[size:]
