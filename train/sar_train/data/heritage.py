"""Which chips a model that training starts from has met already."""

import logging
from collections.abc import Sequence

import numpy as np

from sar_runtime.chips import ReadOptions, find_files, load_chips
from sar_runtime.chips.hashes import HashFilter, chip_hash
from sar_runtime.description import ChipSpec
from sar_runtime.progress import track
from sar_train.checkpoint import Checkpoint

_log = logging.getLogger(__name__)


def trained_before(
    parent: Checkpoint, paths: Sequence[str], spec: ChipSpec, read: ReadOptions
) -> HashFilter:
    """The chips that trained `parent` or its own parents, as `spec` and `read` hash them.

    Another crop or scale gives a chip another hash. Then only those can be carried over that are
    among `paths` or still in the parent's folder.
    """
    met = HashFilter(parent.description.trained_on)
    theirs = parent.description.chip, parent.provenance.read
    sample = paths[:: max(1, len(paths) // 50)]
    if all(_hashes(path, *theirs) == _hashes(path, spec, read) for path in sample):
        return met
    carried: dict[str, str] = {}
    for path in track("matching", dict.fromkeys([*paths, *find_files(parent.provenance.folder)])):
        if old := {name: each for name, each in _hashes(path, *theirs).items() if each in met}:
            carried |= {
                old[name]: new for name, new in _hashes(path, spec, read).items() if name in old
            }
    if lost := max(0, len(met) - len(carried)):
        _log.warning(
            f"{lost} chips that trained the pretrained model were not found, and it read chips "
            "another way: keep them from this model's threshold and tests yourself"
        )
    return HashFilter(met.text if lost else None, carried.values())


def _hashes(path: str, spec: ChipSpec, read: ReadOptions) -> dict[str, str]:
    loaded = load_chips(path, spec, read)
    return {name: chip_hash(chip) for name, chip in loaded if isinstance(chip, np.ndarray)}
