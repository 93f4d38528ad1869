"""Read the chips of a lesson, and leave out those that the model cannot learn from."""

import logging
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import torch

from sar_calib.fit.chip_set import ChipSet
from sar_runtime.chips import ReadOptions
from sar_runtime.chips.hashes import HashFilter
from sar_runtime.errors import SarError
from sar_runtime.writing.chip_folder import safe_name
from sar_train.checkpoint import Checkpoint
from sar_train.data.loading import class_files, load_set

_log = logging.getLogger(__name__)
_UNNAMED = re.compile(r"group-\d+|known|unknown")
"""The folders that a review and a scan write."""


def lesson_files(
    root: Path, classes: Sequence[str], exclude: Collection[str]
) -> dict[str, list[str]]:
    """Files by class, from the folders that someone has named. `classes` are the model's."""
    files = class_files(root, exclude=exclude)
    unnamed = [name for name in files if _UNNAMED.fullmatch(name) and name not in classes]
    named = {name: paths for name, paths in files.items() if name not in unnamed}
    answers = "known" in unnamed and not named
    if skipped := [name for name in unnamed if not (answers and name == "known")]:
        _log.info(f"skipped the folders that name no class: {', '.join(skipped)}")
    if answers:
        _log.warning(f"teaching {root / 'known'}, the model's own answers, as if they were checked")
        return lesson_files(root / "known", classes, ())
    if "known" in unnamed:
        _log.info(f"to teach a class folder of {root / 'known'} too, check it and move it up")
    if not named:
        raise SarError(
            f"there is nothing to teach in {root}: rename a folder to the class of its chips, "
            "old or new"
        )
    spelt = {safe_name(name).casefold(): name for name in classes}
    for name in named:
        if name not in classes and (meant := spelt.get(name.casefold())):
            raise SarError(
                f"{root / name} would be a new class beside {meant}: spell it as the model does, "
                "or give it a name of its own"
            )
    return named


def new_chips(
    files: Mapping[str, Sequence[str]], model: Checkpoint, read: ReadOptions, margin: int
) -> ChipSet:
    """Those that `model` has not met, labelled by its classes and then the new ones."""
    old = model.description.classes
    chips = load_set(files, model.description.chip, read, margin)
    chips = chips.select(_unmet(chips, model))
    if not len(chips):
        raise SarError("there is nothing to teach: the model has met every one of these chips")
    counts = Counter(chips.names)
    classes = (*old, *(name for name in counts if name not in old))
    parts = (
        f"{name} ({n} chips{', a new class' * (name not in old)})" for name, n in counts.items()
    )
    _log.info(f"teaching {', '.join(parts)}")
    return replace(chips, labels=torch.tensor([*map(classes.index, chips.names)]), classes=classes)


def _unmet(chips: ChipSet, model: Checkpoint) -> torch.Tensor:
    """A mask. A chip that trained the model cannot test it, and a held-out one must stay so."""
    record, seen = model.provenance, HashFilter(model.description.trained_on)
    labels, classes = record.training | record.calibration, model.description.classes
    met, disputed = defaultdict(list), []
    for digest, name, path in zip(chips.hashes, chips.names, chips.paths, strict=True):
        if digest in labels and classes[labels[digest]] != name:
            disputed.append(f"{path}, which it has as {classes[labels[digest]]}")
        elif digest in record.calibration:
            met["set the model's threshold"].append(path)
        elif digest in seen:
            met["have trained the model already"].append(path)
    for reason, paths in met.items():
        _log.info(f"left out {len(paths)} chips that {reason}, such as {paths[0]}")
    if disputed:
        _log.warning(
            f"left out {len(disputed)} chips that the model has in another class, such as "
            f"{disputed[0]}. If its label is the wrong one, mend that and train again"
        )
    return torch.tensor([digest not in labels and digest not in seen for digest in chips.hashes])
