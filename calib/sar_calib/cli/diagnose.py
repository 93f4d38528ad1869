"""sar-calib diagnose."""

import json
import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

from sar_calib import diagnosis
from sar_calib.cli.options import JSON, MODEL
from sar_calib.cli.printing import echo
from sar_runtime.chips import SkipCount
from sar_runtime.cli.options import backend_options, read_options


@click.command()
@MODEL
@click.argument("inputs", nargs=-1, required=True, metavar="INPUT...", type=click.Path(exists=True))
@JSON
@read_options
@backend_options
def diagnose(model: Path, inputs: Sequence[str], as_json: bool, **rest: Any) -> None:
    """Find the options that fit unlabelled, mostly known chips to MODEL.

    It searches direction, mirroring, size and scale, and leaves the options that you give.
    """
    skipped = SkipCount()
    found = diagnosis.diagnose(model, inputs, skipped=skipped, **rest)
    skipped.report()
    kept = f"the model keeps {found.kept_before:.0%} of {found.chips} chips as they are"
    if as_json:
        click.echo(json.dumps(vars(found) | {"options": found.flags}, indent=2))
    elif found.flags is None:
        echo(f"Nothing fits: {kept}, and at best {found.kept_after:.0%}.")
        echo("They may be unknown targets, or from a sensor that needs a model of its own.")
        echo("Only square pixels were tried: for others, give --pixel-spacing ROWS,COLUMNS.")
    elif found.flags:
        echo(f"Add: {shlex.join(found.flags)}")
        echo(f"Then it keeps {found.kept_after:.0%}, where {kept}.")
    else:
        echo(f"No option helps: {kept}.")
    if found.flags is not None and found.kept_after < 0.7:
        echo("The rest may be other targets or looks, or lie another way: try parts of the folder.")
