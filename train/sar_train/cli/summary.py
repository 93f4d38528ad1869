"""The table that ends a training run."""

from collections import Counter
from collections.abc import Collection
from dataclasses import astuple

import click

from sar_runtime.cli.console import print_table
from sar_runtime.description import ClassFigures
from sar_train.checkpoint import Checkpoint


def print_summary(checkpoint: Checkpoint) -> None:
    """Accuracy and kept rate by class, on the chips that training never saw."""
    description = checkpoint.description
    trained = Counter(
        description.classes[label] for label in checkpoint.provenance.training.values()
    )

    def row(name: str, count: int, figures: Collection[ClassFigures]) -> list[str]:
        chips, *hits = map(sum, zip(*map(astuple, figures), strict=True))
        return [name, str(count), str(chips), *(f"{n / chips:.1%}" if chips else "-" for n in hits)]

    rows = [row(name, trained[name], [each]) for name, each in description.held_out.items()]
    rows.append(row("all", trained.total(), description.held_out.values()))
    print_table(["class", "trained", "held out", "accuracy", "kept"], rows)
    click.echo(
        f"block {description.block} (NormRatio {description.norm_ratios[description.block]:.2f}), "
        f"score {description.score}, threshold {description.threshold.value:.4g}"
    )
    click.echo(description.unknowns_accepted)
    click.echo(description.candidates_promise)
