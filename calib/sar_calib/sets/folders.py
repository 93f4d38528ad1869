"""The folders of known and unknown chips that a user names."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from sar_runtime.chips import find_files, labelled_files
from sar_runtime.errors import SarError, option

Folder = str | os.PathLike[str]
Skipped = Callable[[str], None]


@dataclass(frozen=True)
class FileSet:
    name: str
    folder: Path
    files: dict[str, list[str]]
    """By class folder. Files outside any are under the empty name."""


def known_set(
    folder: Folder,
    classes: Sequence[str],
    unknown: Sequence[FileSet] = (),
    skipped: Skipped | None = None,
    *,
    allow_flat: bool = False,
    part: str | None = "test",
) -> FileSet:
    """The class folders in `folder`, or in its `part`. Each must be one of the model's `classes`.

    One that is not may be among the `unknown` sets, as a class left out of training is.
    """
    root = Path(folder)
    if allow_flat and all(root in (path, path.parent) for path in map(Path, find_files(root))):
        return _by_subfolder("known", root, skipped)
    files = labelled_files(root, part, skipped)
    given = {each.folder.resolve() for each in unknown}
    if foreign := [
        name
        for name, paths in files.items()
        if name not in classes and given.isdisjoint(p.resolve() for p in Path(paths[0]).parents)
    ]:
        raise SarError(
            f"{root} has class folders that the model lacks: {', '.join(foreign)}. Its classes "
            f"are {', '.join(classes)}. Rename or move them"
            + ("" if allow_flat else f", or name each with {option('unknown')}")
        )
    return FileSet("known", root, {name: files[name] for name in classes if name in files})


def unknown_sets(
    folders: Folder | Sequence[Folder], skipped: Skipped | None = None
) -> list[FileSet]:
    """One set for each distinct folder, named by as much of its path as tells it from the rest."""
    folders = [folders] if isinstance(folders, str | os.PathLike) else folders
    roots = list({Path(folder).resolve(): Path(folder) for folder in folders}.values())
    named = zip(short_names(roots), roots, strict=True)
    return [_by_subfolder(name, root, skipped) for name, root in named]


def short_names(places: Sequence[Path]) -> list[str]:
    """As much of the end of each path as tells it from the rest."""
    paths = [Path(os.path.abspath(place)).parts for place in places]  # noqa: PTH100 (links keep names)
    names = []
    for path in paths:
        depth = 1
        while depth < len(path) and sum(other[-depth:] == path[-depth:] for other in paths) > 1:
            depth += 1
        names.append(Path(*path[-depth:]).as_posix())
    return names


def relative(name: str, folder: Path) -> str:
    """A name below the folder given, or from the file's name on if that is a file."""
    below = Path(name).is_relative_to(folder) and Path(name) != folder
    return Path(name).relative_to(folder if below else folder.parent).as_posix()


def _by_subfolder(name: str, root: Path, skipped: Skipped | None) -> FileSet:
    if not root.exists():
        raise SarError(f"{root} does not exist")
    files: dict[str, list[str]] = {}
    for path in find_files(root, skipped):
        parts = Path(path).relative_to(root).parts
        files.setdefault(parts[0] if len(parts) > 1 else "", []).append(path)
    if not files:
        raise SarError(f"{root} holds no chips")
    return FileSet(name, root, files)
