"""The command: run each job at both sizes, and print one table."""

import re
import shutil
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

import click

from sar_runtime.cli.console import Command, print_table, say
from sar_runtime.errors import SarError
from sar_runtime.latency import machine

from .commands import COMMANDS, Row
from .inference import inference
from .workshop import Workshop

_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
_HEADER = ["", "chips", "s", "s, 10×", "µs a further chip", "MB", "MB, 10×"]


@click.command(cls=Command)
@click.argument("samples", nargs=-1, type=_FILE)
@click.option("--rows", default="", metavar="REGEX", help="Only the rows with this in their name.")
def main(samples: Sequence[Path], rows: str) -> None:
    """Time whole programs on simulated chips, at the usual size and at ten times that, on Linux.

    Each of SAMPLES, a file with one chip, is timed as a folder of copies.
    """
    every = COMMANDS | inference(samples)
    try:
        picked = {name: row for name, row in every.items() if re.search(rows, name)}
    except re.error as error:
        raise SarError(f"--rows is no regular expression: {error}") from error
    if not picked:
        raise SarError(f"no row matches {rows}. They are: {'; '.join(every)}")
    with TemporaryDirectory() as temporary:
        shop = Workshop(Path(temporary))
        table = [_measure(name, row, shop) for name, row in picked.items()]
    click.echo(machine.hardware()["processor"])
    print_table(_HEADER, table)


def _measure(name: str, row: Row, shop: Workshop) -> list[str]:
    costs = []
    for count in (row.chips, 10 * row.chips):
        shop.scratch.mkdir()
        costs.append(cost := row.job(shop, count))
        shutil.rmtree(shop.scratch)
        say(f"{name}, {count:,} chips: {cost.seconds:.2f} s, {cost.megabytes:.0f} MB")
    usual, large = costs
    return [
        name,
        f"{row.chips:,}",
        *(f"{cost.seconds:.2f}" for cost in costs),
        f"{(large.seconds - usual.seconds) / (9 * row.chips) * 1e6:,.0f}",
        *(f"{cost.megabytes:,.0f}" for cost in costs),
    ]
