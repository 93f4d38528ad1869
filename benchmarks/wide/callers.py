"""Programs that use sar-edge as a user's would: python -m benchmarks.wide.callers NAME MODEL PATH.

Each prints a line for every chip that was judged.
"""

import io
import subprocess
import sys
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from sar_runtime import Recognizer

from ..processes import installed


def _infer(model: str, *words: str) -> "subprocess.Popen[bytes]":
    command = [str(installed("sar-runtime")), "infer", model, "--format", "jsonl", *words]
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)


def _round_trips(model: str, stack: str) -> Iterator[bytes]:
    with _infer(model, "--stdin", "npy") as runtime:
        assert runtime.stdin
        assert runtime.stdout
        for chip in np.load(stack):
            message = io.BytesIO()
            np.save(message, chip)
            runtime.stdin.write(message.getvalue())
            runtime.stdin.flush()
            yield runtime.stdout.readline()


def _watch(model: str, folder: str) -> Iterator[bytes]:
    with _infer(model, "--watch", folder) as runtime:
        assert runtime.stdout
        yield from islice(runtime.stdout, sum(1 for _ in Path(folder).iterdir()))
        runtime.terminate()


def _predict(model: str, stack: str) -> Iterable[Any]:
    return map(Recognizer(model).predict, np.load(stack))


def _run(model: str, stack: str) -> Iterable[Any]:
    return Recognizer(model).run(np.load(stack), ["alpha", "feature_map"])["alpha"]


def _looks(model: str, stack: str, each: int | None = None) -> Iterable[Any]:
    recognizer, chips = Recognizer(model), np.load(stack)
    for target in np.split(chips, len(chips) // each if each else 1):
        result = recognizer.predict_looks(target)
        yield from [result] * result.looks


CALLERS: dict[str, Callable[[str, str], Iterable[Any]]] = {
    "round trips": _round_trips,
    "watch": _watch,
    "predict": _predict,
    "predict_batch": lambda model, stack: Recognizer(model).predict_batch(np.load(stack)),
    "predict_files": lambda model, folder: Recognizer(model).predict_files(folder),
    "targets": lambda model, stack: _looks(model, stack, 4),
    "looks": _looks,
    "run": _run,
}

if __name__ == "__main__":
    for answer in CALLERS[sys.argv[1]](*sys.argv[2:]):
        if getattr(answer, "error", None) or (isinstance(answer, bytes) and b"invalid" in answer):
            sys.exit(f"a chip was not judged: {answer!r}")
        print()
