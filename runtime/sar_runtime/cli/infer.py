"""sar-runtime infer."""

import sys
from itertools import chain
from typing import Any

import click

from sar_runtime import streams
from sar_runtime.chips import ReadOptions, SkipCount
from sar_runtime.chips.grouping import FILE, Grouping
from sar_runtime.cli.console import say
from sar_runtime.cli.options import backend_options, read_options
from sar_runtime.cli.streaming import Inputs, announce, stream_options
from sar_runtime.errors import SarError
from sar_runtime.recognizer import Recognizer
from sar_runtime.streams.looks import LooksJudge
from sar_runtime.streams.monitor import Monitor
from sar_runtime.streams.writers import FUSED_WRITERS, WRITERS, Writer
from sar_runtime.text import MOSTLY_UNKNOWN

_FEW = 9


@click.command()
@click.argument("model")
@click.argument("inputs", nargs=-1, metavar="[INPUT]...")
@stream_options(WRITERS)
@click.option(
    "--looks",
    metavar="folder|file|PATTERN",
    help="Give one result for each target. Its looks share a folder, a file, or what a regular "
    "expression finds in the file's name.",
)
@backend_options
@read_options
def infer(
    model: str,
    source: Inputs,
    form: str,
    status: float,
    looks: str | None,
    options: ReadOptions,
    **settings: Any,
) -> None:
    """Judge chips as known, unknown or invalid.

    An INPUT is a file, a folder (searched recursively) or - for standard input. The exit code is
    0 if every chip was judged, 1 if some were invalid, and 2 if nothing could be done.
    """
    skipped = SkipCount()
    grouping = None if looks is None else _grouping(looks, source)
    # Threads that spin would take the core that reads files, and keep an idle stream busy.
    with Recognizer(model, spin=False, options=options, **settings) as recognizer:
        announce(recognizer, settings["keep"] is not None)
        # A folder comes sorted, not as the sensor saw it, so its share of unknowns shows no drift.
        watched = recognizer.threshold if source.is_stream else None
        fusing = grouping and LooksJudge(recognizer, grouping)
        monitor = Monitor(watched, noun="target" if fusing else "chip")
        formats, arrays = FUSED_WRITERS if fusing else WRITERS, source.stdin == "npy"
        writer = Writer(formats[form](recognizer.description.classes, arrays))
        try:
            with (
                source.arrivals(streams.chip_reader(recognizer), skipped) as arrivals,
                monitor.reporting(status),
            ):
                together = [(None, chain.from_iterable(chips for _, chips in arrivals))]
                parts = together if fusing and not arrays else arrivals
                streams.answer(parts, fusing or recognizer, writer, monitor)
        finally:
            skipped.report()
            if monitor.counts["unknown"] > max(monitor.counts["known"], _FEW):
                say(MOSTLY_UNKNOWN)
            say(monitor.status())
    if monitor.counts["invalid"] or (fusing and fusing.left_out):
        sys.exit(1)


def _grouping(rule: str, source: Inputs) -> Grouping:
    if source.watch:
        raise SarError("--looks cannot tell when --watch has seen a target's last look")
    if source.stdin == "npy" and rule != FILE:
        raise SarError(f"arrays have no names: --looks {FILE} takes each for one target's looks")
    return Grouping(rule)
