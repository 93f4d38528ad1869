"""Results as lines of a table, JSON or CSV, written as they come."""

import csv
import json
import re
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from operator import attrgetter
from types import SimpleNamespace
from typing import Protocol

from sar_runtime.result import Result
from sar_runtime.text import printable

FIELDS = (
    "path",
    "decision",
    "best_class",
    "confidence",
    "uncertainty",
    "feature_norm",
    "score",
    "p_value",
    "model",
    "error",
    "threshold",
    "candidates",
)
_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_FORMULA = re.compile(r"\s*[-=+@＝＋－＠]")
_PIPE_BUF = 4096


class LineFormat(Protocol):
    """Made from the model's classes and whether results are numbered. Lines end in a newline.

    It may also have a `footer`.
    """

    header: str
    encoding: str

    def line(self, result: Result) -> str: ...


class Table:
    """For people. The widths are known beforehand and the path is last, so no row waits.

    A class in doubt has a question mark, and its candidates follow the path.
    """

    def __init__(
        self, classes: Sequence[str], numbered: bool, more: Mapping[str, int] | None = None
    ) -> None:
        """`more` has further numbers to show, each with its decimals."""
        decimals = dict.fromkeys(("confidence", "uncertainty", "score", "p_value"), 4)
        decimals.update(more or {})
        self._numbers, self._formats = attrgetter(*decimals), [f".{n}f" for n in decimals.values()]
        self.encoding = sys.stdout.encoding
        self._numbered = numbered
        names = {name: printable(name) for name in (*classes, "best_class", "-")}
        width = max(map(_cells, names.values()))
        self._names = {name: (text, " " * (width - _cells(text))) for name, text in names.items()}
        self.header = self._row("sequence", "decision", "best_class", list(decimals), "path")

    def line(self, result: Result) -> str:
        numbers = zip(self._numbers(result), self._formats, strict=True)
        cells = ["-" if number is None else format(number, form) for number, form in numbers]
        path = f"{result.path}: {result.error}" if result.error else str(result.path)
        if saved := getattr(result, "chip_file", None):
            path += f" -> {saved}"
        *likelier, last = result.candidates or [""]
        if likelier:
            path += f"  ({', '.join(likelier)} or {last})"
        name, mark = result.best_class or "-", "?" if likelier else " "
        return self._row(result.sequence, result.decision, name, cells, path, mark)

    def _row(
        self,
        sequence: object,
        decision: str,
        name: str,
        cells: list[str],
        path: str,
        mark: str = " ",
    ) -> str:
        start = f"{sequence:>8}  " if self._numbered else ""
        numbers = " ".join([cell.rjust(11) for cell in cells])
        return f"{start}{decision:8}  {mark.join(self._names[name])}{numbers}  {printable(path)}\n"


class JsonLines:
    """Strict JSON in ASCII. Only an invalid result has `error`."""

    header = ""
    encoding = "ascii"

    def __init__(self, classes: Sequence[str], numbered: bool, more: Sequence[str] = ()) -> None:
        self._fields = [name for name in _fields(numbered, more) if name != "error"]
        self._values = attrgetter(*self._fields)
        self._encode = json.JSONEncoder(allow_nan=False, check_circular=False).encode

    def line(self, result: Result) -> str:
        record = dict(zip(self._fields, self._values(result), strict=True))
        if result.error is not None:
            record["error"] = result.error
        line = self._encode(record)
        # The bytes of an undecodable name are lone surrogates, which strict parsers refuse.
        if "\\ud" in line:
            line = self._encode({key: _encodable(value) for key, value in record.items()})
        return line + "\n"


class Csv:
    """UTF-8, one line for each result. A spreadsheet reads no name as a formula."""

    encoding = "utf-8"

    def __init__(self, classes: Sequence[str], numbered: bool, more: Sequence[str] = ()) -> None:
        self._values = attrgetter(*_fields(numbered, more))
        # writerow returns what its file's write returns: here, the line.
        self._row = csv.writer(SimpleNamespace(write=str), lineterminator="\n").writerow
        self.header: str = self._row(_fields(numbered, more))

    def line(self, result: Result) -> str:
        *values, candidates = self._values(result)
        values.append(candidates and "|".join([name.replace("|", r"\x7c") for name in candidates]))
        line: str = self._row([_inert(v) if type(v) is str else v for v in values])
        return line


WRITERS: dict[str, Callable[[Sequence[str], bool], LineFormat]] = {
    "table": Table,
    "jsonl": JsonLines,
    "csv": Csv,
}
FUSED_WRITERS: dict[str, Callable[[Sequence[str], bool], LineFormat]] = {
    "table": partial(Table, more={"looks": 0}),
    "jsonl": partial(JsonLines, more=["looks", "left_out"]),
    "csv": partial(Csv, more=["looks"]),
}


class Writer:
    """Writes results to stdout, or to `write`, and holds nothing back.

    A pipe takes a write of up to PIPE_BUF bytes whole or not at all. Whole lines go out in such
    writes, so a signal leaves no half line, and no buffer that a stalled reader could hold up.
    """

    def __init__(
        self, form: LineFormat, write: Callable[[bytes], int | None] | None = None
    ) -> None:
        self._format = form
        self._write = write or getattr(sys.stdout.buffer, "raw", sys.stdout.buffer).write
        self._send(form.header.encode(form.encoding))

    def __enter__(self) -> "Writer":
        return self

    def __exit__(self, *_: object) -> None:
        """End the output, also after a signal or an error, so that what was written can be read."""
        self._send(getattr(self._format, "footer", "").encode(self._format.encoding))

    def write(self, results: Iterable[Result]) -> None:
        chunk = b""
        for result in results:
            line = self._format.line(result).encode(self._format.encoding, "backslashreplace")
            if len(chunk) + len(line) > _PIPE_BUF:
                self._send(chunk)
                chunk = b""
            chunk += line
        self._send(chunk)

    def _send(self, chunk: bytes) -> None:
        while chunk:
            if (written := self._write(chunk)) is None:
                # The parent made our stdout non-blocking, and has fallen behind.
                import select

                select.select([], [sys.stdout], [])
            chunk = chunk[written:]


def _fields(numbered: bool, more: Sequence[str]) -> tuple[str, ...]:
    """The candidates are last in every kind of result."""
    return ("sequence",) * numbered + FIELDS[:-1] + tuple(more) + FIELDS[-1:]


def _cells(text: str) -> int:
    """The columns that a terminal gives to this text."""
    if text.isascii():
        return len(text)
    from rich.cells import cell_len

    return cell_len(text)


def _encodable(value: object) -> object:
    if isinstance(value, list):
        return list(map(_encodable, value))
    return value.encode(errors="backslashreplace").decode() if isinstance(value, str) else value


def _inert(text: str) -> str:
    if not text.isprintable():
        text = _CONTROL.sub(lambda match: printable(match[0]), text)
    return "'" + text if _FORMULA.match(text) else text
