"""Compare FP16 and INT8 exports with FP32 on the SAR-OOD and field-condition sets."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, get_args

import click
import numpy as np
from numpy.typing import NDArray

from sar_calib.sets.folders import FileSet, known_set, unknown_sets
from sar_calib.sets.scoring import run_sets
from sar_export.exporting import ExportOptions, export
from sar_runtime.cli.console import Command, print_table
from sar_runtime.cli.options import FOLDER
from sar_runtime.description import Precision
from sar_runtime.model.file import ModelFile
from sar_runtime.model.precision import BUDGETS
from sar_runtime.model.threshold import is_known
from sar_train.checkpoint import Checkpoint

_POINTS, _INT8_BYTES = 0.2, 1e6
_HEADER = ("chips", "accuracy", "points", "accepted", "class changes", "decision changes", "")
Verdicts = NDArray[np.void]


@click.command(cls=Command)
@click.argument("checkpoint", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.argument("root", type=FOLDER)
@click.option("--data", type=FOLDER, help="The training chips, if they have moved.")
@click.option("--backend", default="cpu", show_default=True, help="Runs the converted files.")
def main(checkpoint: Path, root: Path, data: Path | None, backend: str) -> None:
    """Export CHECKPOINT in each precision, and run it on ROOT/sar-ood and ROOT/conditions.

    ROOT/conditions, if it is there, holds known/SET/CLASS/ and unknown/SET/.
    """
    trained = Checkpoint.load(checkpoint)
    classes = trained.description.classes
    known = {
        "sar-ood": [root / "sar-ood/mstar/test"],
        "conditions": sorted(root.glob("conditions/known/*/")),
    }
    groups = {
        group: {path.name: known_set(path, classes) for path in folders}
        | {each.name: each for each in unknown_sets(sorted(root.glob(f"{group}/unknown/*/")))}
        for group, folders in known.items()
        if folders
    }
    with TemporaryDirectory() as folder:
        models = {
            precision: export(trained, Path(folder, "model.onnx"), ExportOptions(precision), data)
            for precision in get_args(Precision)
        }
    reference = dict(_judge(models["fp32"], groups, "cpu"))
    for precision, model in models.items():
        size = len(model.content)
        limit = f" (at most 1 MB: {_met(size <= _INT8_BYTES)})" if precision == "int8" else ""
        runner = "cpu" if precision == "fp32" else backend
        click.echo(f"\n{precision} on {runner}, {size / 1e6:.2f} MB{limit}")
        verdicts = reference if precision == "fp32" else dict(_judge(model, groups, backend))
        rows = [(name, *_row(reference[name], verdicts[name], precision)) for name in reference]
        print_table(("set", *_HEADER), rows)


def _judge(
    model: ModelFile, groups: dict[str, dict[str, FileSet]], backend: str
) -> Iterator[tuple[str, Verdicts]]:
    """Each chip's label, class and decision: by set, and then for the set's whole group."""
    made = model.description
    for group, sets in groups.items():
        parts: list[Any] = []
        for name, got in zip(sets, run_sets(model, [*sets.values()], backend=backend), strict=True):
            labels = [
                made.classes.index(chip.label) if sets[name].name == "known" else -1
                for chip in got.chips
            ]
            columns: Any = (
                labels,
                got.column("best_class"),
                is_known(got.column("score"), made.threshold.value),
            )
            parts.append(
                np.rec.fromarrays(columns, dtype=[("label", int), ("best", int), ("known", bool)])
            )
            yield f"  {name}", parts[-1]
        yield f"all of {group}", np.concatenate(parts)


def _row(before: Verdicts, after: Verdicts, precision: Precision) -> Sequence[str]:
    decisions = np.mean(before["known"] != after["known"])
    holds, accuracy = decisions <= BUDGETS[precision].against_fp32, ["", ""]
    if (labelled := before["label"] >= 0).any():
        was, now = (100 * np.mean((v["best"] == v["label"])[labelled]) for v in (before, after))
        holds &= abs(now - was) <= _POINTS
        accuracy = [f"{now:.2f}%", f"{now - was:+.2f}"]
    shares = np.mean(after["known"]), np.mean(before["best"] != after["best"]), decisions
    return str(len(after)), *accuracy, *(f"{share:.2%}" for share in shares), _met(bool(holds))


def _met(holds: bool) -> str:
    return "met" if holds else "MISSED"


if __name__ == "__main__":
    main()
