"""How well `review` tells kinds of unknown apart, beside k-means on the pooled feature map.

python -m benchmarks.review model.onnx KIND...

Each KIND is a folder with one kind of chip that the model was not trained on. Only the chips that
it rejects count. k-means is told the number of kinds, and needs scikit-learn.
"""

from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

import click
import numpy as np
from sklearn.cluster import KMeans
from sklearn.metrics import adjusted_rand_score
from sklearn.metrics.cluster import contingency_matrix

from sar_calib import review
from sar_runtime import Recognizer
from sar_runtime.cli.console import Command, print_table
from sar_runtime.cli.options import FOLDER

_METHODS = ("review", "review, told the number", "k-means, told the number")


def figures(kinds: Sequence[int], groups: Sequence[int]) -> tuple[float, float, int]:
    """The adjusted Rand index, the share of chips of their group's commonest kind, the groups."""
    table = contingency_matrix(kinds, groups)
    return adjusted_rand_score(kinds, groups), table.max(0).sum() / len(kinds), table.shape[1]


def measure(recognizer: Recognizer, kind_of: dict[str, int]) -> list[tuple[float, float, int]]:
    """For each of the methods."""
    files, count, rows = list(kind_of), len(set(kind_of.values())), []
    for groups in (None, count):
        with TemporaryDirectory() as folder:
            found = review(recognizer.model, files, folder, groups).groups
        labels = [number for number, group in enumerate(found) for _ in group.chips]
        rows.append(figures([kind_of[c.file] for group in found for c in group.chips], labels))
    pooled = recognizer.run(files, ["feature_map"])["feature_map"].mean((2, 3))
    labels = KMeans(count, n_init=10, random_state=0).fit_predict(pooled)
    return [*rows, figures(list(kind_of.values()), labels)]


@click.command(cls=Command, help=__doc__)
@click.argument("model")
@click.argument("kinds", nargs=-1, required=True, type=FOLDER)
@click.option("--most", default=300, show_default=True, help="Chips of a kind in the large job.")
@click.option("--draws", default=10, show_default=True, help="Of 20 chips of each kind.")
def main(model: str, kinds: Sequence[Path], most: int, draws: int) -> None:
    rng, rows = np.random.default_rng(0), []
    with Recognizer(model) as recognizer:
        rejected = [
            [str(r.path) for r in recognizer.predict_files(kind) if r.decision == "unknown"]
            for kind in kinds
        ]
        for each, repeats in ((most, 1), (20, draws)):
            jobs = [
                {
                    files[pick]: kind
                    for kind, files in enumerate(rejected)
                    for pick in rng.permutation(len(files))[:each]
                }
                for _ in range(repeats)
            ]
            means = np.mean([measure(recognizer, job) for job in jobs], 0)
            rows += [
                [method, f"{len(jobs[0]):,}", f"{index:.2f}", f"{purity:.0%}", f"{groups:.3g}"]
                for method, (index, purity, groups) in zip(_METHODS, means, strict=True)
            ]
    print_table(["method", "chips", "adjusted Rand index", "purity", "groups"], rows)


if __name__ == "__main__":
    main()
