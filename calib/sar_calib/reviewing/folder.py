"""A review's folder. It replaces only those groups that are still exactly as it wrote them."""

import hashlib
import os
import shutil
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from tempfile import mkdtemp

import msgspec

from sar_runtime.chips import is_litter
from sar_runtime.errors import SarError
from sar_runtime.writing.atomic import write_atomically
from sar_runtime.writing.chip_folder import make_folder, require_outside
from sar_runtime.writing.outputs import FileKind, Output, starts_with

PAGE = "index.html"
_RECORD = ".review.json"
_REVIEW = FileKind("a review's page", starts_with(r"\s*<!DOCTYPE html>.*<title>Review of"))
_LEFT_BY_LOOKING = {".ds_store", "thumbs.db", "desktop.ini"}


class _Written(msgspec.Struct):
    contents: str
    """A hash of a group's names and bytes."""
    sources: list[bytes]
    """The files that its chips came from. A path need not be UTF-8."""


class ReviewFolder:
    """It must be new, empty or an earlier review's, and lie apart from the inputs."""

    def __init__(self, path: Path, inputs: Iterable[str | os.PathLike[str]], files: Iterable[str]):
        self.path = path
        require_outside(path, inputs, "reviewed")
        real = os.path.realpath(path)
        for file in files:
            if os.path.realpath(file).startswith(f"{real}{os.sep}"):
                raise SarError(f"the output {path} holds the input {file}: name another output")
        make_folder(path)
        self._page = Output(path / PAGE, _REVIEW)
        ours = (path / _RECORD).exists() or (path / PAGE).exists()
        if not ours and (others := [each for each in path.iterdir() if not is_litter(each.name)]):
            raise SarError(
                f"{path} holds {min(others).name}, and no review: name a new or an empty folder"
            )
        self._replaceable = self._untouched()
        self.kept = sorted(
            each
            for each in path.iterdir()
            if each.is_dir() and not is_litter(each.name) and each not in self._replaceable
        )
        """The folders that are the user's by now."""

    def free_names(self) -> Iterator[str]:
        for number in count(1):
            group = self.path / f"group-{number:02}"
            if group in self._replaceable or not os.path.lexists(group):
                yield group.name

    @contextmanager
    def staging(self) -> Iterator[Path]:
        """A hidden folder to make the groups in, so that a failure leaves the earlier ones."""
        stage = Path(mkdtemp(".partial", ".", self.path))
        try:
            yield stage
        finally:
            shutil.rmtree(stage, ignore_errors=True)

    def replace(self, stage: Path, sources: Mapping[str, Sequence[str]], page: str) -> None:
        """Move the staged groups in. `sources` has the files that each of them came from."""
        record = {
            name: _Written(
                _contents(stage / name), sorted({os.fsencode(Path(f).absolute()) for f in files})
            )
            for name, files in sources.items()
        }
        if changed := self._replaceable - self._untouched():
            raise SarError(f"{min(changed)} changed during the review: run it again")
        self._page.write(page.encode())
        for group in self._replaceable:
            group.rename(stage / f"earlier-{group.name}")
        write_atomically(self.path / _RECORD, msgspec.json.encode(record))
        for name in sources:
            (stage / name).rename(self.path / name)

    def _untouched(self) -> set[Path]:
        """A group with the last copy of a chip is not among them."""
        try:
            text = (self.path / _RECORD).read_bytes()
            record = msgspec.json.decode(text, type=dict[str, _Written])
        except (FileNotFoundError, msgspec.DecodeError):
            return set()
        return {
            group
            for group in self.path.iterdir()
            if (written := record.get(group.name))
            and group.is_dir()
            and not group.is_symlink()
            and all(os.access(source, os.F_OK) for source in written.sources)
            and _contents(group) == written.contents
        }


def _contents(group: Path) -> str:
    digest = hashlib.sha256()
    for entry in sorted(group.iterdir()):
        if entry.name.lower() not in _LEFT_BY_LOOKING:
            content = entry.read_bytes() if entry.is_file() else b""
            digest.update(os.fsencode(entry.name) + hashlib.sha256(content).digest())
    return digest.hexdigest()
