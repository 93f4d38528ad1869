"""sar-runtime bench."""

import dataclasses
import json
from typing import Any

import click

from sar_runtime.backends import BACKENDS
from sar_runtime.chips import ReadOptions
from sar_runtime.cli.console import print_table, say
from sar_runtime.cli.options import FiniteRange, backend_options, read_options
from sar_runtime.errors import BackendError
from sar_runtime.latency import Plan, Timing, machine, measure
from sar_runtime.latency.apart import measure_apart
from sar_runtime.model.file import ModelFile
from sar_runtime.recognizer import MAX_BATCH
from sar_runtime.text import printable
from sar_runtime.versions import runtime_versions


@click.command()
@click.argument("model")
@click.argument("inputs", nargs=-1, metavar="[INPUT]...", type=click.Path(exists=True))
@click.option(
    "--batch",
    "batches",
    type=click.IntRange(1, MAX_BATCH),
    multiple=True,
    default=Plan.batches,
    show_default=True,
    metavar="N",
    help="A batch size to time. Repeat for more.",
)
@click.option(
    "--seconds",
    type=FiniteRange(0.001, 600),
    default=Plan.seconds,
    show_default=True,
    metavar="S",
    help="The length of each measurement.",
)
@click.option(
    "--rate",
    type=FiniteRange(0.01, 1e6),
    default=Plan.rate,
    show_default=True,
    metavar="HZ",
    help="Chips a second in the deadline test.",
)
@click.option(
    "--scene",
    type=click.Path(exists=True, dir_okay=False),
    help="A scene to time `scan` on.  [default: a made-up one, if the model has a finder]",
)
@click.option(
    "--spin",
    is_flag=True,
    help="Let idle threads spin, as Recognizer does by default and infer does not.",
)
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
@backend_options
@read_options
def bench(
    model: str,
    inputs: tuple[str, ...],
    batches: tuple[int, ...],
    seconds: float,
    rate: float,
    scene: str | None,
    as_json: bool,
    backend: str,
    options: ReadOptions,
    **settings: Any,
) -> None:
    """Time a model on this computer, on the chips in INPUT or on made-up ones, and on a scene.

    --backend all sets every back end that works here side by side.
    """
    file = ModelFile.open(model)
    if scene:
        file.finder()  # A model without one is refused before anything is timed.
    plan = Plan(model, inputs, sorted(set(batches)), seconds, rate, settings | vars(options), scene)
    timings, unavailable = [], {}
    for name in BACKENDS if backend == "all" else [backend]:
        if backend == "all":
            say(f"timing {name}")
        try:
            timings.append((measure_apart if backend == "all" else measure)(plan, name))
        except BackendError as error:
            if backend != "all":
                raise
            unavailable[name] = str(error)
            say(str(error))
    if not timings:
        raise BackendError("no back end works here")
    context: dict[str, Any] = {
        "model": file.hash,
        "precision": file.description.precision,
        "chips": "files" if inputs else "made-up",
        "scene": "file" if scene else file.description.finder and "made-up",
        "hardware": machine.hardware(),
        "versions": runtime_versions(),
    }
    if as_json:
        figures = {"backends": list(map(dataclasses.asdict, timings)), "unavailable": unavailable}
        click.echo(json.dumps(context | figures, indent=2, allow_nan=False))
        return
    columns = list(map(_cells, timings))
    rows = [[label, *(column[label] for column in columns)] for label in columns[0]]
    print_table(["", *(timing.backend for timing in timings)], rows)
    click.echo()
    for label, fact in (context | {timing.backend: timing.device for timing in timings}).items():
        if isinstance(fact, dict):
            fact = ", ".join(f"{key} {value}" for key, value in fact.items() if value is not None)
        click.echo(printable(f"{label}: {fact or 'none'}"))


def _cells(timing: Timing) -> dict[str, str]:
    def number(value: float | None, digits: int) -> str:
        return "-" if value is None else f"{value:,.{digits}f}"

    paced = timing.deadlines
    cells = {
        "one chip in memory, ms": "",
        **{f"  {name}": number(ms, 3) for name, ms in timing.latency_ms.items()},
        "  calls timed": number(timing.calls, 0),
        "  different chips": number(timing.chips, 0),
        "by stage, median ms": "",
        **{f"  {name}": number(ms, 3) for name, ms in timing.split_ms.items()},
        "chips a second": "",
        **{f"  batch of {n}": number(rate, 0) for n, rate in timing.chips_per_second.items()},
        "  files to JSON lines": number(timing.file_chips_per_second, 0),
        f"at {paced['rate']:g} chips a second": "",
        "  missed deadlines": f"{paced['missed']:,} of {paced['offered']:,}",
        "  worst delay, ms": number(paced["worst_ms"], 3),
        "load time, ms": number(timing.load_ms, 0),
        "peak memory, MB": number(timing.peak_memory_mb, 0),
        "threads": f"{timing.threads}{', spinning' * timing.spin}",
    }
    if scene := timing.scene:
        cells |= {
            f"a scene of {scene.mpixel:,.1f} Mpixel": "",
            "  seconds": number(scene.seconds, 3),
            "  Mpixel a second": number(scene.mpixel_per_second, 1),
            "  targets": number(scene.targets, 0),
            "  peak memory, MB": number(scene.peak_memory_mb, 0),
        }
    return cells
