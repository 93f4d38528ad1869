"""How the commands print tables, and end."""

import sys
from collections.abc import Sequence

import click

from sar_calib.evaluation import tables
from sar_calib.sets.scoring import Invalid
from sar_runtime.chips import SkipCount
from sar_runtime.cli.console import print_table, say
from sar_runtime.text import printable

_INVALID_SHOWN = 10


def echo(line: str) -> None:
    click.echo(printable(line))


def show(table: tables.Table) -> None:
    if table.rows:
        click.echo()
        echo(table.title)
        print_table(table.header, ([tables.text(cell) for cell in row] for row in table.rows))


def finish(
    skipped: SkipCount,
    warnings: Sequence[str],
    invalid: Sequence[Invalid],
    kind: str = "chips",
    fate: str = "counted in none of the figures",
    last: Sequence[str] = (),
) -> None:
    """`fate` is what became of the invalid ones, and `last` are the closing lines."""
    for warning in warnings:
        say(f"warning: {warning}")
    skipped.report()
    for chip in invalid[:_INVALID_SHOWN]:
        say(f"invalid: {chip.path}: {chip.error}")
    if invalid:
        say(f"invalid {kind}, {fate}: {len(invalid):,}")
    for line in last:
        say(line)
    if invalid:
        sys.exit(1)
