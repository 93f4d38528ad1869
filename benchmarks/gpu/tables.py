"""Print the figures, and each back end's ratio to the plain session beside its goal."""

from collections.abc import Mapping, Sequence

import click
import numpy as np

from sar_runtime.cli.console import print_table

from ..speed.contestants import BATCH
from ..speed.turns import Record

PLAIN = "plain onnxruntime session"
_GOAL = 2


def print_figures(records: Mapping[str, Record], backends: Sequence[str], pixels: int) -> None:
    def cell(record: Record, job: str, unit: float, share: float = 0.5) -> str:
        return f"{record.quantile(job, share) / unit:.0f}" if job in record.seconds else "-"

    jobs = {"one": "one chip", "batch": f"batch of {BATCH}", "scene": f"{pixels / 1e6:.1f} Mpixel"}
    first = next(iter(records.values())).classes
    header = ["", "one chip, µs", "p99", f"{jobs['batch']}, µs", f"{jobs['scene']}, ms"]
    rows = [
        [
            name,
            cell(record, "one", 1e-6),
            cell(record, "one", 1e-6, 0.99),
            cell(record, "batch", 1e-6),
            cell(record, "scene", 1e-3),
            f"{np.equal(record.classes, first).mean():.0%}" if record.classes else "-",
        ]
        for name, record in records.items()
    ]
    print_table([*header, "same class"], rows)
    if PLAIN not in records:
        return
    rows = []
    for name in filter(records.__contains__, backends):
        ratios = [records[PLAIN].quantile(job) / records[name].quantile(job) for job in jobs]
        rows.append([name, *(f"{x:.2f}× {'met' if x >= _GOAL else 'MISSED'}" for x in ratios)])
    click.echo()
    print_table([f"goal: {_GOAL}× the plain session", *jobs.values()], rows)
