"""sar-calib threshold."""

import shlex
from pathlib import Path
from typing import Any

import click

from sar_calib.cli.options import MODEL, PATH
from sar_calib.cli.printing import echo, finish
from sar_calib.evaluation import tables
from sar_runtime.chips import SkipCount
from sar_runtime.cli.console import print_table, say
from sar_runtime.cli.options import backend_options, read_options
from sar_runtime.errors import SarError
from sar_runtime.model.file import ModelFile


@click.command()
@MODEL
@click.argument("known", metavar="[KNOWN_DIR]", required=False, type=PATH)
@click.option("-o", "--output", required=True, type=PATH, metavar="FILE", help="The new model.")
@click.option("--keep", type=float, help="Share of known chips to keep.  [default: the model's]")
@click.option(
    "--confidence",
    type=float,
    help="Keep at least that share with this probability.  [default: the model's, if any]",
)
@click.option("--on-average", is_flag=True, help="Drop the model's own confidence.")
@click.option(
    "--coverage",
    type=float,
    help="Share of known chips whose candidates hold their class.  [default: the model's]",
)
@read_options
@backend_options
def threshold(
    model: Path,
    known: Path | None,
    output: Path,
    keep: float | None,
    confidence: float | None,
    on_average: bool,
    coverage: float | None,
    **rest: Any,
) -> None:
    """Set the threshold from known chips that training never saw.

    KNOWN_DIR is flat or holds class folders, which also set the candidates again. Without it,
    --keep, --confidence and --coverage work on the scores that MODEL stores.
    """
    from sar_calib.thresholds.recalibration import recalibrate

    if (known, keep, confidence, coverage) == (None,) * 4 and not on_average:
        raise SarError("give a folder of known chips, or --keep or --confidence or --coverage")
    file, skipped = ModelFile.open(model), SkipCount()
    result = recalibrate(
        model,
        known,
        keep,
        confidence,
        on_average=on_average,
        coverage=coverage,
        output=output,
        skipped=skipped,
        **rest,
    )

    made = result.model.description
    old, new = file.description.threshold, made.threshold
    rows = [
        [
            name,
            f"{each.value:.6g}",
            f"{each.keep * 100:g}%",
            "on average" if each.confidence is None else f"{each.confidence:g}",
            str(len(each.scores)),
            tables.figure(kept),
        ]
        for name, each, kept in (("old", old, result.kept_before), ("new", new, result.kept_after))
    ]
    print_table(["", "threshold", "keep", "confidence", "set from", "keeps of these chips"], rows)
    if result.accuracy and result.wrong_accepted:
        echo(f"Accuracy on these chips: {tables.text(result.accuracy)}")
        echo(f"Wrong and accepted: {tables.text(result.wrong_accepted)}")
    same = made.class_sets and made.class_sets == file.description.class_sets
    echo(f"{'As before,' if same else 'Now'} {made.candidates_promise}.")
    if made.unknowns:
        echo(f"Of made-up unknowns, the old threshold accepts {made.unknowns.text(old.value)},")
        echo(f"and the new one {made.unknowns.text(new.value)}.")
    else:
        say(made.unknowns_accepted)
    if result.duplicates:
        say(f"left out {result.duplicates} chips that are copies of others")
    say(f"wrote {output}")
    say(f"next: sar-calib evaluate {shlex.quote(str(output))} --known DIR --unknown DIR")
    finish(skipped, result.warnings, result.invalid)
