"""Show the libraries' log on stderr: plain lines, and on a terminal a bar for long work."""

import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import click

from sar_runtime.progress import Progress
from sar_runtime.text import printable

_PACKAGES = ("sar_runtime", "sar_calib", "sar_train", "sar_export")


class _Lines(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        self.show("warning: " * (record.levelno == logging.WARNING) + record.getMessage())

    def show(self, message: str) -> None:
        click.echo(printable(message), err=True)


class _Terminal(_Lines):
    """Draws while any work is under way. rich is imported only then, as it slows the start."""

    def __init__(self) -> None:
        super().__init__()
        self._bars: Any = None
        self._tasks: dict[Progress, int] = {}

    def emit(self, record: logging.LogRecord) -> None:
        work: Progress | None = getattr(record, "progress", None)
        if work is None:
            if record.levelno >= logging.INFO:
                super().emit(record)
        elif not work.finished:
            self._draw(work)
        elif work in self._tasks:
            self._bars.remove_task(self._tasks.pop(work))
            if not self._tasks:
                self.close()

    def show(self, message: str) -> None:
        if self._bars:
            self._bars.console.out(printable(message), highlight=False)
        else:
            super().show(message)

    def close(self) -> None:
        if self._bars:
            self._bars.stop()
        self._bars, self._tasks = None, {}

    def _draw(self, work: Progress) -> None:
        if not self._bars:
            from rich import console, progress

            self._bars = progress.Progress(
                progress.TextColumn("{task.description}", markup=False),
                progress.BarColumn(),
                progress.MofNCompleteColumn(),
                progress.TimeRemainingColumn(),
                progress.TextColumn("{task.fields[note]}", markup=False),
                console=console.Console(stderr=True),
                transient=True,
                redirect_stdout=False,
                redirect_stderr=False,
            )
            self._bars.start()
        if work not in self._tasks:
            self._tasks[work] = self._bars.add_task(printable(work.task), total=work.total, note="")
        self._bars.update(self._tasks[work], completed=work.done, note=printable(work.note))


@contextmanager
def showing_messages() -> Iterator[None]:
    """For the length of one command. The loggers are left as they were."""
    terminal = sys.stderr.isatty()
    handler = _Terminal() if terminal else _Lines()
    levels = {logger: logger.level for logger in map(logging.getLogger, _PACKAGES)}
    for logger in levels:
        logger.addHandler(handler)
        logger.setLevel(logging.DEBUG if terminal else logging.INFO)
    try:
        yield
    finally:
        for logger, level in levels.items():
            logger.removeHandler(handler)
            logger.setLevel(level)
        handler.close()
