"""Time a model on this computer, through the calls that `sar-runtime infer` and `scan` make."""

import math
import os
import time
from array import array
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import cycle, islice
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from sar_runtime import streams
from sar_runtime.backends import default_threads
from sar_runtime.chips import ReadOptions, fit_chip
from sar_runtime.errors import SarError
from sar_runtime.latency import machine
from sar_runtime.latency.samples import candidate_files, decode, sample_chips
from sar_runtime.latency.scene import scene_file
from sar_runtime.model.file import ModelFile
from sar_runtime.recognizer import Recognizer, rows_of
from sar_runtime.scenes.scanner import Scanner, graph_threads
from sar_runtime.scenes.target import SceneSummary
from sar_runtime.streams.monitor import Monitor, quantiles_ms
from sar_runtime.streams.writers import JsonLines, Writer

T = TypeVar("T")
_MADE_UP = {"scale": "amplitude", "band": None, "iq": False}


@dataclass(frozen=True)
class Plan:
    """What to time."""

    model: str
    inputs: Sequence[str] = ()
    """Files and folders of chips. Without any, chips are made up."""
    batches: Sequence[int] = (1, 8, 32, 64)
    seconds: float = 1.0
    """For each measurement, after a warm-up a fifth as long."""
    rate: float = 100.0
    """Chips a second in the deadline test."""
    settings: dict[str, Any] = field(default_factory=dict)
    """Keyword arguments of `Recognizer`. `spin` is off unless it is given, as in `infer`."""
    scene: str | None = None
    """A file to scan. Without one, a model with a finder scans a made-up scene."""


@dataclass(frozen=True)
class SceneTiming:
    """From a file that the system has cached to its targets, with the model loaded."""

    mpixel: float
    """The area that was searched."""
    targets: int
    seconds: float
    """The median of `scans` scans."""
    scans: int
    mpixel_per_second: float
    peak_memory_mb: float | None


@dataclass(frozen=True)
class Timing:
    """One back end's figures. None stands for what cannot be measured there."""

    backend: str
    device: str
    threads: int
    spin: bool
    chips: int
    """How many different chips took turns."""
    load_ms: float
    latency_ms: dict[str, float]
    """One chip in memory to its result, over `calls` calls. Nothing is clipped."""
    calls: int
    split_ms: dict[str, float | None]
    """The median of each stage for one chip."""
    chips_per_second: dict[int, float]
    """By batch size, for chips in memory."""
    file_chips_per_second: float
    """From files to JSON lines."""
    deadlines: dict[str, float]
    peak_memory_mb: float | None
    """Before the scene."""
    scene: SceneTiming | None = None


def measure(plan: Plan, backend: str = "auto") -> Timing:
    """Time one back end in this process."""
    timing = _measure_chips(plan, backend)
    return replace(timing, scene=_measure_scene(plan, timing.backend))


def _measure_chips(plan: Plan, backend: str) -> Timing:
    settings = {"spin": False, **plan.settings}
    settings["threads"] = settings.get("threads") or default_threads()
    if not plan.inputs:
        settings |= _MADE_UP
    start = time.perf_counter()
    with Recognizer(plan.model, backend, **settings) as recognizer:
        load = time.perf_counter() - start
        with candidate_files(plan.inputs, recognizer.description.chip) as candidates:
            files, chips = sample_chips(candidates, recognizer)
            times = _time(recognizer.predict, chips, plan.seconds)
            return Timing(
                backend=recognizer.backend.name,
                device=recognizer.backend.device,
                threads=settings["threads"],
                spin=settings["spin"],
                chips=len(chips),
                load_ms=load * 1e3,
                latency_ms=quantiles_ms(times),
                calls=len(times),
                split_ms=_split(recognizer, files, chips, plan.seconds / 4),
                file_chips_per_second=_from_files(recognizer, files, plan.seconds),
                deadlines=deadlines(recognizer.predict, chips, plan.rate, plan.seconds),
                chips_per_second={
                    size: _batched(recognizer, chips, size, plan.seconds) for size in plan.batches
                },
                peak_memory_mb=machine.peak_memory_mb(),
            )


