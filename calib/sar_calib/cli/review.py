"""`sar-calib review`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

from sar_calib import reviewing
from sar_calib.cli.options import MODEL, PATH
from sar_calib.cli.printing import echo, finish
from sar_runtime.chips import SkipCount
from sar_runtime.cli.console import print_table
from sar_runtime.cli.options import backend_options, read_options


@click.command()
@MODEL
@click.argument("inputs", nargs=-1, required=True, metavar="INPUT...", type=click.Path())
@click.option(
    "-o",
    "--output",
    required=True,
    type=PATH,
    metavar="DIR",
    help="A folder for the page and the groups: new, empty or an earlier review's.",
)
@click.option(
    "--groups", type=int, metavar="N", help="How many groups.  [default: as the chips suggest]"
)
@read_options
@backend_options
def review(model: Path, inputs: Sequence[str], output: Path, **rest: Any) -> None:
    """Group the chips that MODEL rejects, so that you can name and teach them.

    It writes DIR/index.html and a folder of copies for each group. Run again, it keeps the folders
    that you have renamed or changed.
    """
    from sar_calib.reviewing.page import next_step

    skipped = SkipCount()
    result = reviewing.review(model, inputs, output, skipped=skipped, **rest)
    for sentence in result.sentences:
        echo(sentence)
    rows = [
        [each.folder.name, f"{len(each.chips):,}", each.nearest[0][0], each.reasons[0][0]]
        for each in result.groups
    ]
    if rows:
        print_table(["folder", "chips", "mostly nearest to", "main reason"], rows)
    last = [f"wrote {result.page}"]
    if result.groups or result.kept:
        step = next_step(output, model.name)
        last.append(f"next: rename a group's folder to its class, then run {step}")
    finish(skipped, result.warnings, result.invalid, fate="listed on the page", last=last)
