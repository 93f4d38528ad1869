"""Print what several looks at one target gain on MSTAR, for models that left some classes out.

python -m benchmarks.looks DATA MODEL.onnx...

DATA holds sar-ood/. A target's looks are test chips of one vehicle, drawn at random and so from
any aspects. Near copies are one chip, moved by up to 1 px.
"""

from collections.abc import Iterable, Sequence
from pathlib import Path

import click
import numpy as np
from PIL import Image

from benchmarks.quality import show
from sar_calib.metrics import fpr95
from sar_runtime import FusedResult, Recognizer
from sar_runtime.chips import fit_chip, labelled_files
from sar_runtime.cli.console import Command
from sar_runtime.recognizer import Look

TARGETS = 2000
"""Of each vehicle, for each number of looks."""
_MOVES = ((0, 0), (1, 0), (0, 1))
Answers = dict[str, list[FusedResult]]
"""By the true class."""


def measure(model: Path, data: Path, counts: Sequence[int] = (1, 2, 3, 5)) -> dict[str, float]:
    """Every row for one model, in per cent. Kept and accepted are at the file's own threshold."""
    recognizer = Recognizer(model, "cpu")
    classes, generator = recognizer.description.classes, np.random.default_rng(0)

    def near_copies(path: str) -> list[Look]:
        pixels, spec = np.asarray(Image.open(path).convert("L")), recognizer.description.chip
        moved = (np.roll(pixels, move, (0, 1)) for move in _MOVES)
        return recognizer.look([(path, fit_chip(x, spec, recognizer.options)) for x in moved])

    files = labelled_files(data / "sar-ood/mstar/test", None)
    chips = {name: list(map(near_copies, paths)) for name, paths in files.items()}

    def draw(name: str, count: int) -> list[Look]:
        return [chips[name][row][0] for row in generator.choice(len(chips[name]), count, False)]

    def judge(targets: Iterable[list[Look]]) -> list[FusedResult]:
        return list(map(recognizer.decide_looks, targets))

    cases = {
        f"{n} look{'s' * (n > 1)}": {
            name: judge(draw(name, n) for _ in range(TARGETS)) for name in chips
        }
        for n in counts
    } | {"3 near copies": {name: judge(each) for name, each in chips.items()}}
    rows = {
        f"{case}: {figure}": value
        for case, answers in cases.items()
        for figure, value in _figures(answers, classes).items()
    }
    for count in (1, 2):
        pairs = (generator.choice(classes, 2, False) for _ in range(TARGETS))
        mixed = judge(draw(one, count) + draw(other, 1) for one, other in pairs)
        case = f"{count} + 1 looks of two known vehicles"
        rows[f"{case}: accepted"] = _accepted(mixed)
        sure = [each.decision == "known" and len(each.candidates or ()) == 1 for each in mixed]
        rows[f"{case}: accepted with one candidate"] = float(np.mean(sure))
    return {name: 100 * value for name, value in rows.items()}


def _figures(answers: Answers, classes: Sequence[str]) -> dict[str, float]:
    known = [each for name in classes for each in answers[name]]
    unknown = [each for name in answers if name not in classes for each in answers[name]]
    right = [each.best_class == name for name in classes for each in answers[name]]
    figures = {"accuracy": float(np.mean(right)), "kept": _accepted(known)}
    if unknown:
        figures["held-out accepted"] = _accepted(unknown)
        scores = (np.array([each.score for each in part]) for part in (known, unknown))
        figures["held-out FPR95"] = fpr95(*scores)
    return figures


def _accepted(results: Sequence[FusedResult]) -> float:
    return float(np.mean([each.decision == "known" for each in results]))


@click.command(cls=Command, help=__doc__)
@click.argument("data", type=click.Path(exists=True, path_type=Path))
@click.argument("models", nargs=-1, required=True, type=click.Path(exists=True, path_type=Path))
def main(data: Path, models: Sequence[Path]) -> None:
    show({str(model): measure(model, data) for model in models}, len(models) > 1)


if __name__ == "__main__":
    main()