def _measure_scene(plan: Plan, backend: str) -> SceneTiming | None:
    model = ModelFile.open(plan.model)
    if not (model.description.finder or plan.scene):
        return None
    threads = plan.settings.get("threads")
    settings = plan.settings.copy()
    settings.update(threads=graph_threads(backend, threads), spin=False)
    if not plan.scene:  # The reading options describe the user's chips.
        settings |= vars(ReadOptions()) | _MADE_UP
    summaries: list[SceneSummary] = []
    with (
        scene_file(plan.scene, model.finder().spec) as path,
        Recognizer(model, backend, **settings) as recognizer,
    ):
        scanner = Scanner(recognizer, workers=threads, on_scene=summaries.append, quiet=True)

        def scan(path: str) -> None:
            summaries.clear()
            for target in scanner.scan(path):
                if target.error and target.row is None:
                    raise SarError(f"cannot time {target.path}: {target.error}")

        times = _time(scan, [path], plan.seconds)
    mpixel, seconds = sum(each.pixels for each in summaries) / 1e6, float(np.median(times))
    targets = sum(each.targets for each in summaries)
    return SceneTiming(
        mpixel, targets, seconds, len(times), mpixel / seconds, machine.peak_memory_mb()
    )


def deadlines(
    call: Callable[[T], object], inputs: Sequence[T], rate: float, seconds: float
) -> dict[str, float]:
    """Offer inputs at a fixed rate. One misses if it is not answered before the next is due.

    The schedule never waits for a slow answer, so a stall counts against all that it delays.
    """
    offered = math.ceil(rate * seconds)
    met, worst = 0, 0.0
    start = time.perf_counter()
    for index, item in enumerate(islice(cycle(inputs), offered)):
        due = start + index / rate
        now = time.perf_counter()
        if now > start + offered / rate and index:
            break  # the last deadline has passed, so the rest have missed
        if due > now:
            time.sleep(due - now)
        call(item)
        delay = time.perf_counter() - due
        met += delay <= 1 / rate
        worst = max(worst, delay)
    return {"rate": rate, "offered": offered, "missed": offered - met, "worst_ms": worst * 1e3}


def _time(call: Callable[[T], object], inputs: Sequence[T], seconds: float) -> Sequence[float]:
    """The seconds that each call took, with the inputs taking turns, after a warm-up."""
    turns = cycle(inputs)
    for length in (seconds / 5, seconds):
        times = array("d")
        end = time.perf_counter() + length
        for item in turns:
            start = time.perf_counter()
            call(item)
            now = time.perf_counter()
            times.append(now - start)
            if now >= end:
                break
    return times


def _split(
    recognizer: Recognizer, files: list[str], chips: list[NDArray[Any]], seconds: float
) -> dict[str, float | None]:
    def median(call: Callable[[T], object], inputs: Sequence[T]) -> float:
        return float(np.median(_time(call, inputs, seconds))) * 1e3

    def fit(chip: NDArray[Any]) -> NDArray[Any]:
        spec = recognizer.description.chip
        return fit_chip(chip, spec, recognizer.options).reshape(1, *spec.shape)

    backend, outputs = recognizer.backend, recognizer.deciding
    fitted = list(map(fit, chips))
    rows = [backend.run(chip, outputs) for chip in fitted]
    copies = [t for chip in fitted if (t := backend.transfer_seconds(chip, outputs)) is not None]
    transfer = float(np.median(copies)) * 1e3 if copies else None
    return {
        "reading": median(lambda file: next(decode(file, recognizer)), files),
        "preprocessing": median(fit, chips),
        "transfer": transfer,
        "graph": max(0, median(lambda chip: backend.run(chip, outputs), fitted) - (transfer or 0)),
        "decision": median(lambda row: recognizer.decide(rows_of(row)[0]), rows),
    }


def _batched(recognizer: Recognizer, chips: list[NDArray[Any]], size: int, seconds: float) -> float:
    turns = cycle(chips)
    batches = [list(islice(turns, size)) for _ in range(math.ceil(len(chips) / size))]
    usual, recognizer.batch = recognizer.batch, size
    times = _time(recognizer.predict_batch, batches, seconds)
    recognizer.batch = usual
    return size * len(times) / sum(times)


def _from_files(recognizer: Recognizer, files: list[str], seconds: float) -> float:
    with Path(os.devnull).open("wb", buffering=0) as nowhere:
        writer = Writer(JsonLines(recognizer.description.classes, False), nowhere.write)
        for length in (seconds / 5, seconds):
            monitor = Monitor()
            start = time.perf_counter()
            chips = recognizer.load(_until(start + length, files))
            streams.answer([(None, chips)], recognizer, writer, monitor)
    return sum(monitor.counts.values()) / (time.perf_counter() - start)


def _until(end: float, files: list[str]) -> Iterator[str]:
    for file in cycle(files):
        yield file
        if time.perf_counter() >= end:
            return
