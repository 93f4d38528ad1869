"""The command: prepare the files, time everything, print the tables."""

import multiprocessing
import shutil
import sys
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import redirect_stdout
from functools import partial
from importlib.metadata import version
from itertools import cycle, islice, product
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import click
import numpy as np
from PIL import Image

from sar_runtime.backends import default_threads
from sar_runtime.chips import labelled_files
from sar_runtime.cli.console import Command, say
from sar_runtime.errors import SarError
from sar_runtime.latency import machine
from sar_runtime.versions import runtime_versions

from ..processes import Cost, installed, run_whole
from . import contestants, plain, tables
from .prepare import prepare
from .turns import Contestant, Record, require_idle, take_turns

_FILE = click.Path(exists=True, dir_okay=False, resolve_path=True, path_type=Path)
_FOLDER = click.Path(exists=True, file_okay=False, resolve_path=True, path_type=Path)
_CHIPS = 256


@click.command(cls=Command)
@click.argument("default", type=_FILE)
@click.argument("resnet", type=_FILE)
@click.argument("chips", type=_FOLDER)
@click.option("--data", type=_FOLDER, help="The training chips, if they have moved.")
@click.option("--threads", type=click.IntRange(1, 256), default=default_threads)
@click.option(
    "--train-seconds",
    type=click.FloatRange(0, min_open=True),
    help="How long sar-train took to make DEFAULT on this machine.",
)
@click.option("--quick", is_flag=True, help="Only show that it runs: too short to quote.")
def main(
    default: Path,
    resnet: Path,
    chips: Path,
    data: Path | None,
    threads: int,
    train_seconds: float | None,
    quick: bool,
) -> None:
    """Time sar-edge and its peers side by side, on Linux.

    DEFAULT and RESNET are checkpoints from sar-train, by the default recipe and the paper's.
    CHIPS holds class folders of grey JPEGs.
    """
    rounds, seconds, count, starts = (1, 0.05, 200, 1) if quick else (5, 0.2, 10_000, 3)
    labelled = labelled_files(chips, "test").items()
    jpegs = [
        (k, p) for k, paths in labelled for p in paths if p.lower().endswith((".jpg", ".jpeg"))
    ]
    if not jpegs:
        raise SarError(f"{chips} holds no JPEGs")
    # Shuffled, so that the few calls of a slow peer's turn see chips of every size.
    jpegs = [jpegs[index] for index in np.random.default_rng(0).permutation(len(jpegs))]
    sample = jpegs[: 32 if quick else _CHIPS]
    pixels = [np.asarray(Image.open(path).convert("L")) for _, path in sample]
    if not quick:
        require_idle()
    with TemporaryDirectory() as temporary:
        folder = Path(temporary)
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as apart:
            facts = apart.submit(_prepare_quietly, default, resnet, data, folder).result()
        if strangers := {name for name, _ in sample} - set(facts.classes):
            raise SarError(f"the models have no class {min(strangers)}")
        say("timing chips in memory")
        records = take_turns(_entries(folder, resnet, facts.side, pixels, threads), rounds, seconds)
        say("timing whole programs")
        costs = _programs(folder, [path for _, path in jpegs], count, starts, threads)
    last = Record(records["A"].classes, {"one": records["A"].seconds["last"]})
    records = {"A, channels last": last} | records

    versions = runtime_versions() | {
        name: version(name) for name in ("torch", "pytorch-ood", "nncf")
    }
    click.echo(f"{machine.hardware()['processor']}, {threads} threads, a folder of {count} JPEGs")
    click.echo(", ".join(f"{name} {number}" for name, number in versions.items()) + "\n")
    tables.print_latencies(records, [facts.classes.index(name) for name, _ in sample])
    click.echo()
    tables.print_targets(records, costs, facts, train_seconds)
    click.echo()
    tables.print_causes(records, facts)


def _prepare_quietly(*arguments: Any) -> Any:
    """NNCF draws its progress on stdout, which is for the tables."""
    with redirect_stdout(sys.stderr):
        return prepare(*arguments)


def _entries(
    folder: Path, resnet: Path, side: int, chips: Sequence[plain.Pixels], threads: int
) -> dict[str, Callable[[], Contestant]]:
    crop = partial(plain.cropped, side=side)
    builders: dict[str, Callable[..., Contestant]] = {
        "A": partial(contestants.pytorch, resnet),
        "B": partial(contestants.plain_export, folder / "resnet-plain.onnx", plain.resized),
        "C": partial(contestants.openvino_int8, folder / "nncf.xml"),
        tables.PLAIN: partial(contestants.plain_export, folder / "default-plain.onnx", crop),
    }
    for network, kind, backend in product(
        ("default", "resnet"), ("fp32", "int8", "lean"), ("cpu", "openvino")
    ):
        if (file := folder / f"{network}-{kind}.onnx").exists():
            builders[f"{network} {kind} {backend}"] = partial(contestants.ours, file, backend)
    entries = {name: partial(build, chips, threads) for name, build in builders.items()}
    return {**entries, "matrix product": partial(contestants.matrix_product, threads)}


def _programs(
    folder: Path, jpegs: Sequence[str], count: int, starts: int, threads: int
) -> dict[str, Cost]:
    """Start-up is the median of `starts` runs, and so is our side of the folder."""
    copies = folder / "jpegs"
    copies.mkdir()
    for index, path in enumerate(islice(cycle(jpegs), count)):
        shutil.copyfile(path, copies / f"{index:05}.jpg")
    infer = [installed("sar-runtime"), "infer", folder / "default-fp32.onnx"]
    options = ["--format", "jsonl", "--backend", "cpu", "--threads", threads]
    commands: dict[str, tuple[Sequence[object], int]] = {
        "start": ([*infer, jpegs[0], *options], 1),
        "peer start": ([sys.executable, "-c", "import torch, torchvision"], 0),
        "folder": ([*infer, copies, *options], count),
    }
    runs = [{name: run_whole(*job) for name, job in commands.items()} for _ in range(starts)]
    costs = {name: sorted(run[name] for run in runs)[starts // 2] for name in commands}
    peer = [sys.executable, "-m", f"{__package__}.peer_folder", folder / "resnet-plain.onnx"]
    return costs | {"peer folder": run_whole([*peer, copies, threads], count)}
