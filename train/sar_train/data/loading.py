"""Read class folders into a `ChipSet`."""

import logging
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

import numpy as np
import torch

from sar_calib.fit.chip_set import ChipSet
from sar_runtime.chips import ReadOptions, SkipCount, labelled_files, load_chips
from sar_runtime.chips.hashes import chip_hash
from sar_runtime.description import ChipSpec
from sar_runtime.errors import SarError
from sar_runtime.progress import track

_MOST_LOST, _MOST_LOST_OF_A_CLASS = 0.2, 0.5
"""Past these shares the folder or the options are at fault, and the rest is no fair sample."""

_log = logging.getLogger(__name__)
_MEND = "mend that, or take those chips out"


def class_files(
    root: Path, part: str | None = "train", exclude: Collection[str] = ()
) -> dict[str, list[str]]:
    """Files by class, without the excluded classes."""
    skipped = SkipCount()
    files = labelled_files(root, part, skipped)
    skipped.report()
    if strangers := sorted(set(exclude) - set(files)):
        raise SarError(f"cannot exclude {', '.join(strangers)}: the classes are {', '.join(files)}")
    return {name: paths for name, paths in files.items() if name not in exclude}


def files_of(
    classes: Sequence[str], root: Path, part: str | None = "train"
) -> dict[str, list[str]]:
    """Files by class, for just these classes and in their order."""
    files = class_files(root, part)
    if absent := [name for name in classes if name not in files]:
        raise SarError(f"{root} has no folder for {', '.join(absent)}")
    return {name: files[name] for name in classes}


def load_set(
    files: Mapping[str, Sequence[str]],
    spec: ChipSpec,
    options: ReadOptions,
    margin: int = 0,
    *,
    mixed: bool = False,
) -> ChipSet:
    """Read files by class. Says what it leaves out: invalid chips, copies, disputed chips.

    Stops if that is much of the set or most of a class, unless the wanted chips are `mixed` with
    any others. Copies do not count, as nothing is lost with them.
    """
    found: dict[str, int] = {}
    pixels = bytearray()  # grows in place, where stacking a list would need the memory twice
    disputed: dict[str, str] = {}
    faults: list[tuple[int, str]] = []
    lost: list[tuple[int, str]] = []
    copies, names = 0, []
    labelled = [(label, path) for label, paths in enumerate(files.values()) for path in paths]
    for label, path in track("reading", labelled):
        for name, window in load_chips(path, spec, options, margin):
            if not isinstance(window, np.ndarray):
                faults.append((label, f"{name}: {window}"))
                continue
            centre = window[..., margin : margin + spec.size, margin : margin + spec.size]
            digest = chip_hash(centre)
            if digest not in found:
                found[digest] = label
                pixels += window.tobytes()
                names.append(name)
            elif found[digest] == label:
                copies += 1
            else:
                if digest not in disputed:
                    lost.append((found[digest], f"{name}: it is in two classes"))
                lost.append((label, f"{name}: it is in two classes"))
                disputed[digest] = name
    counts = Counter(label for digest, label in found.items() if digest not in disputed)
    if not (mixed and found):
        _require_most(list(files), counts, faults + lost)
    for _, fault in faults[:5]:
        _log.info(f"invalid: {fault}")
    if faults or copies:
        _log.info(f"left out {len(faults)} invalid chips and {copies} exact copies")
    if disputed:
        _log.info(
            f"left out {len(disputed)} chips in two classes, such as {min(disputed.values())}"
        )
    side = spec.size + 2 * margin
    windows = torch.frombuffer(pixels, dtype=torch.float32).view(-1, spec.bands, side, side)
    labels = torch.tensor([*found.values()])
    chips = ChipSet(windows, margin, labels, tuple(files), tuple(found), tuple(names))
    return chips.shrink(torch.tensor([digest not in disputed for digest in found]))


def _require_most(
    classes: Sequence[str], usable: Counter[int], lost: Sequence[tuple[int, str]]
) -> None:
    """`lost` holds the label and the cause for each chip that was left out."""
    counts = Counter(label for label, _ in lost)
    for label, name in enumerate(classes):
        total = usable[label] + counts[label]
        if not total or counts[label] > _MOST_LOST_OF_A_CLASS * total:
            cause = next((f" ({cause})" for owner, cause in lost if owner == label), "")
            raise SarError(
                f"{name} has {usable[label] or 'no'} usable chips out of {total}{cause}: {_MEND}"
            )
    if len(lost) > _MOST_LOST * (total := usable.total() + len(lost)):
        raise SarError(f"{len(lost)} of {total} chips cannot be used ({lost[0][1]}): {_MEND}")
