"""Run an exported model over sets of files, keeping its answers and none of the pixels."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import compress, islice
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sar_calib.file_sets import FileSet, Folder
from sar_runtime.backends import Backend, open_backend
from sar_runtime.chips import Floats, ReadOptions, load_chips
from sar_runtime.chips.hashes import HashFilter, chip_hash
from sar_runtime.description import SUMMARY, SUMMARY_COLUMNS, ChipSpec, Description
from sar_runtime.errors import InvalidChipError, SarError
from sar_runtime.model_file import ModelFile

_BATCH_PIXELS = 64 * 64 * 64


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
class Answers:
    """A model's outputs for one set, with one row for each of `chips`."""

    name: str
    folder: Path
    backend: str
    chips: list[Chip]
    outputs: dict[str, Floats]
    invalid: list[Invalid]
    left_out: list[str]
    """Sentences on the chips that were left out because the model has met them."""

    def relative(self, name: str) -> str:
        """A chip's name below the set's folder, or from the file's name on if the set is a file."""
        below = Path(name).is_relative_to(self.folder) and Path(name) != self.folder
        return Path(name).relative_to(self.folder if below else self.folder.parent).as_posix()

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


def run_sets(
    model: ModelFile,
    sets: Sequence[FileSet],
    outputs: Iterable[str] = (),
    options: ReadOptions | None = None,
    backend: str = "auto",
    *,
    calibrating: bool = False,
    **settings: Any,
) -> list[Answers]:
    """`summary` and these outputs for each set. One batch of chips is in memory at a time.

    Chips that trained the model are left out. So are those that set its threshold, unless the
    answers are for `calibrating` it again. `settings` go to `open_backend`. A set with no chip
    left raises SarError.
    """
    names = list(dict.fromkeys([SUMMARY, *outputs]))
    spec, options = model.description.chip, options or ReadOptions()
    met = {"trained the model": HashFilter(model.description.trained_on)}
    if not calibrating:
        met["set its threshold"] = HashFilter(model.description.calibrated_on)
    # Spinning threads would take the processor from the decoding between batches.
    with open_backend(model, backend, **{"spin": False, **settings}) as runner:
        return [_run(runner, each, names, spec, options, met) for each in sets]


def _run(
    backend: Backend,
    files: FileSet,
    names: list[str],
    spec: ChipSpec,
    options: ReadOptions,
    met: Mapping[str, HashFilter],
) -> Answers:
    invalid: list[Invalid] = []
    used: Counter[str] = Counter()

    def load() -> Iterator[tuple[Chip, Floats]]:
        for label, file in ((k, file) for k, paths in files.files.items() for file in paths):
            for name, pixels in load_chips(file, spec, options):
                if isinstance(pixels, InvalidChipError):
                    invalid.append(Invalid(name, str(pixels)))
                    continue
                digest = chip_hash(pixels)
                if use := next((use for use, hashes in met.items() if digest in hashes), None):
                    used[use] += 1
                else:
                    yield Chip(name, file, label, digest, float(pixels.mean(dtype=float))), pixels

    chips: list[Chip] = []
    batches = []
    loaded = load()
    while batch := list(islice(loaded, max(1, _BATCH_PIXELS // spec.size**2))):
        seen, pixels = zip(*batch, strict=True)
        rows = backend.run(np.stack(pixels)[:, None], names)
        finite = np.asarray(np.isfinite(rows[0]).all(axis=1))
        chips += compress(seen, finite)
        invalid += (
            Invalid(c.name, "the model gave no finite answer") for c in compress(seen, ~finite)
        )
        batches.append([output[finite] for output in rows])
    uses = " and ".join(f"{count:,} that {use}" for use, count in used.items())
    if used and not chips:
        raise SarError(f"{files.folder} holds no chip that is new to the model, only {uses}")
    if not chips:
        cause = f" ({invalid[0].path}: {invalid[0].error})" if invalid else ""
        raise SarError(f"{files.folder} holds no valid chip{cause}")
    outputs = dict(zip(names, map(np.concatenate, zip(*batches, strict=True)), strict=True))
    left_out = [f"left out of the {files.name} chips: {uses}"] if used else []
    return Answers(files.name, files.folder, backend.name, chips, outputs, invalid, left_out)


def reuse_warnings(description: Description, answers: Sequence[Answers]) -> list[str]:
    """What was left out because the model has met it, or else that the model cannot tell."""
    warnings = [sentence for each in answers for sentence in each.left_out]
    if description.trained_on is None:
        warnings.append(
            "this model does not record its training chips, so any among these count as new: "
            "export its checkpoint again to have them left out"
        )
    return warnings
