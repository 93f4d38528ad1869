"""The table that ends a training run."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import astuple

import click

from sar_calib.fit.topics import Topic
from sar_runtime.cli.console import print_table
from sar_runtime.description import ClassFigures
from sar_runtime.text import printable
from sar_train.checkpoint import Checkpoint
from sar_train.teaching.promise import promise


def print_summary(checkpoint: Checkpoint) -> None:
    """Accuracy and kept rate by class, on the chips that training never saw."""
    description, record = checkpoint.description, checkpoint.provenance
    trained = Counter(description.classes[label] for label in record.first_training.values())
    first = {name: each for name, each in description.held_out.items() if trained[name]}

    def row(name: str, count: int, figures: Collection[ClassFigures]) -> list[str]:
        chips, *hits = map(sum, zip(*map(astuple, figures), strict=True))
        return [name, str(count), str(chips), *(f"{n / chips:.1%}" if chips else "-" for n in hits)]

    rows = [row(name, trained[name], [each]) for name, each in first.items()]
    rows.append(row("all", trained.total(), first.values()))
    print_table(["class", "trained", "held out", "accuracy", "kept"], rows)
    click.echo(
        f"block {description.block} (NormRatio {description.norm_ratios[description.block]:.2f}), "
        f"score {description.score}, threshold {description.threshold.value:.4g}"
    )
    click.echo(f"the threshold: {description.threshold.luck}")
    click.echo(description.unknowns_accepted)
    click.echo(description.candidates_promise)
    if record.lessons:
        _print_lesson(record.lessons[-1].topics, description.threshold.keep)


def _print_lesson(topics: Sequence[Topic], keep: float) -> None:
    rows = [[each.name, *map(str, astuple(each.figures)), f"{each.offset:+.2f}"] for each in topics]
    click.echo("\nin cross-validation, where each half of the chips tests the other:")
    print_table(["taught", "chips", "right", "kept", "offset"], rows)
    for topic in topics:
        click.echo(printable(promise(topic, keep)))
