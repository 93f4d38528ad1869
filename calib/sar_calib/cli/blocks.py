"""sar-calib blocks."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

from sar_calib.cli.options import JSON, MODEL, UNKNOWN, known_option
from sar_calib.cli.printing import echo, finish, show
from sar_calib.evaluation import tables
from sar_calib.evaluation.blocks import compare_blocks
from sar_runtime.chips import SkipCount
from sar_runtime.cli.options import backend_options, read_options


@click.command()
@MODEL
@known_option(required=True)
@UNKNOWN
@JSON
@read_options
@backend_options
def blocks(model: Path, known: Path, unknown: Sequence[Path], as_json: bool, **rest: Any) -> None:
    """Set each block's FeatureNorm AUROC beside its NormRatio.

    MODEL must have been exported with --all-scores.
    """
    skipped = SkipCount()
    result = compare_blocks(model, known, unknown, skipped=skipped, **rest)
    if as_json:
        click.echo(json.dumps(result, default=vars, indent=2))
    else:
        echo(f"The model uses block {result.selected}. On these chips the best is {result.best}.")
        show(tables.block_table(result))
    finish(skipped, result.warnings, result.invalid)
