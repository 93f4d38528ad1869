"""What the page shows in place of tables that are too large to read."""

import heapq
from collections.abc import Iterable

from sar_calib.evaluation import Evaluation
from sar_calib.evaluation.tables import Cell, Table

MANY = 40
"""More classes than this. Their matrix would be wider than the page."""
_SHOWN = 20


def weakest_first(table: Table, merits: Iterable[float]) -> tuple[Table, Table | None]:
    """A table of classes and their total: the rows to show, and the whole if that is more."""
    *rows, total = table.rows
    if len(rows) <= MANY:
        return table, None
    weakest = heapq.nsmallest(_SHOWN, zip(merits, rows, strict=True), key=lambda pair: pair[0])
    title = f"{table.title}: the {_SHOWN} weakest classes"
    return Table(title, table.header, [*(row for _, row in weakest), total]), table


def confusions(evaluation: Evaluation) -> Table | None:
    """The largest cells off the confusion matrix's diagonal, or None if the matrix fits."""
    if len(evaluation.description.classes) <= MANY:
        return None
    cells = [
        (count, truth, best)
        for truth, counts in evaluation.confusion.items()
        for best, count in counts.items()
        if count and best != truth
    ]
    rows: list[list[Cell]] = [
        [truth, best, f"{count:,}", f"{count / evaluation.classes[truth].kept.total:.0%}"]
        for count, truth, best in heapq.nlargest(_SHOWN, cells, key=lambda cell: cell[0])
    ]
    title = f"Commonest confusions: {len(rows)} of {len(cells):,}" if cells else "No confusions"
    return Table(title, ["true class", "best class", "chips", "of the true class"], rows)
