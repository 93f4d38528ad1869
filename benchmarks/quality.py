"""Train the default recipe on MSTAR and print the tables of docs/quality.md.

python benchmarks/quality.py DATA WORK [--final] [--keep K]

DATA holds sar-ood/ and conditions/. Models are kept in WORK and used again.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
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
from sar_train import Settings, train

FOLDS = (("2S1", "BTR70", "T62"), ("BMP2", "D7", "ZIL131"), ("BRDM_2", "T72", "ZSU_23_4"))
FINAL_FOLD = ("BMP2", "BTR_60", "T62")
"""Never tuned on: run it once, when the recipe is settled."""
UNKNOWN = ("SAMPLE", "SAR-ACD", "FUSAR-ship")
CONDITIONS = ("dark", "other-serials", "depression-30")
Pixels = NDArray[Any]


@dataclass(frozen=True)
class Run:
    name: str
    settings: Settings

    def model(self, chips: Path, work: Path) -> Path:
        path, checkpoint = (work / f"{self.name}.{ending}" for ending in ("onnx", "pt"))
        if not checkpoint.exists():
            train(chips, checkpoint, self.settings)
        if not path.exists():
            export(checkpoint, path)
        return path


SEED_RUNS = [Run(f"seed{seed}", Settings(seed=seed, finder_steps=0)) for seed in (1, 2, 21)]
FOLD_RUNS = [
    Run(f"fold{n}", Settings(exclude=fold, finder_steps=0)) for n, fold in enumerate(FOLDS, 1)
]
FINAL_RUN = Run("final", Settings(seed=3, exclude=FINAL_FOLD, finder_steps=0))


def measure(model: Path, data: Path, keep: float | None = None) -> dict[str, float]:
    """Every row for one model, in per cent."""
    recognizer = Recognizer(model, "cpu", keep=keep)
    classes = np.array(recognizer.description.classes)
    generator = np.random.default_rng(0)

    def judge(folder: str, change: Callable[[Pixels], Pixels] = np.asarray) -> Sequence[Pixels]:
        """Each chip's score, whether its class is known, and whether it was named rightly."""
        paths = list(find_files(data / folder))
        chips = (change(np.asarray(Image.open(path).convert("L"))) for path in paths)
        got = recognizer.run(chips, ["logits", "score"])
        names = np.array([Path(path).parent.name for path in paths])
        return got["score"], np.isin(names, classes), classes[got["logits"].argmax(1)] == names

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
    threshold = recognizer.threshold.value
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
@click.option("--final", is_flag=True, help="Add the fold that is kept out of tuning.")
@click.option("--keep", type=float, help="Move each file's threshold to keep this share.")
def main(data: Path, work: Path, final: bool, keep: float | None) -> None:
    work.mkdir(parents=True, exist_ok=True)
    chips = data / "sar-ood/mstar/train"
    for runs in (SEED_RUNS, FOLD_RUNS, [FINAL_RUN])[: 2 + final]:
        columns = {run.name: measure(run.model(chips, work), data, keep=keep) for run in runs}
        show(columns, len(runs) > 1)


if __name__ == "__main__":
    main()
