"""Hold chips out of training, for the threshold alone."""

import logging
from collections import defaultdict

import torch
from torch import Tensor

from sar_calib.fit.chip_set import ChipSet
from sar_runtime.chips.grouping import Grouping
from sar_runtime.errors import SarError, option
from sar_runtime.model.threshold import chips_needed

_log = logging.getLogger(__name__)
_GROUP = 2
_ENOUGH, _PLENTY = 100, 2000


def hold_out(
    data: ChipSet, seed: int, keep: float, confidence: float | None, used: Tensor | None = None
) -> Tensor:
    """A mask of the calibration chips: a tenth of each class, or up to a fifth of a small set.

    Neighbouring aspect angles are near copies. A chip whose twins stay in training scores better
    than a new one would, so each chip leaves together with the one that looks most like it.
    `used` masks the chips that trained the starting weights, which are never held out.
    """
    needed = chips_needed(keep, confidence)
    wanted = _wanted(len(data), needed)
    sizes = data.labels.bincount()
    shares = sizes * wanted / len(data)
    quotas = shares.floor().long()
    quotas[(quotas - shares).argsort(stable=True)[: wanted - int(quotas.sum())]] += 1
    # Every class of five or more chips is heard, and every class keeps most of its chips.
    quotas = torch.minimum(torch.maximum(quotas, (sizes >= 5).long()), sizes // 2)
    if quotas.sum() < needed:
        raise SarError(
            f"the threshold needs {needed} chips that training never sees, so at least "
            f"{2 * needed + len(sizes)} distinct chips in all, and there are {len(data)}"
        )
    fresh = torch.ones(len(data), dtype=torch.bool) if used is None else ~used
    room = torch.minimum(data.labels[fresh].bincount(minlength=len(sizes)), sizes // 2)
    quotas = torch.minimum(quotas, room)
    if room.sum() < needed:
        raise SarError(
            f"the threshold needs {needed} chips that no training has seen, and all but "
            f"{int(fresh.sum())} of these {len(data)} trained the pretrained model: add new chips"
        )
    while quotas.sum() < needed:
        quotas[(room - quotas).argmax()] += 1
    vectors = data.likeness_vectors()
    generator = torch.Generator().manual_seed(seed)
    held = torch.zeros(len(data), dtype=torch.bool)
    for label, quota in enumerate(quotas.tolist()):
        for taken in range(0, quota, _GROUP):
            free = ((data.labels == label) & fresh & ~held).nonzero()[:, 0]
            anchor = free[torch.randint(len(free), (), generator=generator)]
            alike = (vectors[free] @ vectors[anchor]).topk(min(_GROUP, quota - taken)).indices
            held[free[alike]] = True
    return held


def hold_out_groups(
    data: ChipSet, grouping: Grouping, seed: int, needed: int, used: Tensor
) -> Tensor:
    """As `hold_out`, by whole scenes or vehicles. Every class keeps half of its chips or more."""
    groups = rows_by_group(data, grouping)
    sizes, wanted = data.labels.bincount(), _wanted(len(data), needed)
    order = torch.randperm(len(groups), generator=torch.Generator().manual_seed(seed))
    members = [*groups.values()]
    free = {
        place: data.labels[members[place]].bincount(minlength=len(sizes))
        for place in order.tolist()
        if not used[members[place]].any()
    }
    held, taken, count = torch.zeros(len(data), dtype=torch.bool), torch.zeros_like(sizes), 0
    # First each class gets its share, and then any group makes up the number.
    for by_class in (True, False):
        for place, counts in list(free.items()):
            short = (taken * len(data) < sizes * wanted)[counts > 0].any()
            helps = short if by_class else taken.sum() < wanted
            if helps and (taken + counts <= sizes // 2).all():
                held[members[place]] = True
                taken += free.pop(place)
                count += 1
    if taken.sum() < needed:
        raise SarError(
            f"the threshold needs {needed} chips that training never sees, and whole groups that "
            f"leave each class half of its chips give {int(taken.sum())}: "
            f"{option('group')} must name smaller groups than these {len(groups)}"
        )
    _log.info(f"holding out {count} of {len(groups)} groups")
    return held


def rows_by_group(data: ChipSet, grouping: Grouping) -> dict[str, list[int]]:
    groups = defaultdict(list)
    for row, path in enumerate(data.paths):
        if (name := grouping.target(path)) is None:
            raise SarError(f"the pattern of {option('group')} finds nothing in {path}")
        groups[name].append(row)
    return groups


def _wanted(chips: int, needed: int) -> int:
    return max(needed, min(_PLENTY, max(chips // 10, min(_ENOUGH, chips // 5))))
