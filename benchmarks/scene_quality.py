"""Print how well models scan real scenes.

    python -m benchmarks.scene_quality DATA MODEL [--clutter MODEL] [--left-out MODEL]

MODEL was trained on DATA/sar-ood/mstar/train. --clutter names one that also learnt from
DATA/scenes/clutter, --pasted-clutter one that learnt from the clutter that benchmarks.pasted_scenes
writes, and --left-out one that lacks some classes. The scenes are DATA/scenes/mstar,
those that benchmarks.pasted_scenes makes of them, and DATA/scenes/minisar.

The finder was tuned on the first half of the scenes and of the classes. The column "tuned" has the
targets in both first halves, and "untuned" those in both second halves. False objects are halved by
scene alone, and so are the classes left out.
"""

import math
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import click

from benchmarks.pasted_scenes import write_scenes
from sar_calib import SceneEvaluation, evaluate_scenes
from sar_calib.evaluation import tables
from sar_calib.evaluation.scenes import with_spacing
from sar_calib.evaluation.scenes.figures import SceneFigures, summarise
from sar_calib.evaluation.scenes.truth import Truth
from sar_calib.metrics import Density, Rate
from sar_runtime import ReadOptions
from sar_runtime.cli.console import Command, print_table, say
from sar_runtime.model.file import ModelFile

MSTAR_SPACING = 0.2
_MODEL = click.Path(exists=True, dir_okay=False, path_type=Path)
Chosen = Callable[[Truth], bool]


@dataclass(frozen=True)
class SceneSet:
    folder: Path
    truth: Path
    spacing: float
    reading: ReadOptions

    def evaluate(self, path: Path) -> SceneEvaluation:
        model = ModelFile.open(path)
        options = replace(self.reading, zoom=MSTAR_SPACING / self.spacing)
        result = evaluate_scenes(model, self.folder, self.truth, options=options, backend="cpu")
        for scene in result.invalid:
            say(f"invalid, and left out: {scene.path}: {scene.error}")
        return replace(result, answers=with_spacing(result.answers, self.spacing**2))


def halves(items: Sequence[str]) -> list[Sequence[str]]:
    """All of them, the first half and the second."""
    middle = math.ceil(len(items) / 2)
    return [items, items[:middle], items[middle:]]


def figures(
    result: SceneEvaluation, classes: Sequence[str] | None = None, chosen: Chosen = lambda _: True
) -> Iterator[SceneFigures]:
    """For each column, with only the `chosen` targets. `classes` are halved with the scenes."""

    def counts(truth: Truth | None, labels: Collection[str]) -> bool:
        return not truth or ((classes is None or truth.label in labels) and chosen(truth))

    names = halves([scene.name for scene in result.answers])
    for scenes, labels in zip(names, halves(classes or []), strict=True):
        part = [
            replace(scene, pairs=[pair for pair in scene.pairs if counts(pair.truth, labels)])
            for scene in result.answers
            if scene.name in scenes
        ]
        yield summarise(part, result.description.classes, result.objectness, result.objectness)


def cell(figure: Rate | Density | None) -> str:
    if figure is None:
        return "none"
    total = f"/{figure.total}" if isinstance(figure, Rate) else ""
    return f"{tables.figure(figure)} ({figure.count}{total})"


def true_size(truth: Truth, part: str) -> bool:
    """The pasted scenes hold only test chips at their size, and their truth has neither column."""
    own = "training" if truth.fields.get("training_chip") == "yes" else "test"
    return own == part and float(truth.fields.get("scale", 1)) == 1


def rows(
    scenes: SceneSet, model: Path, clutter: Path | None, left_out: Path | None
) -> Iterator[list[str]]:
    for path, note in ((model, ""), (clutter, ", with --clutter")):
        if path is None:
            continue
        result = scenes.evaluate(path)
        classes = result.description.classes
        whole = list(figures(result, classes))
        if result.found:
            yield [f"vehicles found{note}", *(cell(each.found) for each in whole)]
        yield [f"false objects a km²{note}", *(cell(each.false_objects) for each in whole)]
        yield ["  named as a known class", *(cell(each.false_known) for each in whole)]
        for part in ("test", "training"):
            rates = [each.known for each in figures(result, classes, partial(true_size, part=part))]
            if rates[0]:
                title = f"true-size {part} vehicles kept and named right{note}"
                yield [title, *(cell(each.right if each else None) for each in rates)]
                wrong = (cell(each.wrong_accepted if each else None) for each in rates)
                yield ["  wrong and accepted", *wrong]
    if left_out and (result := scenes.evaluate(left_out)).found:
        lacking = [each.unknown for each in figures(result)]
        yield ["left-out classes found", *(cell(each.found if each else None) for each in lacking)]
        yield ["  accepted", *(cell(each.wrong_accepted if each else None) for each in lacking)]


def scene_sets(data: Path, work: Path, seed: int) -> dict[str, SceneSet]:
    mstar, truth, empty = data / "scenes/mstar", data / "scenes/mstar.csv", work / "empty.csv"
    chips = sorted((data / "sar-ood/mstar/test").glob("*/*"))
    write_scenes(sorted(mstar.glob("*.png")), truth, chips, work, 40, seed)
    empty.write_text("scene,column,row\n")
    # MiniSAR's shadows fall up, as MSTAR's do. Its grey levels are the square root of amplitude:
    # their speckle varies by 0.30 of its mean, where that gives 0.28 and amplitude 0.52.
    return {
        "mstar": SceneSet(mstar, truth, MSTAR_SPACING, ReadOptions()),
        "pasted": SceneSet(work / "scenes", work / "truth.csv", MSTAR_SPACING, ReadOptions()),
        "minisar": SceneSet(data / "scenes/minisar", empty, 0.1, ReadOptions("sqrt")),
    }


@click.command(cls=Command, help=__doc__)
@click.argument("data", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.argument("model", type=_MODEL)
@click.option("--clutter", type=_MODEL, help="A model trained with --clutter.")
@click.option("--pasted-clutter", type=_MODEL, help="The same, for the pasted scenes.")
@click.option("--left-out", type=_MODEL, help="A model trained with --exclude.")
@click.option("--seed", default=0, show_default=True, help="Decides the pasted scenes.")
def main(
    data: Path,
    model: Path,
    clutter: Path | None,
    pasted_clutter: Path | None,
    left_out: Path | None,
    seed: int,
) -> None:
    with TemporaryDirectory() as work:
        for name, scenes in scene_sets(data, Path(work), seed).items():
            own = pasted_clutter if name == "pasted" else clutter
            print_table([name, "all", "tuned", "untuned"], rows(scenes, model, own, left_out))
            click.echo()
    click.echo("MiniSAR has no truth: its cars and buildings count as false objects too.")


if __name__ == "__main__":
    main()
