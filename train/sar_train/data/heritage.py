"""Which chips a model that training starts from has met already."""

from collections.abc import Iterable

import numpy as np
import torch
from torch import Tensor

from sar_calib.fit.chip_set import ChipSet
from sar_runtime.chips import ReadOptions, load_chips
from sar_runtime.chips.hashes import HashFilter, chip_hash
from sar_runtime.description import ChipSpec
from sar_train.checkpoint import Checkpoint


def trained_before(
    parent: Checkpoint, chips: ChipSet, paths: Iterable[str], spec: ChipSpec, read: ReadOptions
) -> Tensor:
    """A mask of the `chips`, read from `paths`, that trained `parent` or one of its own parents."""
    met = HashFilter(parent.description.trained_on)
    theirs = parent.description.chip, parent.provenance.read
    same = set()
    if theirs != (spec, read):  # another crop or scale gives the same chip another hash
        for path in paths:
            ours = _hashes(path, spec, read)
            same |= {ours.get(name) for name, old in _hashes(path, *theirs).items() if old in met}
    return torch.tensor([digest in met or digest in same for digest in chips.hashes])


def _hashes(path: str, spec: ChipSpec, read: ReadOptions) -> dict[str, str]:
    loaded = load_chips(path, spec, read)
    return {name: chip_hash(chip) for name, chip in loaded if isinstance(chip, np.ndarray)}
