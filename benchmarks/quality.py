"""Train the default recipe on MSTAR and print the tables of docs/quality.md.

python benchmarks/quality.py DATA WORK [--ablation | [--final] [--keep K]]

DATA holds sar-ood/ and conditions/. Models are kept in WORK and used again.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import click
import numpy as np
from numpy.typing import NDArray
from PIL import Image

from sar_calib.metrics import auroc, fpr95
from sar_export import export
from sar_runtime import Recognizer
from sar_runtime.chips import find_files
from sar_runtime.cli.console import Command, print_table
from sar_runtime.model.threshold import is_known
from sar_train import RECIPES, Settings, train
from sar_train.recipes import Recipe

FOLDS = (("2S1", "BTR70", "T62"), ("BMP2", "D7", "ZIL131"), ("BRDM_2", "T72", "ZSU_23_4"))
FINAL_FOLD = ("BMP2", "BTR_60", "T62")
"""Never tuned on: run it once, when the recipe is settled."""
SHORT = replace(RECIPES["default"], epochs=60, min_steps=0)
ABLATIONS = {
    "whole recipe": SHORT,
    "AdamW for Muon": replace(SHORT, optimiser="adamw"),
    "no instance loss": replace(SHORT, instance_weight=0),
    "no outliers": replace(SHORT, outliers=0),
    "no outliers, no augmentation": replace(SHORT, outliers=0, augment=False),
}
UNKNOWN = ("SAMPLE", "SAR-ACD", "FUSAR-ship")
CONDITIONS = ("dark", "other-serials", "depression-30")
Pixels = NDArray[Any]


@dataclass(frozen=True)
class Run:
    name: str
    settings: Settings
    recipe: Recipe | None = None

    def model(self, data: Path, work: Path) -> Path:
        path = work / f"{self.name}.onnx"
        if not path.exists():
            folder, output = data / "sar-ood/mstar/train", path.with_suffix(".pt")
            checkpoint = train(folder, output, self.settings, self.recipe)
            assert checkpoint
            export(checkpoint, path)
        return path


SEED_RUNS = [Run(f"seed{seed}", Settings(seed=seed)) for seed in range(3)]
FOLD_RUNS = [Run(f"fold{n}", Settings(exclude=fold)) for n, fold in enumerate(FOLDS, 1)]
FINAL_RUN = Run("final", Settings(seed=3, exclude=FINAL_FOLD))
ABLATION_RUNS = [Run(name, Settings(exclude=FOLDS[1]), r) for name, r in ABLATIONS.items()]


def measure(
    model: Path, data: Path, score: str | None = None, keep: float | None = None
) -> dict[str, float]:
    """Every row for one model, in per cent. Another `score` gets the threshold that keeps 95%
    of the test chips, since the file has none for it."""
    recognizer = Recognizer(model, "cpu", keep=keep)
    classes = np.array(recognizer.description.classes)
    output = score or "score"
    generator = np.random.default_rng(0)

    def judge(folder: str, change: Callable[[Pixels], Pixels] = np.asarray) -> Sequence[Pixels]:
        """Each chip's score, whether its class is known, and whether it was named rightly."""
        paths = list(find_files(data / folder))
        chips = (change(np.asarray(Image.open(path).convert("L"))) for path in paths)
        got = recognizer.run(chips, ["logits", output])
        names = np.array([Path(path).parent.name for path in paths])
        return got[output], np.isin(names, classes), classes[got["logits"].argmax(1)] == names

    def moved(chip: Pixels) -> Pixels:
        return np.roll(chip, generator.integers(-6, 7, 2), (0, 1))

    def cut(chip: Pixels) -> Pixels:
        top, left = ((side - 54) // 2 for side in chip.shape)
        return chip[top : top + 54, left : left + 54]

    known = {
        name: judge("sar-ood/mstar/test", change)
        for name, change in (("test", np.asarray), ("moved", moved), ("cut to 54 px", cut))
    } | {name: judge(f"conditions/known/{name}") for name in CONDITIONS}
    scores, ours, _ = known["test"]
    test = scores[ours]
    threshold = np.quantile(test, 0.05) if score else recognizer.threshold.value
    others = [judge(f"sar-ood/unknown/{name}")[0] for name in UNKNOWN]
    rows: dict[str, Any] = {
        "SAR-OOD AUROC": np.mean([auroc(test, other) for other in others]),
        "SAR-OOD FPR95": np.mean([fpr95(test, other) for other in others]),
    }
    if not ours.all():
        rows["held-out AUROC"] = auroc(test, scores[~ours])
        rows["held-out FPR95"] = fpr95(test, scores[~ours])
        rows["held-out accepted"] = np.mean(is_known(scores[~ours], threshold))
    for name in ("SLICY", "clutter"):
        rows[f"{name} accepted"] = np.mean(
            is_known(judge(f"conditions/unknown/{name}")[0], threshold)
        )
    for name, (scores, ours, right) in known.items():
        kept = is_known(scores[ours], threshold)
        rows[f"{name} accuracy"] = right[ours].mean()
        rows[f"{name} kept"] = kept.mean()
        rows[f"{name} wrong and accepted"] = np.mean(kept & ~right[ours])
    return {name: 100 * float(value) for name, value in rows.items()}


def show(columns: dict[str, dict[str, float]], mean: bool = False) -> None:
    table = list(columns.values())
    if mean:
        columns["mean"] = {row: float(np.mean([c[row] for c in table])) for row in table[0]}
    rows = ([row, *(f"{c[row]:.2f}" for c in columns.values())] for row in table[0])
    print_table(["per cent", *columns], rows)
    click.echo()


@click.command(cls=Command, help=__doc__)
@click.argument("data", type=click.Path(exists=True, path_type=Path))
@click.argument("work", type=click.Path(path_type=Path))
@click.option("--ablation", is_flag=True, help="Leave out each part of the recipe in turn.")
@click.option("--final", is_flag=True, help="Add the fold that is kept out of tuning.")
@click.option("--keep", type=float, help="Move each file's threshold to keep this share.")
def main(data: Path, work: Path, ablation: bool, final: bool, keep: float | None) -> None:
    if ablation and (final or keep is not None):
        raise click.UsageError("--ablation takes neither --final nor --keep")
    work.mkdir(parents=True, exist_ok=True)
    if ablation:
        columns = {run.name: measure(run.model(data, work), data) for run in ABLATION_RUNS}
        whole = ABLATION_RUNS[0].model(data, work)
        show(
            columns | {f"{s} alone": measure(whole, data, s) for s in ("evidence", "feature_norm")}
        )
        return
    for runs in (SEED_RUNS, FOLD_RUNS, [FINAL_RUN])[: 2 + final]:
        columns = {run.name: measure(run.model(data, work), data, keep=keep) for run in runs}
        show(columns, len(runs) > 1)


if __name__ == "__main__":
    main()
