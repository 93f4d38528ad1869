"""What infer and scan share: their inputs, which may be a stream, and how results are written."""

import functools
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, fields, replace
from io import BufferedIOBase
from pathlib import Path
from typing import Any, TypeVar, cast

import click

from sar_runtime.chips import SkipCount, find_files
from sar_runtime.cli.console import say
from sar_runtime.cli.options import FiniteRange
from sar_runtime.errors import SarError
from sar_runtime.progress import track
from sar_runtime.recognizer import BATCH, MAX_BATCH, Recognizer
from sar_runtime.streams import Arrival, Reader
from sar_runtime.streams.folder import from_folder
from sar_runtime.streams.stdin import from_arrays, from_paths

_T = TypeVar("_T")
_SECONDS = FiniteRange(0, 86400)


@dataclass
class Inputs:
    """Files and folders, standard input or a watched folder."""

    inputs: tuple[str, ...]
    stdin: str | None
    watch: str | None
    state: Path | None
    settle: float

    def __post_init__(self) -> None:
        if self.stdin and not self.inputs:
            self.inputs = ("-",)
        if not (self.inputs or self.watch):
            raise SarError(
                "name a file or a folder after the model, or - for standard input, or --watch"
            )
        if (self.watch and self.inputs) or ((self.piped or self.stdin) and self.inputs != ("-",)):
            raise SarError("give files and folders, or - for standard input, or --watch: not a mix")
        if self.state and not self.watch:
            raise SarError("--state belongs to --watch")
        if sys.stdout is None or (self.piped and sys.stdin is None):
            raise SarError("standard input or output is closed")

    @property
    def piped(self) -> bool:
        return "-" in self.inputs

    @property
    def is_stream(self) -> bool:
        return bool(self.watch) or self.piped

    @contextmanager
    def arrivals(self, reader: Reader[_T], skipped: SkipCount) -> Iterator[Iterable[Arrival[_T]]]:
        if self.watch:
            output = sys.stdout.fileno() if self.state else None
            source = from_folder(self.watch, reader, skipped, self.settle, self.state, output)
            with closing(source):
                yield source
        elif self.stdin == "npy":
            yield from_arrays(sys.stdin.buffer, reader)
        elif self.piped:
            yield from_paths(cast(BufferedIOBase, sys.stdin.buffer), reader, skipped)
        elif sys.stdout.isatty() or not sys.stderr.isatty():
            yield [(None, reader.load(self.inputs, skipped))]
        else:
            # A bar for someone who sees no results. A folder without files stays, to get its own.
            files = [f for path in self.inputs for f in list(find_files(path, skipped)) or [path]]
            yield [(None, reader.load(track("files", files)))]


def stream_options(formats: Iterable[str]) -> Callable[[Callable[..., _T]], Callable[..., _T]]:
    """Pass a command `form`, `keep`, `status`, `batch`, and its `inputs` as `source`."""
    options = [
        click.option(
            "--format", "form", type=click.Choice(list(formats)), default="table", show_default=True
        ),
        click.option(
            "--keep",
            type=float,
            metavar="SHARE",
            help="Move the threshold to keep this share of known chips, such as 0.99.",
        ),
        click.option(
            "--stdin",
            type=click.Choice(["paths", "npy"]),
            help="What - reads: one path a line (the default), or one .npy array after another.",
        ),
        click.option(
            "--watch",
            type=click.Path(exists=True, file_okay=False),
            metavar="DIR",
            help="Judge each file in DIR, and each new one when its writer has finished (Linux).",
        ),
        click.option(
            "--state",
            type=click.Path(dir_okay=False, path_type=Path),
            metavar="FILE",
            help="Record in FILE what --watch has judged, so that a restart goes on "
            "where it stopped.",
        ),
        click.option(
            "--settle",
            type=_SECONDS,
            default=0.1,
            show_default=True,
            metavar="SECONDS",
            help="How long a watched file must rest after it is closed.",
        ),
        click.option(
            "--status",
            type=_SECONDS,
            default=60,
            show_default=True,
            metavar="SECONDS",
            help="Time between status lines on stderr; 0 for none.",
        ),
        click.option(
            "--batch",
            type=click.IntRange(1, MAX_BATCH),
            metavar="N",
            help=f"The most chips in one run of the graph.  [default: {BATCH}]",
        ),
    ]

    def decorate(command: Callable[..., _T]) -> Callable[..., _T]:
        @functools.wraps(command)
        def with_source(*args: Any, **kwargs: Any) -> _T:
            given = {field.name: kwargs.pop(field.name) for field in fields(Inputs)}
            return command(*args, source=Inputs(**given), **kwargs)

        return functools.reduce(lambda inner, add: add(inner), reversed(options), with_source)

    return decorate


def announce(recognizer: Recognizer, moved: bool) -> None:
    """Say which model answers, and if its threshold was `moved`, what that lets through."""
    backend = recognizer.backend
    say(f"model {recognizer.model.hash} on {backend.name} ({backend.device})")
    if moved:
        say(replace(recognizer.description, threshold=recognizer.threshold).unknowns_accepted)
