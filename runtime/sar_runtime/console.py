"""What all the commands share: safe text, messages, and how they end."""

import os
import signal
import sys
import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from types import FrameType
from typing import IO, Any, NoReturn

import click

from sar_runtime.errors import SarError
from sar_runtime.stderr import protect_stderr

_EXTRAS = {
    "torch": "train",
    "torchvision": "train",
    "onnxscript": "train",
    "safetensors": "train",
    "onnx": "calib",
    "matplotlib": "calib",
    "jinja2": "calib",
}


def printable(text: str) -> str:
    """Spell out control characters, so that a name cannot move the cursor or forge a line."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def say(message: str) -> None:
    """Write one line of progress or advice to stderr."""
    click.echo(printable(message), err=True)


def print_table(
    header: Sequence[str], rows: Iterable[Sequence[str]], file: IO[str] | None = None
) -> None:
    """Print aligned columns, the first to the left and the rest to the right. Nothing is cut."""
    from rich.cells import cell_len

    lines = [[printable(cell) for cell in row] for row in (header, *rows)]
    widths = [max(map(cell_len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        gaps = [" " * (width - cell_len(cell)) for cell, width in zip(line, widths, strict=True)]
        rest = (gap + cell for gap, cell in zip(gaps[1:], line[1:], strict=True))
        click.echo("  ".join([line[0] + gaps[0], *rest]).rstrip(), file=file)


class Command(click.Command):
    """A command that ends with one line and an exit code where Python would give a traceback."""

    def main(self, *args: Any, **kwargs: Any) -> Any:
        protect_stderr()
        return super().main(*args, **kwargs)

    def invoke(self, ctx: click.Context) -> Any:
        previous = signal.signal(signal.SIGTERM, _terminate)
        try:
            return super().invoke(ctx)
        except SarError as error:
            _fail(str(error), error.exit_code)
        except ModuleNotFoundError as error:
            extra = _EXTRAS.get((error.name or "").partition(".")[0])
            if extra is None:
                raise
            _fail(
                f"this command needs {error.name}: install sar-edge with its '{extra}' extra "
                f"(pip install '.[{extra}]' in the checkout)"
            )
        except BrokenPipeError:
            # Python flushes stdout again at exit, and would report the closed pipe then.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            sys.exit(141)
        except OSError as error:
            _fail(f"{error.filename}: {error.strerror}" if error.filename else str(error))
        except KeyboardInterrupt:
            sys.exit(128 + signal.SIGINT)
        finally:
            signal.signal(signal.SIGTERM, previous)


class Group(Command, click.Group):
    """A group whose subcommands end as `Command` does."""


@contextmanager
def finishing(grace: float = 5.0) -> Iterator[None]:
    """Put off Ctrl-C and SIGTERM until the block ends, a second one comes or `grace` s pass."""
    timers: list[threading.Timer] = []
    caught: list[int] = []

    def restore() -> None:
        for number, handler in previous.items():
            signal.signal(number, handler)

    def put_off(number: int, _frame: FrameType | None) -> None:
        restore()
        caught.append(number)
        timers.append(threading.Timer(grace, signal.pthread_kill, (threading.get_ident(), number)))
        timers[-1].start()

    previous = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        for number in previous:
            signal.signal(number, put_off)
        yield
    finally:
        restore()
        for timer in timers:
            timer.cancel()
    if caught:
        signal.raise_signal(caught[0])


def _terminate(number: int, _frame: FrameType | None) -> NoReturn:
    sys.exit(128 + number)


def _fail(message: str, code: int = 2) -> NoReturn:
    say(f"error: {message}")
    sys.exit(code)
