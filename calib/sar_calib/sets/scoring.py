"""Run an exported model over sets of files, keeping its answers and none of the pixels."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sar_calib.sets.folders import FileSet, Folder, relative
from sar_runtime.chips import Floats, ReadOptions, load_chips
from sar_runtime.chips.hashes import HashFilter, chip_hash
from sar_runtime.description import SUMMARY, SUMMARY_COLUMNS, Description
from sar_runtime.errors import InvalidChipError, SarError
from sar_runtime.model.file import ModelFile
from sar_runtime.progress import track
from sar_runtime.recognizer import NO_ANSWER, Recognizer

_BATCH_PIXELS = 32 * 64 * 64


@dataclass(frozen=True, slots=True)
class Chip:
    """What is remembered of one valid chip."""

    name: str
    """Its file, with an index if that is a stack."""
    file: str
    label: str
    digest: str
    """A hash of the pixels that the model saw."""
    brightness: float
    """Their mean amplitude."""


@dataclass(frozen=True)
class Invalid:
    path: str
    error: str


@dataclass(frozen=True)
class ScoredSet:
    """A model's outputs for one set, with one row for each of `chips`."""

    name: str
    folder: Path
    backend: str
    chips: list[Chip]
    outputs: dict[str, Floats]
    invalid: list[Invalid]
    options: ReadOptions
    """How its files were read."""
    left_out: list[str]
    """Sentences on the chips that were left out because the model has met them."""

    def relative(self, name: str) -> str:
        return relative(name, self.folder)

    def column(self, name: str) -> NDArray[np.float64]:
        """One of SUMMARY_COLUMNS: the numbers that `Recognizer` decides on."""
        return self.outputs[SUMMARY][:, SUMMARY_COLUMNS.index(name)].astype(np.float64)

    def best_classes(self, classes: Sequence[str]) -> NDArray[np.str_]:
        return np.array([classes[int(index)] for index in self.column("best_class")])

    @property
    def labels(self) -> NDArray[np.str_]:
        return np.array([chip.label for chip in self.chips])


def open_model(model: Folder | ModelFile) -> ModelFile:
    return model if isinstance(model, ModelFile) else ModelFile.open(model)


def open_recognizer(
    model: ModelFile, options: ReadOptions | None, settings: Mapping[str, Any]
) -> Recognizer:
    """At the file's own threshold."""
    # Spinning threads would take the processor from the decoding between batches.
    defaults = {"spin": False, "batch": max(1, _BATCH_PIXELS // model.description.chip.size**2)}
    if "keep" in settings:
        raise SarError("this measures the file as it is: recalibrate gives it another threshold")
    settings = {**defaults, **settings}
    return Recognizer(model, options=options, **settings)


def run_sets(
    model: ModelFile,
    sets: Sequence[FileSet],
    outputs: Iterable[str] = (),
    options: ReadOptions | None = None,
    *,
    calibrating: bool = False,
    **settings: Any,
) -> list[ScoredSet]:
    """`summary` and these outputs for each set. Only a few hundred chips are in memory at a time.

    Chips that trained the model are left out. So are those that set its threshold, unless the
    answers are for `calibrating` it again. `settings` go to `Recognizer`. A set with no chip left
    raises SarError.
    """
    names = list(dict.fromkeys([SUMMARY, *outputs]))
    met = {"trained the model": HashFilter(model.description.trained_on)}
    if not calibrating:
        met["set its threshold"] = HashFilter(model.description.calibrated_on)
    with open_recognizer(model, options, settings) as recognizer:
        return [_run(recognizer, each, names, met) for each in sets]


def valid_chips(
    recognizer: Recognizer, title: str, files: Sequence[str], invalid: list[Invalid]
) -> Iterator[tuple[str, str, Floats]]:
    """Each chip's name, file and fitted pixels. The others are added to `invalid`."""
    for file in track(title, files):
        for name, pixels in load_chips(file, recognizer.description.chip, recognizer.options):
            if isinstance(pixels, InvalidChipError):
                invalid.append(Invalid(name, str(pixels)))
            else:
                yield name, file, pixels


def _run(
    recognizer: Recognizer, files: FileSet, names: list[str], met: Mapping[str, HashFilter]
) -> ScoredSet:
    invalid: list[Invalid] = []
    used: Counter[str] = Counter()

    def load() -> Iterator[tuple[Chip, Floats]]:
        labels = {file: label for label, paths in files.files.items() for file in paths}
        for name, file, pixels in valid_chips(recognizer, files.name, list(labels), invalid):
            digest = chip_hash(pixels)
            if use := next((use for use, hashes in met.items() if digest in hashes), None):
                used[use] += 1
            else:
                brightness = float(pixels.mean(dtype=float))
                yield Chip(name, file, labels[file], digest, brightness), pixels

    def run(batch: list[tuple[Chip, Floats]]) -> tuple[Sequence[Chip], list[Floats]]:
        seen, pixels = zip(*batch, strict=True)
        return seen, recognizer.fetch(pixels, names)

    chips: list[Chip] = []
    batches = []
    for seen, rows in recognizer.pipeline(run, load()):
        finite = np.asarray(np.isfinite(rows[0]).all(axis=1))
        chips += compress(seen, finite)
        invalid += (Invalid(chip.name, NO_ANSWER) for chip in compress(seen, ~finite))
        batches.append([output[finite] for output in rows])
    uses = " and ".join(f"{count:,} that {use}" for use, count in used.items())
    if used and not chips:
        raise SarError(f"{files.folder} holds no chip that is new to the model, only {uses}")
    if not chips:
        cause = f" ({invalid[0].path}: {invalid[0].error})" if invalid else ""
        raise SarError(f"{files.folder} holds no valid chip{cause}")
    outputs = dict(zip(names, map(np.concatenate, zip(*batches, strict=True)), strict=True))
    left_out = [f"chips left out of {files.name}: {uses}"] if used else []
    backend = recognizer.backend.name
    return ScoredSet(
        files.name, files.folder, backend, chips, outputs, invalid, recognizer.options, left_out
    )


def reuse_warnings(description: Description, answers: Sequence[ScoredSet]) -> list[str]:
    """What was left out because the model has met it, or else that the model cannot tell."""
    warnings = [sentence for each in answers for sentence in each.left_out]
    if description.trained_on is None:
        warnings.append(
            "this model does not record its training chips, so any among these count as new: "
            "export its checkpoint again to have them left out"
        )
    return warnings
