"""sar-runtime scan."""

import hashlib
import sys
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

import click

from sar_runtime import streams
from sar_runtime.chips import ReadOptions, SkipCount, find_files
from sar_runtime.chips.readers.windows import Windows
from sar_runtime.cli.console import say
from sar_runtime.cli.options import FiniteRange, backend_options, read_options
from sar_runtime.cli.streaming import Inputs, announce, stream_options
from sar_runtime.errors import SarError
from sar_runtime.recognizer import Recognizer
from sar_runtime.scenes.formats import TARGET_WRITERS
from sar_runtime.scenes.scanner import Scanner, graph_threads
from sar_runtime.scenes.sources import any_size, open_array
from sar_runtime.scenes.target import SceneSummary
from sar_runtime.streams.monitor import Monitor
from sar_runtime.streams.writers import Writer

_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)


@click.command()
@click.argument("model")
@click.argument("inputs", nargs=-1, metavar="[SCENE]...")
@click.option("--mask", type=_FILE, help="GeoJSON polygons to leave out, such as land.")
@click.option(
    "--at", type=_FILE, help="Judge these points or boxes (CSV or GeoJSON), and search no further."
)
@click.option(
    "--objectness",
    type=FiniteRange(0, 1, min_open=True),
    metavar="LEAST",
    help="Replace the finder's threshold. A lower one finds more targets and more false objects.",
)
@click.option(
    "--save-chips",
    type=click.Path(file_okay=False, path_type=Path),
    metavar="DIR",
    help="Save each target's chip in DIR/known/CLASS or DIR/unknown.",
)
@click.option(
    "--picture",
    type=click.Path(dir_okay=False, path_type=Path),
    metavar="FILE.png",
    help="Draw the one scene with its targets marked.",
)
@stream_options(TARGET_WRITERS)
@backend_options
@read_options
def scan(
    model: str,
    source: Inputs,
    form: str,
    status: float,
    threads: int | None,
    options: ReadOptions,
    **settings: Any,
) -> None:
    """Find the targets in scenes, and judge each as known or unknown.

    A SCENE is a file, a folder (searched recursively) or - for standard input. The exit code is
    0 if every scene was scanned, 1 if some were invalid, and 2 if nothing could be done.
    """
    chosen = {name: settings.pop(name) for name in ("mask", "at", "objectness", "save_chips")}
    inputs = [source.watch] if source.watch else [] if source.piped else list(source.inputs)
    if picture := settings.pop("picture"):
        files = list(islice((file for path in inputs for file in find_files(path)), 2))
        if source.watch or len(files) > 1:
            raise SarError("--picture shows one scene: name one file")
        inputs += files
    skipped, tally = SkipCount(), _Tally()
    within = graph_threads(settings["backend"], threads)
    with Recognizer(model, threads=within, spin=False, options=options, **settings) as recognizer:
        scanner = Scanner(
            recognizer,
            inputs,
            **chosen,
            picture=picture,
            workers=threads,
            on_scene=tally.add,
            quiet=sys.stdout.isatty(),  # A bar would be drawn through the results.
        )
        announce(recognizer, settings["keep"] is not None)
        monitor = Monitor(noun="result")
        lines = TARGET_WRITERS[form](recognizer.description.classes, source.stdin == "npy")
        try:
            with (
                source.arrivals(_reader(recognizer, scanner, chosen), skipped) as arrivals,
                Writer(lines) as writer,
                monitor.reporting(status),
            ):
                streams.answer(arrivals, scanner, writer, monitor)
        finally:
            skipped.report()
            scanner.report_unmet()
            say(f"{tally}; {monitor.status()}")
    if monitor.counts["invalid"]:
        sys.exit(1)


for _option in scan.params:
    if isinstance(_option, click.Option) and _option.name == "threads":
        _option.help = "CPU threads, each with a tile.  [default: the usable cores]"
    elif isinstance(_option, click.Option) and _option.name == "max_side":
        _option.hidden = True


@dataclass
class _Tally:
    scenes: int = 0
    pixels: int = 0
    km2: float | None = 0.0

    def add(self, scene: SceneSummary) -> None:
        self.scenes += 1
        self.pixels += scene.pixels
        if scene.pixels:
            self.km2 = None if self.km2 is None or scene.km2 is None else self.km2 + scene.km2

    def __str__(self) -> str:
        parts = [f"{self.scenes:,} scene{'s' * (self.scenes != 1)}"]
        parts += [f"{self.pixels / 1e6:,.1f} Mpixel"] * bool(self.pixels)
        return ", ".join([*parts, f"{self.km2:,.3f} km²"] if self.km2 else parts)


def _reader(
    recognizer: Recognizer, scanner: Scanner, chosen: dict[str, Any]
) -> streams.Reader[Windows]:
    """One file at a time, so that a state file records each scene as soon as it is answered."""
    contents = {
        name: hashlib.sha256(value.read_bytes()).hexdigest() if name in ("mask", "at") else value
        for name, value in chosen.items()
        if value is not None and (name not in ("mask", "at") or value.is_file())
    }
    job = f"scan {streams.chip_reader(recognizer).job} {contents}"
    options = any_size(recognizer.options, recognizer.description.chip)
    return streams.Reader(scanner.load, open_array, options, 1, job)
