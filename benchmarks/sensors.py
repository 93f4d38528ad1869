"""Train with no options on other radars' chips, and print the tables of docs/sensors.md.

    python -m benchmarks.sensors DATA WORK [aircraft] [ships] [land] [--final]

DATA holds sar-ood/, scenes/ships and formats/npy. Models are kept in WORK and used again. Of each
class's sorted files, the blocks of ten numbered 2, 5 and 8 in each hundred are the test set.
"""

from collections.abc import Collection, Sequence
from pathlib import Path

import click
import numpy as np

from benchmarks.quality import Run, show
from benchmarks.scene_quality import cell
from sar_calib import evaluate, evaluate_scenes
from sar_calib.evaluation.scenes.figures import summarise
from sar_runtime import Recognizer
from sar_runtime.chips import labelled_files
from sar_runtime.cli.console import Command, print_table
from sar_train import Settings

AIRCRAFT_FOLDS = (("A320321", "Boeing787"), ("A220", "A330"), ("ARJ21", "Boeing737"))
"""The classes left out. The first fold was tuned on, and the last is for --final."""
_RARE_SHIPS = ("ContainerShip", "Dredger", "GeneralCargo")
SHIP_FOLDS = (_RARE_SHIPS, (*_RARE_SHIPS, "Tanker"), (*_RARE_SHIPS, "Fishing"))
HARBOURS = (
    *("P0001_1200_2000_9600", "P0001_600_1400_9600", "P0007_0_800_8400", "P0008_0_800_9000"),
    *("P0017_600_1400_7800", "P0021_0_800_7800"),
)
"""The scenes with land in view, model-labelled."""


def split(source: Path, left_out: Collection[str], root: Path) -> None:
    """Links in train/, test/ and unknown/."""
    for name, paths in labelled_files(source, None).items():
        for index, path in enumerate(map(Path, paths)):
            tested = index // 10 % 10 in (2, 5, 8)
            part = "unknown" if name in left_out else "test" if tested else "train"
            link = root / part / name / path.name
            link.parent.mkdir(parents=True, exist_ok=True)
            if not link.is_symlink():
                link.symlink_to(path.resolve())


def fold(
    name: str, source: Path, left_out: Sequence[str], work: Path, finder: bool = False
) -> dict[str, float]:
    """In per cent."""
    split(source, left_out, root := work / name)
    model = Run(name, Settings(finder_steps=None if finder else 0)).model(root / "train", work)
    result = evaluate(model, root / "test", root / "unknown", backend="cpu")
    apart, sets = result.scores[result.score].mean, result.candidates
    rows = {
        "accuracy": result.known.accuracy.value,
        "the commonest class alone": result.commonest_accuracy.value,
        "kept": result.known.kept.value,
        "wrong and accepted": result.known.wrong_accepted.value,
        "accepted, true class not a candidate": sets.missing_accepted.value,
        "candidates for 100 chips": sets.mean_size,
        "unknown AUROC": apart.auroc.value,
        "unknown FPR95": apart.fpr95.value,
        "unknown accepted": result.unknown["unknown"].accepted.value,
    }
    return {row: 100 * value for row, value in rows.items()}


def ship_scenes(model: Path, data: Path) -> None:
    result = evaluate_scenes(model, data / "scenes/ships", data / "scenes/ships.csv", backend="cpu")
    rows = []
    for title, ashore in (("open sea", False), ("harbours", True)):
        scenes = [each for each in result.answers if each.name.startswith(HARBOURS) == ashore]
        figures = summarise(scenes, (), result.objectness, result.objectness)
        rows.append([title, str(len(scenes)), cell(figures.found), figures.false_objects.count])
    print_table(["HRSID", "scenes", "found", "false objects"], ([*map(str, row)] for row in rows))


def land(data: Path, work: Path) -> None:
    """Twelve chips a class leave none to test, so this shows only what becomes of water."""
    source = data / "formats/npy"
    model = Run("land", Settings(exclude=("water",), finder_steps=0)).model(source, work)
    with Recognizer(model, "cpu") as recognizer:
        known = [each.decision == "known" for each in recognizer.predict_files(source / "water")]
    click.echo(f"land cover without water: {np.sum(known)} of {len(known)} water chips accepted")


@click.command(cls=Command, help=__doc__)
@click.argument("data", type=click.Path(exists=True, path_type=Path))
@click.argument("work", type=click.Path(path_type=Path))
@click.argument("sets", nargs=-1, type=click.Choice(["aircraft", "ships", "land"]))
@click.option("--final", is_flag=True, help="Add the folds that are kept out of tuning.")
def main(data: Path, work: Path, sets: Sequence[str], final: bool) -> None:
    work.mkdir(parents=True, exist_ok=True)
    sets = sets or ("aircraft", "ships", "land")
    for kind, folder, folds in (
        ("aircraft", "SAR-ACD", AIRCRAFT_FOLDS),
        ("ships", "FUSAR-ship", SHIP_FOLDS),
    ):
        if kind in sets:
            source = data / "sar-ood/unknown" / folder
            named = {f"{kind}{n}": each for n, each in enumerate(folds[: 2 + final], 1)}
            show({n: fold(n, source, each, work, n == "ships1") for n, each in named.items()}, True)
    if "ships" in sets:
        ship_scenes(work / "ships1.onnx", data)
    if "land" in sets:
        land(data, work)


if __name__ == "__main__":
    main()
