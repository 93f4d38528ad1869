"""Errors that a user can act on. The commands print them as one line and exit with their code."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import TypeVar

_T = TypeVar("_T")
_on_command_line = False


class SarError(Exception):
    """Wrong usage, or data that the job cannot be done with."""

    exit_code = 2


class ModelError(SarError):
    """A model or checkpoint is damaged, foreign or too new."""


class BackendError(SarError):
    """A back end cannot run here, or disagrees with the model's probes."""


class InvalidChipError(SarError):
    """One chip cannot be judged. The message gives the cause, without the file's name."""

    exit_code = 1


class CheckError(SarError):
    """The job ran, and its result failed a check."""

    exit_code = 1


def choose(kind: str, name: str, table: Mapping[str, _T]) -> _T:
    """The table's entry of this name, or an error that lists the names."""
    if name not in table:
        raise SarError(f"there is no {kind} {name}: choose from {', '.join(table)}")
    return table[name]


def option(name: str, value: object = None) -> str:
    """An option for a message, as its reader would write it: a keyword, or in a command a flag."""
    if not _on_command_line:
        return f"`{name}`" if value is None else f"{name}={value!r}"
    flag = f"--{name.replace('_', '-')}"
    if value is None or value is True:
        return flag
    return f"{flag} {','.join(value) if isinstance(value, list) else value}"


@contextmanager
def options_as_flags() -> Iterator[None]:
    """For the length of one command, in all of its threads."""
    global _on_command_line
    before, _on_command_line = _on_command_line, True
    try:
        yield
    finally:
        _on_command_line = before
