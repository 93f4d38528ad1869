"""Print the figures, and each ratio beside its target."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from sar_runtime.cli.console import print_table

from ..processes import Cost
from .contestants import BATCH, MATRIX_SIDE
from .prepare import Facts
from .turns import Record

Records = Mapping[str, Record]
Row = Sequence[str]
DEFAULT = "default fp32 cpu"
PLAIN = "default, plain export"


def print_latencies(records: Records, labels: Sequence[int]) -> None:
    rows = [
        (
            name,
            *(_time(record.quantile("one", share)) for share in (0, 0.5, 0.99)),
            _time(record.quantile("batch") / BATCH) if "batch" in record.seconds else "",
            str(len(record.seconds["one"])),
            f"{np.equal(record.classes, labels).mean():.1%}",
        )
        for name, record in records.items()
        if "one" in record.seconds
    ]
    print_table(("one chip", "min", "median", "p99", "batched", "calls", "right class"), rows)


def print_targets(
    records: Records, costs: Mapping[str, Cost], facts: Facts, train_seconds: float | None
) -> None:
    rows = [*_in_memory(records), *_whole(costs)]
    theirs = records["A"].quantile("step") * facts.training_steps
    label = f"training, A's extrapolated from {len(records['A'].seconds['step'])} steps"
    if train_seconds:
        rows.append(_faster(label, train_seconds, theirs, 10))
    else:
        rows.append((label, "not given", _time(theirs), "", "≥ 10×", ""))
    print_table(("target", "ours", "peer", "ratio", "must show", ""), rows)


def print_causes(records: Records, facts: Facts) -> None:
    """Where the ratios come from, and how much room is left."""
    rows = []
    for job, label in (("one", "one chip"), ("batch", f"batch of {BATCH}")):
        b, plain, ours = (records[name].quantile(job) for name in ("B", PLAIN, DEFAULT))
        rows.append((f"{label}: the smaller network (B / plain export)", f"{b / plain:.2f}×"))
        rows.append(
            (f"{label}: our runtime and scores (plain export / ours)", f"{plain / ours:.2f}×")
        )
    for backend in ("cpu", "openvino"):
        ratio = records["B"].quantile("one") / records[f"resnet fp32 {backend}"].quantile("one")
        rows.append((f"the same ResNet-18 in FP32 on {backend} (B / ours)", f"{ratio:.2f}×"))
    for backend in ("cpu", "openvino"):
        whole, lean = (
            records[f"default {k} {backend}"].quantile("graph") for k in ("fp32", "lean")
        )
        rows.append((f"unfetched outputs on {backend}", _time(whole - lean)))
    peak = 2 * MATRIX_SIDE**3 / records["matrix product"].quantile("product", 0) / 1e9
    rows.append(("peak: the fastest FP32 matrix product", f"{peak:.0f} GFLOP/s"))
    for name, record in records.items():
        if " fp32 " in name:
            flops = facts.flops[name.split()[0]]
            one, many = flops / record.quantile("graph"), flops * BATCH / record.quantile("batch")
            for label, rate in (("graph", one / 1e9), (f"batch of {BATCH}", many / 1e9)):
                rows.append((f"{name}, {label}", f"{rate:.0f} GFLOP/s, {rate / peak:.0%} of peak"))
    print_table(("cause", "measured"), rows)


def _in_memory(records: Records) -> Iterator[Row]:
    medians = {name: r.quantile("one") for name, r in records.items() if "one" in r.seconds}

    def best(prefix: str) -> list[str]:
        return sorted(
            (name for name in medians if name.startswith(prefix)), key=medians.__getitem__
        )[:1]

    peers = medians | {"A": medians[best("A")[0]]}
    for name in (DEFAULT, *best("default int8")):
        for peer, target in (("A", 100), ("B", 30), ("C", 6)):
            yield _faster(f"one chip, {name}, against {peer}", medians[name], peers[peer], target)
        p99 = records[name].quantile("one", 0.99)
        ratio = p99 / medians[name]
        yield f"p99 over median, {name}", _time(p99), "", f"{ratio:.2f}×", "≤ 2×", _met(ratio <= 2)
    for name in best("resnet"):
        yield _faster(f"one chip, {name}, against B", medians[name], peers["B"], 2)
    python = medians[DEFAULT] - records[DEFAULT].quantile("graph")
    yield "Python around the graph", _time(python), "", "", "≤ 25 µs", _met(python <= 25e-6)
    ours, theirs = (records[name].quantile("batch") / BATCH for name in (DEFAULT, "B"))
    yield _faster(f"a chip in a batch of {BATCH}, against B", ours, theirs, 40)


def _whole(costs: Mapping[str, Cost]) -> Iterator[Row]:
    for job, label, target in (
        ("folder", "folder to JSON lines, against B", 20),
        ("start", "start to answer", 10),
    ):
        yield _faster(label, costs[job].seconds, costs[f"peer {job}"].seconds, target)
    for job, label in (("start", "one chip"), ("folder", "the folder")):
        ours, theirs = costs[job].megabytes, costs[f"peer {job}"].megabytes
        sizes = f"{ours:.0f} MB", f"{theirs:.0f} MB", f"{theirs / ours:.1f}×"
        yield f"peak memory, {label}", *sizes, "≤ 100 MB", _met(ours <= 100)


def _faster(label: str, ours: float, theirs: float, target: int) -> Row:
    ratio = theirs / ours
    return label, _time(ours), _time(theirs), f"{ratio:.1f}×", f"≥ {target}×", _met(ratio >= target)


def _met(holds: bool) -> str:
    return "met" if holds else "MISSED"


def _time(seconds: float) -> str:
    if seconds < 1e-3:
        return f"{seconds * 1e6:.0f} µs"
    if seconds < 1:
        return f"{seconds * 1e3:.3g} ms"
    return f"{seconds:.2f} s" if seconds < 120 else f"{seconds / 60:.1f} min"
