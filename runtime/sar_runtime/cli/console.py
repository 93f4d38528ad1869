"""What all the commands share: messages, tables, and how they end."""

import os
import signal
import sys
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from types import FrameType
from typing import IO, Any, NoReturn

import click

from sar_runtime.cli.messages import showing_messages
from sar_runtime.cli.stderr import protect_stderr
from sar_runtime.errors import SarError, options_as_flags
from sar_runtime.text import printable

_EXTRAS = {
    "torch": "train",
    "torchvision": "train",
    "onnxscript": "train",
    "safetensors": "train",
    "onnx": "calib",
    "matplotlib": "calib",
    "jinja2": "calib",
    "scipy": "calib",
}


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
            with ExitStack() as stack:
                if ctx.parent is None:  # A subcommand runs inside its group's.
                    stack.enter_context(showing_messages())
                    stack.enter_context(options_as_flags())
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


def _terminate(number: int, _frame: FrameType | None) -> NoReturn:
    sys.exit(128 + number)


def _fail(message: str, code: int = 2) -> NoReturn:
    say(f"error: {message}")
    sys.exit(code)
