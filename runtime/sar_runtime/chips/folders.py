"""Find chip files in folders as people keep them."""

import contextlib
import logging
import os
import re
import unicodedata
from collections.abc import Callable, Iterator
from pathlib import Path

from sar_runtime.chips.readers import FORMATS, HEAD, sniff
from sar_runtime.chips.readers.beside import accompanies_measurements
from sar_runtime.chips.readers.unread import unread
from sar_runtime.errors import SarError

_log = logging.getLogger(__name__)
Skipped = Callable[[str], None]
_Identity = tuple[int, int]

# Hidden files, what file managers and archivers leave, GDAL's side files, backups, and files
# that a writer will rename. Many of these hold an image, so their content cannot tell.
_LITTER = re.compile(
    r"\..*|thumbs\.db|desktop\.ini|__macosx|@eadir|\$recycle\.bin|lost\+found"
    r"|.*(~|\.(ovr|msk|aux|rrd|bak|te?mp|gstmp|(file)?part|partial|(cr|op)?download|(down|up)loading"
    r"|incomplete|inprogress|_copying_|!qb|!ut))",
    re.IGNORECASE | re.DOTALL,
)
_CHIP_SUFFIX = re.compile("|".join(row.suffixes for row in FORMATS), re.IGNORECASE)
_HELD_BACK = r"val(id(ation)?)?|eval(uation)?|dev|(hold|held)[-_ ]?out|calib(ration)?"
_PART = re.compile(f"train|test|unknown|outliers|{_HELD_BACK}")
_TRAINING_PART = re.compile("(?<![a-z])train", re.IGNORECASE)
_OTHER_PART = re.compile(f"(?<![a-z])(test|({_HELD_BACK})(?![a-z]))", re.IGNORECASE)


class SkipCount:
    """A `skipped` callback that counts, and keeps only the first few names."""

    def __init__(self) -> None:
        self.count = 0
        self.names: list[str] = []

    def __call__(self, path: str) -> None:
        self.count += 1
        if len(self.names) < 3:
            self.names.append(path)

    def report(self) -> None:
        """Log what was skipped, if anything was."""
        if self.count:
            what = "file that is not a chip" if self.count == 1 else "files that are not chips"
            more = self.count - len(self.names)
            rest = f" and {more:,} more" if more else ""
            _log.info(f"skipped {self.count:,} {what}: {', '.join(self.names)}{rest}")


def is_litter(name: str) -> bool:
    """Whether a file or folder of this name is passed over, whatever it holds."""
    return _LITTER.fullmatch(name) is not None


def is_chip_file(path: str | Path, root: str | Path | None = None) -> bool:
    """Whether `find_files` would yield this file from a folder: from `root`, if that is given."""
    path = Path(path)
    names = Path(os.path.relpath(path, root)).parts if root is not None else (path.name,)
    if any(map(is_litter, names)) or "__MACOSX" in path.parts:
        return False
    try:
        if path.is_file():
            return _meant_as_chip(str(path), path.name)
        return path.is_symlink() and not path.exists() and has_chip_suffix(path.name)
    except OSError:
        return has_chip_suffix(path.name)


def find_files(root: str | Path, skipped: Skipped | None = None) -> Iterator[str]:
    """The chip files below a folder, lazily and in a fixed order, or else `root` itself.

    A damaged chip, a missing path and a folder that cannot be listed are yielded too, so that
    each gets a result.
    """
    root = os.fspath(root)
    if not os.path.isdir(root):  # noqa: PTH112 (Path.is_dir raises on a path that is too long)
        yield root
    else:
        yield from _walk(root, _above(Path(root)), skipped or _ignore)


def _walk(root: str, seen: set[_Identity], skip: Skipped) -> Iterator[str]:
    """Depth first, entering no folder twice and none that is in `seen`."""
    levels = [_listing(root, seen, skip)]
    while levels:
        for path, is_folder in levels[-1]:
            if is_folder:
                levels.append(_listing(path, seen, skip))
                break
            yield path
        else:
            levels.pop()


def labelled_files(
    root: str | Path, part: str | None, skipped: Skipped | None = None
) -> dict[str, list[str]]:
    """Files by class, sorted. If `root` holds train/ and test/, `part` names the one to take.

    None takes neither: a threshold must not use up the test set unasked.
    """
    skip = skipped or _ignore
    folder = _part_folder(Path(root), part)
    above = _above(folder) | {_identity(folder)}
    entries = _children(folder)
    folders = {entry: _identity(entry) for entry in entries if _is_folder(entry)}
    _refuse_splits(folder, list(folders))
    classes: dict[str, list[str]] = {}
    for entry in entries:
        files = []
        if entry in folders and folders[entry] not in above:
            # A link from one class to another would give its chips two labels.
            others = set(folders.values()) - {folders[entry]}
            files = list(_walk(str(entry), above | others | _above(entry), skip))
        if not files:
            skip(str(entry))
        else:
            # macOS stores accents decomposed, and a class must keep its name between machines.
            classes.setdefault(unicodedata.normalize("NFC", entry.name), []).extend(files)
    if not classes:
        raise SarError(
            f"{folder} has no class folders with chips in them: "
            f"each class needs its own, as in {folder / 'CLASS' / 'chip.png'}"
        )
    return dict(sorted(classes.items()))


