"""The command: train, test, scan and time, going on after a step that fails."""

import multiprocessing
import time
import traceback
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import click

from sar_runtime.cli.console import Command, print_table, say
from sar_runtime.errors import CheckError, SarError
from sar_runtime.latency.machine import hardware
from sar_runtime.versions import runtime_versions, versions

from ..speed.turns import Contestant, Record, require_idle, take_turns
from . import checks, contestants, peers, tables, trtexec


class Steps:
    """How long each step took, and what came of it."""

    def __init__(self) -> None:
        self.rows: list[tuple[str, str, str]] = []
        self.failures: list[str] = []

    def run(self, name: str, step: Callable[[], Any]) -> Any:
        """The step's result, True if it has none, or None if it fails."""
        say(f"== {name}")
        start, result = time.perf_counter(), None
        try:
            result = step() or True
        except Exception as error:
            if not isinstance(error, SarError):
                traceback.print_exc()
            self.failures.append(f"{name}: {error}")
            say(self.failures[-1])
        self.rows.append((name, f"{time.perf_counter() - start:.0f}", "ok" if result else "FAILED"))
        return result


@click.command(cls=Command)
@click.option(
    "--backend",
    "named",
    multiple=True,
    metavar="NAME",
    help="Take this back end, in place of the NVIDIA ones that are installed. Repeat for more.",
)
@click.option(
    "--device",
    type=click.Choice(["cuda", "cpu"]),
    default="cuda",
    show_default=True,
    help="Where training, PyTorch and the plain session run.",
)
@click.option("--quick", is_flag=True, help="Only show that it runs: too short to quote.")
def main(named: tuple[str, ...], device: str, quick: bool) -> None:
    """Train on simulated chips, test and scan with each back end, and time them beside peers.

    It exits with 1 if a step fails. A missed goal is printed, and is no failure.
    """
    backends = list(dict.fromkeys(named)) or checks.installed_backends()
    steps = Steps()
    with TemporaryDirectory() as temporary:
        folder = Path(temporary)
        # A model from the CPU still lets the other steps run.
        trained = any(
            steps.run(f"train on {each}", partial(_apart, checks.train_on, each, folder, 30))
            for each in dict.fromkeys([device, "cpu"])
        )
        if trained and steps.run("export", partial(_apart, checks.export_all, folder)):
            for name in backends:
                steps.run(f"test {name}", partial(checks.run_contract, name, folder))
                steps.run(f"scan on {name}", partial(_apart, checks.compare_scans, name, folder))
            _time(steps, folder, backends, device, quick)
    print_table(["step", "s", ""], steps.rows)
    if steps.failures:
        raise CheckError("; ".join(steps.failures))


def _apart(step: Callable[..., None], *arguments: Any) -> None:
    """In a process of its own, so that a library's crash ends only this step."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        pool.submit(step, *arguments).result()


def _time(steps: Steps, folder: Path, backends: Sequence[str], device: str, quick: bool) -> None:
    builders: dict[str, Callable[[], Contestant]] = {}
    for name in backends:
        builders[name] = partial(contestants.ours, folder, "model.onnx", name)
        builders[f"{name}, fp16"] = partial(contestants.ours, folder, "fp16.onnx", name)
    torch = "PyTorch with CUDA graphs" if device == "cuda" else "PyTorch"
    builders[torch] = partial(contestants.peer, folder, peers.torch_graphs, device)
    # A machine with TensorRT alone has no such session to compare with.
    if device == "cpu" or versions("onnxruntime-gpu"):
        builders[tables.PLAIN] = partial(contestants.peer, folder, peers.plain_sessions, device)
    records: dict[str, Record] = {}

    def in_turns() -> None:
        entries = {name: partial(contestants.or_nothing, each) for name, each in builders.items()}
        timed = take_turns(entries, *((1, 0.05) if quick else (5, 0.2)))
        records.update({name: record for name, record in timed.items() if record.seconds})
        if lost := [name for name in timed if name not in records]:
            raise CheckError(f"{' and '.join(lost)} did not run")

    if not quick:
        try:
            require_idle()
        except SarError:
            click.echo("Other programs are using the processor: do not quote these figures.")
    steps.run("time", in_turns)
    if device == "cuda" and (program := trtexec.find()):
        timing = partial(trtexec.time_it, program, folder / "model.onnx", folder)
        if record := steps.run("trtexec", timing):
            records["trtexec, the graph alone"] = record
    if records:
        click.echo(", ".join(f"{key}: {value}" for key, value in hardware().items() if value))
        click.echo(", ".join(map(" ".join, (runtime_versions() | versions("torch")).items())))
        click.echo(f"peers on {checks.device_name(device)}\n")
        tables.print_figures(records, backends, contestants.scene(folder).size)
        click.echo()
