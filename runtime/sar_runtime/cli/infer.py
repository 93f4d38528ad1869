"""sar-runtime infer."""

import sys
from typing import Any

import click

from sar_runtime import streams
from sar_runtime.chips import ReadOptions, SkipCount
from sar_runtime.cli.console import say
from sar_runtime.cli.options import backend_options, read_options
from sar_runtime.cli.streaming import Inputs, announce, stream_options
from sar_runtime.recognizer import Recognizer
from sar_runtime.streams.monitor import Monitor
from sar_runtime.streams.writers import WRITERS, Writer
from sar_runtime.text import MOSTLY_UNKNOWN

_FEW = 9


@click.command()
@click.argument("model")
@click.argument("inputs", nargs=-1, metavar="[INPUT]...")
@stream_options(WRITERS)
@backend_options
@read_options
def infer(
    model: str, source: Inputs, form: str, status: float, options: ReadOptions, **settings: Any
) -> None:
    """Judge chips as known, unknown or invalid.

    An INPUT is a file, a folder (searched recursively) or - for standard input. The exit code is
    0 if every chip was judged, 1 if some were invalid, and 2 if nothing could be done.
    """
    skipped = SkipCount()
    # Threads that spin would take the core that reads files, and keep an idle stream busy.
    with Recognizer(model, spin=False, options=options, **settings) as recognizer:
        announce(recognizer, settings["keep"] is not None)
        # A folder comes sorted, not as the sensor saw it, so its share of unknowns shows no drift.
        monitor = Monitor(recognizer.threshold if source.is_stream else None)
        writer = Writer(WRITERS[form](recognizer.description.classes, source.stdin == "npy"))
        try:
            with (
                source.arrivals(streams.chip_reader(recognizer), skipped) as arrivals,
                monitor.reporting(status),
            ):
                streams.answer(arrivals, recognizer, writer, monitor)
        finally:
            skipped.report()
            if monitor.counts["unknown"] > max(monitor.counts["known"], _FEW):
                say(MOSTLY_UNKNOWN)
            say(monitor.status())
    if monitor.counts["invalid"]:
        sys.exit(1)
