"""sar-runtime infer."""

import sys
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing
from dataclasses import replace
from io import BufferedIOBase
from pathlib import Path
from typing import Any, cast

import click

from sar_runtime import streams
from sar_runtime.chips import Loaded, ReadOptions, SkipCount, find_files
from sar_runtime.cli.console import say
from sar_runtime.cli.options import FiniteRange, backend_options, read_options
from sar_runtime.errors import SarError
from sar_runtime.progress import track
from sar_runtime.recognizer import BATCH, MAX_BATCH, Recognizer
from sar_runtime.streams.folder import from_folder
from sar_runtime.streams.monitor import Monitor
from sar_runtime.streams.stdin import from_arrays, from_paths
from sar_runtime.streams.writers import WRITERS, Writer
from sar_runtime.text import MOSTLY_UNKNOWN

_FEW = 9
_SECONDS = FiniteRange(0, 86400)


@click.command()
@click.argument("model")
@click.argument("inputs", nargs=-1, metavar="[INPUT]...")
@click.option(
    "--format", "form", type=click.Choice(list(WRITERS)), default="table", show_default=True
)
@click.option(
    "--keep",
    type=float,
    metavar="SHARE",
    help="Move the threshold to keep this share of known chips, such as 0.99.",
)
@click.option(
    "--stdin",
    type=click.Choice(["paths", "npy"]),
    help="What - reads: one path a line (the default), or one .npy array after another.",
)
@click.option(
    "--watch",
    type=click.Path(exists=True, file_okay=False),
    metavar="DIR",
    help="Judge each file in DIR, and each new one when its writer has finished (Linux).",
)
@click.option(
    "--state",
    type=click.Path(dir_okay=False, path_type=Path),
    metavar="FILE",
    help="Record in FILE what --watch has judged, so that a restart goes on where it stopped.",
)
@click.option(
    "--settle",
    type=_SECONDS,
    default=0.1,
    show_default=True,
    metavar="SECONDS",
    help="How long a watched file must rest after it is closed.",
)
@click.option(
    "--status",
    type=_SECONDS,
    default=60,
    show_default=True,
    metavar="SECONDS",
    help="Time between status lines on stderr; 0 for none.",
)
@click.option(
    "--batch",
    type=click.IntRange(1, MAX_BATCH),
    metavar="N",
    help=f"The most chips in one run of the graph.  [default: {BATCH}]",
)
@backend_options
@read_options
def infer(
    model: str,
    inputs: tuple[str, ...],
    form: str,
    stdin: str | None,
    watch: str | None,
    state: Path | None,
    settle: float,
    status: float,
    options: ReadOptions,
    **settings: Any,
) -> None:
    """Judge chips as known, unknown or invalid.

    An INPUT is a file, a folder (searched recursively) or - for standard input. The exit code is
    0 if every chip was judged, 1 if some were invalid, and 2 if nothing could be done.
    """
    if stdin and not inputs:
        inputs = ("-",)
    piped = "-" in inputs
    if not (inputs or watch):
        raise SarError(
            "name a file or a folder after the model, or - for standard input, or --watch"
        )
    if (watch and inputs) or ((piped or stdin) and inputs != ("-",)):
        raise SarError("give files and folders, or - for standard input, or --watch: not a mix")
    if state and not watch:
        raise SarError("--state belongs to --watch")
    if sys.stdout is None or (piped and sys.stdin is None):
        raise SarError("standard input or output is closed")
    skipped = SkipCount()
    # Threads that spin would take the core that reads files, and keep an idle stream busy.
    with (
        Recognizer(model, spin=False, options=options, **settings) as recognizer,
        ExitStack() as stack,
    ):
        backend = recognizer.backend
        say(f"model {recognizer.model.hash} on {backend.name} ({backend.device})")
        if settings["keep"] is not None:
            say(replace(recognizer.description, threshold=recognizer.threshold).unknowns_accepted)
        arrivals: Iterable[streams.Arrival]
        if watch:
            output = sys.stdout.fileno() if state else None
            source = from_folder(watch, recognizer, skipped, settle, state, output)
            arrivals = stack.enter_context(closing(source))
        elif stdin == "npy":
            arrivals = from_arrays(sys.stdin.buffer, recognizer)
        elif piped:
            arrivals = from_paths(cast(BufferedIOBase, sys.stdin.buffer), recognizer, skipped)
        else:
            arrivals = [(None, _load(inputs, recognizer, skipped))]
        # A folder comes sorted, not as the sensor saw it, so its share of unknowns shows no drift.
        monitor = Monitor(recognizer.threshold if watch or piped else None)
        writer = Writer(WRITERS[form](recognizer.description.classes, stdin == "npy"))
        try:
            with monitor.reporting(status):
                streams.answer(arrivals, recognizer, writer, monitor)
        finally:
            skipped.report()
            if monitor.counts["unknown"] > max(monitor.counts["known"], _FEW):
                say(MOSTLY_UNKNOWN)
            say(monitor.status())
    if monitor.counts["invalid"]:
        sys.exit(1)


def _load(inputs: Iterable[str], recognizer: Recognizer, skipped: SkipCount) -> Iterator[Loaded]:
    """With a bar for someone who sees no results. Elsewhere, status lines show the progress."""
    if sys.stdout.isatty() or not sys.stderr.isatty():
        return recognizer.load(inputs, skipped)
    # A folder without chips stays, to get its invalid result.
    files = [file for path in inputs for file in list(find_files(path, skipped)) or [path]]
    return recognizer.load(track("files", files))
