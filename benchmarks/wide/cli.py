"""The command: run each job at both sizes, and print one table."""

import shutil
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

import click
import numpy as np
from PIL import Image

from sar_runtime.cli.console import Command, print_table, say
from sar_runtime.latency import machine
from sar_train.simulator import KNOWN, UNKNOWN

from ..processes import Cost, installed, run_whole
from . import files

Jobs = Iterator[tuple[str, Cost]]
_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)


@click.command(cls=Command)
@click.argument("samples", nargs=-1, type=_FILE)
@click.option("--chips", type=click.IntRange(500, 5000), default=2500, help="The usual size.")
def main(samples: Sequence[Path], chips: int) -> None:
    """Time whole programs on simulated chips, at the usual size and at ten times that, on Linux.

    Each of SAMPLES, a file with one chip, is timed as a folder of copies.
    """
    columns = []
    for count in (chips, 10 * chips):
        costs = {}
        with TemporaryDirectory() as temporary:
            folder, each = Path(temporary), count // len(KNOWN)
            for jobs in (_commands(folder, each), _inference(folder, samples)):
                for name, cost in jobs:
                    say(f"{count} chips, {name}: {cost.seconds:.2f} s, {cost.megabytes:.0f} MB")
                    costs[name] = cost
        columns.append(costs)
    usual, large = columns
    click.echo(machine.hardware()["processor"])
    rows = (
        [
            name,
            *(f"{cost.seconds:.2f}" for cost in (usual[name], large[name])),
            f"{(large[name].seconds - usual[name].seconds) / (9 * chips) * 1e6:.0f}",
            *(f"{cost.megabytes:.0f}" for cost in (usual[name], large[name])),
        ]
        for name in usual
    )
    print_table(["", f"s, {chips} chips", "s, 10×", "µs a further chip", "MB", "MB, 10×"], rows)


def _commands(folder: Path, each: int) -> Jobs:
    """From no chips to an evaluated model, with this many chips a class in each set."""
    names = ("sar-data", "sar-train", "sar-export", "sar-calib", "sar-runtime")
    data, train, export, calib, runtime = map(installed, names)
    yield "slowest --help", max(run_whole([installed(name), "--help"]) for name in names)
    checkpoint, model, other = (folder / name for name in ("model.pt", "model.onnx", "other.onnx"))
    sizes = ["--train", each, "--test", each, "--unknown", each // len(UNKNOWN)]
    sets = ["--known", folder / "test", "--unknown", folder / "unknown"]
    evaluate = [calib, "evaluate", model, *sets]
    commands: dict[str, Sequence[object]] = {
        "simulate": [data, "simulate", folder, *sizes, "--size", 128],
        "train, 3 epochs": [train, folder / "train", "-o", checkpoint, "--epochs", 3],
        "export": [export, checkpoint, "-o", model],
        "export, FP16": [export, checkpoint, "-o", other, "--precision", "fp16"],
        "export, INT8": [export, checkpoint, "-o", other, "--precision", "int8"],
        "export, all scores": [export, checkpoint, "-o", other, "--all-scores"],
        "evaluate": evaluate,
        "evaluate with the report": [*evaluate, "--report", folder / "report.html"],
        "blocks": [calib, "blocks", other, *sets],
        "threshold": [calib, "threshold", model, folder / "test", "-o", folder / "field.onnx"],
        "info": [runtime, "info", folder / "field.onnx"],
        "check": [runtime, "check", model],
        "check, with chips": [runtime, "check", model, folder / "test"],
    }
    for name, command in commands.items():
        yield name, run_whole(command)


def _inference(folder: Path, samples: Sequence[Path]) -> Jobs:
    """The test chips through each reader, stream and Python call."""
    model, scratch = folder / "model.onnx", folder / "scratch"
    infer = [installed("sar-runtime"), "infer", model, "--format", "jsonl"]
    chips = np.stack([np.asarray(Image.open(path)) for path in folder.glob("test/*/*.png")])
    count = len(chips)
    for name in files.SINGLE:
        files.write_folder(scratch, name, chips)
        scale = ["--scale", "db"] * name.endswith("dB")
        yield f"infer: {name}", run_whole([*infer, scratch, *scale], count)
        shutil.rmtree(scratch)
    for sample in samples:
        scratch.mkdir()
        shutil.copy(sample, scratch)
        files.multiply(scratch, count)
        yield f"infer: {sample.name}", run_whole([*infer, scratch], count)
        shutil.rmtree(scratch)
    for name, (suffix, write) in files.STACKED.items():
        write(folder / f"stack.{suffix}", chips)
        yield f"infer: {name}", run_whole([*infer, folder / f"stack.{suffix}"], count)

    files.write_folder(scratch, "JPEG", chips)
    paths, arrays, stack = folder / "paths", folder / "arrays", folder / "stack.npy"
    paths.write_text("".join(f"{path}\n" for path in scratch.iterdir()))
    with arrays.open("wb") as stream:
        for chip in chips:
            np.save(stream, chip)
    yield "stream: JPEG paths", run_whole([*infer, "-"], count, paths)
    yield "stream: arrays", run_whole([*infer, "--stdin", "npy"], count, arrays)
    for label, name, source in (
        ("stream: arrays, waiting for each answer", "round trips", stack),
        ("stream: watched JPEGs", "watch", scratch),
        ("Python: predict", "predict", stack),
        ("Python: predict_batch", "predict_batch", stack),
        ("Python: predict_files, JPEG", "predict_files", scratch),
        ("Python: run, with feature maps", "run", stack),
    ):
        caller = [sys.executable, "-m", f"{__package__}.callers", name, model, source]
        yield label, run_whole(caller, count)