def _part_folder(root: Path, part: str | None) -> Path:
    folders = {entry.name.lower(): entry for entry in _children(root) if _is_folder(entry)}
    split = folders.keys() & {"train", "test"}
    # A lone train/ beside cars/ and trucks/ is a class.
    if not (len(split) == 2 or (split and all(map(_PART.fullmatch, folders)))):
        return root
    if part is None or part not in folders:
        why = f"but no {part}/" if part else "and chips that set a threshold cannot test it"
        raise SarError(
            f"{root} holds the parts of a split ({', '.join(f.name for f in folders.values())}), "
            f"{why}: name the one that you mean"
        )
    return folders[part]


def _refuse_splits(root: Path, folders: list[Path]) -> None:
    """Taken as classes, the parts of a split would train a model that tells train from test."""

    inside = {folder: _subfolders(folder) for folder in folders}
    names = {folder: {below.name for below in inside[folder]} for folder in folders}

    def training_part(siblings: list[Path]) -> Path | None:
        for train in (each for each in siblings if _TRAINING_PART.search(each.name)):
            for other in set(siblings) - {train}:
                # Whatever the other part is called, it has the same class folders.
                if _OTHER_PART.search(other.name) or names.get(train, set()) & names.get(
                    other, set()
                ):
                    return train
        return None

    for siblings in ([folder for folder in folders if inside[folder]], *inside.values()):
        if part := training_part(siblings):
            raise SarError(
                f"the folders in {root} are not classes, since {part} is one part of a split: "
                "name the folder that holds one folder for each class"
            )
    if len(folders) > 1 and len(shared := set.intersection(*names.values())) > 1:
        _log.warning(
            f"taking the folders in {root} for classes, though each holds the same folders "
            f"({', '.join(sorted(shared)[:3])}): if those are the classes, name one of the first"
        )


def _subfolders(folder: Path) -> list[Path]:
    return sorted(filter(_is_folder, folder.glob("*/")))


def _children(folder: Path) -> list[Path]:
    try:
        return sorted(folder.iterdir())
    except OSError as error:
        raise SarError(f"{folder} is not a folder of class folders: {error.strerror}") from error


def _is_folder(path: Path) -> bool:
    return not is_litter(path.name) and path.is_dir()


def _listing(folder: str, seen: set[_Identity], skip: Skipped) -> Iterator[tuple[str, bool]]:
    """A folder's chip files and subfolders by name, each with whether it is a folder."""
    names, folders, special = [], set(), set()
    try:
        if (identity := _identity(Path(folder))) in seen:
            skip(folder)
            return
        seen.add(identity)
        # Only names are kept: a DirEntry is several times their size.
        with os.scandir(folder) as entries:
            for entry in entries:
                names.append(entry.name)
                with contextlib.suppress(OSError):
                    if entry.is_file():
                        continue
                    if entry.is_dir():
                        folders.add(entry.name)
                special.add(entry.name)
    except OSError:
        yield folder, False
        return
    names.sort()
    prefix = folder if folder.endswith(os.sep) else folder + os.sep
    for name in names:
        path = prefix + name
        if is_litter(name):
            skip(path)
        elif name in folders:
            yield path, True
        elif is_chip_file(path) if name in special else _meant_as_chip(path, name):
            yield path, False
        else:
            skip(path)


def _above(folder: Path) -> set[_Identity]:
    """The folders that contain this one. A link to any of them is a loop."""
    parents = {*Path(os.path.abspath(folder)).parents, *folder.resolve().parents}  # noqa: PTH100
    identities = set()
    for parent in parents:
        with contextlib.suppress(OSError):
            identities.add(_identity(parent))
    return identities - {_identity(folder)}


def _identity(folder: Path) -> _Identity:
    status = folder.stat()
    return status.st_dev, status.st_ino


def has_chip_suffix(name: str) -> bool:
    stem, _, suffix = name.rpartition(".")
    return bool(stem and _CHIP_SUFFIX.fullmatch(suffix))


def _meant_as_chip(path: str, name: str) -> bool:
    if accompanies_measurements(path):
        return False
    if has_chip_suffix(name):
        return True
    try:
        with Path(path).open("rb") as file:
            head = file.read(HEAD)
        known = unread(head)
        return not known.side_file if known else sniff(head, path) is not None
    except OSError:
        return True  # it may be a chip, and its result will say why it cannot be read


def _ignore(_path: str) -> None:
    pass
