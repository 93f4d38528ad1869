"""The one rule for what a command may write over.

Never an input, never a file of another kind, and never work that the user did not name as the
output.
"""

import re
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import NamedTuple

from sar_runtime.description import METADATA_KEY
from sar_runtime.errors import ModelError, SarError, option
from sar_runtime.model.file import ModelFile
from sar_runtime.writing.atomic import require_writable, write_atomically


class FileKind(NamedTuple):
    name: str
    matches: Callable[[Path], bool]
    """By content, since a name can be anything."""


def _is_model(path: Path) -> bool:
    try:
        ModelFile.open(path)
    except ModelError:
        return False
    return True


def starts_with(pattern: str) -> Callable[[Path], bool]:
    def matches(path: Path) -> bool:
        with path.open("rb") as file:
            return re.match(pattern.encode(), file.read(512), re.DOTALL) is not None

    return matches


MODEL = FileKind("an exported model", _is_model)
# PyTorch's archive opens with the uncompressed pickle, and the description is our first entry.
CHECKPOINT = FileKind("a checkpoint of sar-train", starts_with(f"PK.*{METADATA_KEY}"))
REPORT = FileKind("an evaluation report", starts_with(r"\s*<!DOCTYPE html>.*<title>Evaluation of"))


class Output:
    """A place to write one file. It is checked now, before a long job, and again at the write.

    `named` is False for a name that the command chose. An earlier file is then replaced only if
    `expendable` says that nothing is lost with it.
    """

    def __init__(
        self,
        path: Path,
        kind: FileKind,
        inputs: Iterable[Path | None] = (),
        *,
        named: bool = True,
        expendable: Callable[[Path], bool] = lambda _: False,
    ) -> None:
        self.path, self._kind, self._named, self._expendable = path, kind, named, expendable
        self._inputs = [source for source in inputs if source is not None]
        require_writable(path)
        self._require_no_loss()

    def write(self, content: bytes) -> None:
        self._require_no_loss()
        write_atomically(self.path, content)

    def _require_no_loss(self) -> None:
        path = self.path
        # An empty file is what mktemp leaves for us to fill.
        if not path.is_file() or not path.stat().st_size:
            return
        if any(source.exists() and path.samefile(source) for source in self._inputs):
            raise SarError(f"the output would replace the input {path}: name another output")
        if not self._kind.matches(path):
            raise SarError(
                f"the output would replace {path}, which is not {self._kind.name}: "
                "name another output, or move that file away"
            )
        if not (self._named or self._expendable(path)):
            raise SarError(
                f"{path} is already there, and holds work that would be lost: "
                f"name it with {option('output')}, even to replace it"
            )
