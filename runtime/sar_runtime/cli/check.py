"""sar-runtime check"""

import dataclasses
import json
from pathlib import Path
from typing import Any

import click

from sar_runtime.backends.agreement import Agreement, compare_backends
from sar_runtime.chips import ReadOptions, SkipCount, find_files, load_files
from sar_runtime.cli.console import Command, print_table, say
from sar_runtime.cli.options import FiniteRange, read_options, setting_options
from sar_runtime.errors import CheckError
from sar_runtime.model.file import ModelFile
from sar_runtime.model.precision import BUDGETS
from sar_runtime.progress import track
from sar_runtime.text import printable

_BUDGETS = ", ".join(f"{each.between_backends:g} for {name}" for name, each in BUDGETS.items())


@click.command(cls=Command)
@click.argument("model", type=click.Path(path_type=Path))
@click.argument("inputs", nargs=-1, type=click.Path(exists=True), metavar="[CHIPS]...")
@click.option(
    "--backend",
    "names",
    multiple=True,
    metavar="NAME",
    help="Check only this back end, and fail if it cannot run. Repeat for more.",
)
@setting_options
@click.option(
    "--max-changes",
    type=FiniteRange(0, 1),
    metavar="SHARE",
    help="Share of CHIPS that may change decision or class, rounded up to whole chips.  "
    f"[default: {_BUDGETS}]",
)
@read_options
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
def check(
    model: Path,
    inputs: tuple[str, ...],
    names: tuple[str, ...],
    max_changes: float | None,
    options: ReadOptions,
    as_json: bool,
    **settings: Any,
) -> None:
    """Show which back ends run MODEL here, and that they decide the same.

    Each back end answers the probes in the file, the finder's too. With CHIPS (files or folders),
    its decisions are also compared with those of the cpu back end.
    """
    opened = ModelFile.open(model)
    skipped = SkipCount()
    files = [file for root in inputs for file in find_files(root, skipped)]
    chips = load_files(track("files", files), opened.description.chip, options)
    report = compare_backends(opened, names, chips if inputs else None, max_changes, **settings)
    skipped.report()
    if as_json:
        click.echo(json.dumps(dataclasses.asdict(report), indent=2))
    else:
        _print(report)
    if opened.description.probes is None:
        say("this model has no probes, so a back end that loads it counts as ok")
    if report.failures:
        raise CheckError("; ".join(report.failures))


def _print(report: Agreement) -> None:
    click.echo(f"model {report.model} ({report.precision})")
    click.echo(printable(", ".join(map(" ".join, report.versions.items()))) + "\n")
    header = ["back end", "status", "probe error"]
    header += ["changed decisions", "changed classes"] if report.chips else []
    rows = []
    for found in report.backends:
        error = "-" if found.probe_error is None else f"{found.probe_error:.1e}"
        counts = found.changed_decisions, found.changed_classes
        changes = ["-" if count is None else f"{count} of {report.chips}" for count in counts]
        rows.append([found.backend, found.status, error, *changes][: len(header)])
    print_table(header, rows)
    click.echo()
    for found in report.backends:
        click.echo(printable(f"{found.backend}: {found.detail}"))
