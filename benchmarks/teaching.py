"""Print what 20 chips a class teach an MSTAR model, and what that costs it.

python -m benchmarks.teaching DATA MODEL.pt...

DATA holds sar-ood/ and conditions/. A model with all ten classes is taught another T72, and two
vehicles at 30°; SLICY and SAMPLE stay unknown. A model that left classes out is taught all but one
of them, which stays unknown and changes with each draw. Every figure is from chips that no training
has seen, in per cent and at the model's own threshold.
"""

import shutil
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import click
import numpy as np

from benchmarks.quality import show
from sar_calib.fit.chip_set import ChipSet
from sar_runtime.chips import ReadOptions, find_files, labelled_files
from sar_runtime.cli.console import Command
from sar_runtime.model.threshold import is_known
from sar_train import Checkpoint, teach
from sar_train.data.loading import load_set

Files = dict[str, list[str]]


@dataclass(frozen=True)
class Case:
    name: str
    pool: Files
    """To draw the taught chips from."""
    tested: Files
    """Less any that were drawn."""
    unknown: Files


def cases(data: Path, classes: Sequence[str], serial: str, draw: int) -> Iterator[Case]:
    train, test = (labelled_files(data / "sar-ood/mstar", part) for part in ("train", "test"))
    if left_out := [name for name in train if name not in classes]:
        unknown = left_out.pop(draw % len(left_out))
        pool, tested = ({name: part[name] for name in left_out} for part in (train, test))
        yield Case("new classes", pool, tested, {"left-out class": test[unknown]})
        return
    folders = data / "conditions/unknown/SLICY", data / "sar-ood/unknown/SAMPLE"
    unknowns = {folder.name: list(find_files(folder)) for folder in folders}
    serials = find_files(data / "conditions/known/other-serials/T72")
    build = {"T72": [path for path in serials if f"_{serial}_" in f"_{Path(path).name}"]}
    steep = labelled_files(data / "conditions/known/depression-30", None)
    yield Case(f"T72 {serial}", build, build, unknowns)
    yield Case("30°", steep, steep, unknowns)


def measure(model: Path, data: Path, case: Case, chips: int, draw: int) -> dict[str, float]:
    parent, generator = Checkpoint.load(model), np.random.default_rng(draw)
    drawn = {name: generator.choice(paths, chips, False) for name, paths in case.pool.items()}
    with TemporaryDirectory() as scratch:
        for name, paths in drawn.items():
            (folder := Path(scratch, "new", name)).mkdir(parents=True)
            for path in paths:
                shutil.copy(path, folder)
        start = time.process_time()
        taught = teach(Path(scratch, "new"), model, Path(scratch, "taught.pt"), seed=draw)
        seconds = time.process_time() - start

    def load(files: Files) -> ChipSet:
        return load_set(files, parent.description.chip, ReadOptions())

    test = labelled_files(data / "sar-ood/mstar", "test")
    sets = {
        "taught": load({k: sorted({*paths} - {*drawn[k]}) for k, paths in case.tested.items()}),
        "old": load({name: test[name] for name in parent.description.classes}),
    } | {name: load({name: paths}) for name, paths in case.unknown.items()}
    rows: dict[str, float] = {}
    for name, each in sets.items():
        for when, checkpoint in (("before", parent), ("after", taught)):
            right, known = _judge(checkpoint, each)
            shares = (
                {"accepted": known} if name in case.unknown else {"right": right, "kept": known}
            )
            rows |= {f"{name}: {what} {when}": 100 * share for what, share in shares.items()}
    topics = taught.provenance.lessons[-1].topics
    kept = sum(topic.figures.kept for topic in topics) / (chips * len(topics))
    offset = float(np.mean([topic.offset for topic in topics]))
    return rows | {"kept in cross-validation": 100 * kept, "offset": offset, "CPU seconds": seconds}


def _judge(model: Checkpoint, chips: ChipSet) -> tuple[float, float]:
    """The shares that are named rightly, and that are known."""
    readout, made = model.network.read(chips.chips), model.description
    names = np.array(made.classes)[readout.logits.argmax(1).numpy()]
    known = is_known(model.score(readout), made.threshold.value)
    return float(np.mean(names == chips.names)), float(known.float().mean())


@click.command(cls=Command, help=__doc__)
@click.argument("data", type=click.Path(exists=True, path_type=Path))
@click.argument("models", nargs=-1, required=True, type=click.Path(exists=True, path_type=Path))
@click.option("--serial", type=click.Choice(["812", "A04", "A32"]), default="A32")
@click.option("--chips", default=20, help="Of each class.")
@click.option("--draw", "draws", multiple=True, default=(0, 1, 2), help="Repeatable.")
def main(data: Path, models: Sequence[Path], serial: str, chips: int, draws: Sequence[int]) -> None:
    for model in models:
        classes = Checkpoint.load(model).description.classes
        for same in zip(*(cases(data, classes, serial, draw) for draw in draws), strict=True):
            click.echo(f"\n{same[0].name}, {model}")
            pairs = zip(same, draws, strict=True)
            show({f"draw {n}": measure(model, data, case, chips, n) for case, n in pairs}, True)


if __name__ == "__main__":
    main()
