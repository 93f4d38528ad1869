"""Halve a lesson, so that each half can test a network that learnt the other."""

from collections.abc import Iterator

import torch
from torch import Tensor

from sar_calib.fit.chip_set import ChipSet
from sar_runtime.chips.grouping import Grouping
from sar_runtime.errors import SarError
from sar_train.data.split import rows_by_group

_NEAR_COPY = 0.93
"""A correlation of `likeness_vectors`: that of MSTAR chips about a degree apart."""


def halves(chips: ChipSet, old_classes: int, group: str | None) -> Tensor:
    """A mask of the second half. A group stays whole, and so do near copies."""
    second = torch.zeros(len(chips), dtype=torch.bool)
    lead = torch.zeros(len(chips.classes), dtype=torch.long)
    groups = rows_by_group(chips, Grouping(group, "group")).values() if group else ()
    for rows in sorted(groups, key=len, reverse=True) or _looks(chips):
        counts = chips.labels[rows].bincount(minlength=len(lead))
        behind = (int(lead @ counts), int(lead.sum())) < (0, 0)
        second[rows] = behind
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


def _looks(chips: ChipSet) -> Iterator[list[int]]:
    """Each class's chips, from one to the next most alike, and each with its near copies.

    Dealt out in this order, each half covers the aspects evenly. A near copy in the other half
    would make a chip score better than a new one.
    """
    vectors = chips.likeness_vectors()
    for label in chips.labels.unique():
        free = (chips.labels == label).nonzero()[:, 0]
        most = max(1, len(free) // 2)
        while len(free):
            likeness, order = (vectors[free] @ vectors[free[0]]).sort(descending=True)
            size = int((likeness >= _NEAR_COPY).sum().clamp(1, most))
            yield free[order[:size]].tolist()
            free = free[order[size:]]
