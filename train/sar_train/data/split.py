"""Hold chips out of training, for the threshold alone."""

import torch
from torch import Tensor

from sar_calib.fit.chip_set import ChipSet
from sar_runtime.errors import SarError
from sar_runtime.model.threshold import chips_needed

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
    wanted = max(needed, min(_PLENTY, max(len(data) // 10, min(_ENOUGH, len(data) // 5))))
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
