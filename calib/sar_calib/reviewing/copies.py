"""Put each unknown chip into its group's folder, as a file that needs no reading option."""

import shutil
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import groupby, islice
from pathlib import Path

import numpy as np

from sar_calib.reviewing.unknowns import Unknown
from sar_runtime.chips import Floats, ReadOptions, is_litter, load_chips
from sar_runtime.chips.hashes import chip_hash
from sar_runtime.chips.readers.beside import annotation, side_files
from sar_runtime.description import ChipSpec
from sar_runtime.errors import SarError
from sar_runtime.progress import track
from sar_runtime.writing.chip_folder import fitted_file, safe_name


class Names:
    """Stems that are unique in a whole review, so that merging two folders replaces nothing.

    Side files go by the stem, and some file systems ignore case.
    """

    def __init__(self, taken: Iterable[str]) -> None:
        self._uses = Counter(Path(name).stem.casefold() for name in taken)

    def claim(self, wanted: str) -> str:
        stem = wanted = safe_name(wanted)
        while self._uses[stem.casefold()]:
            self._uses[wanted.casefold()] += 1
            stem = f"{wanted}-{self._uses[wanted.casefold()]}"
        self._uses[stem.casefold()] = 1
        return stem


def copy_chips(
    chips: Sequence[Unknown],
    folders: Mapping[str, Path],
    names: Names,
    spec: ChipSpec,
    options: ReadOptions,
) -> Iterator[tuple[Unknown, Path, Floats]]:
    """Yield each chip with its new file, and its pixels as the model saw them.

    `chips` are in the order in which they were read, and `folders` is by their hash.
    """
    margin = spec.size // 2 if spec.fit == "crop" else 0
    inner = slice(margin, margin + spec.size)
    for file, group in groupby(track("copying", chips), lambda chip: chip.file):
        source, windows = Path(file), load_chips(file, spec, options, margin)
        for chip in group:
            if chip.path == file and (pixels := _as_it_is(chip, spec)) is not None:
                yield chip, _copy(source, folders[chip.digest], names.claim(source.stem)), pixels
                continue
            window = next((window for name, window in windows if name == chip.path), None)
            if not isinstance(window, np.ndarray):
                raise SarError(f"{file} changed while it was reviewed: run the review again")
            index = chip.path[len(file) :].replace("[", "_").replace("]", "")
            target = folders[chip.digest] / f"{names.claim(source.stem + index)}.tif"
            target.write_bytes(fitted_file(window, spec))
            yield chip, target, window[..., inner, inner]


def _as_it_is(chip: Unknown, spec: ChipSpec) -> Floats | None:
    """Its pixels, if training would find its file in a folder, and that chip alone in the file."""
    (_, pixels), *more = islice(load_chips(chip.file, spec, ReadOptions()), 2)
    if more or is_litter(Path(chip.file).name) or not isinstance(pixels, np.ndarray):
        return None
    return pixels if chip_hash(pixels) == chip.digest else None


def _copy(source: Path, folder: Path, stem: str) -> Path:
    for each in (source, *_companions(source)):
        shutil.copyfile(each, folder / (stem + each.name[len(source.stem) :]))
    return folder / (stem + source.suffix)


def _companions(path: Path) -> list[Path]:
    """Headers, world files, masks and metadata. Each of their names starts with the stem."""
    suffix = path.suffix.lower()
    world = ".wld", f"{suffix}w", f"{suffix[:2]}{suffix[-1:]}w"
    found = side_files(path, (".hdr", ".aux.xml", ".msk"), (".hdr", ".prj", ".tfw", *world))
    return [each for each in (*found, annotation(path)) if each and each.is_file()]
