"""A row for each reader, stream and Python call."""

import shutil
import sys
from collections.abc import Iterable
from functools import partial
from pathlib import Path

import numpy as np

from ..processes import Cost, installed, run_whole
from . import files
from .commands import Row
from .workshop import Workshop

_FEW = 250
"""The usual size of a folder of slow files."""
_SLOW = "GeoTIFF", "ENVI", "JPEG 2000", "HDF5", "MATLAB"
_CALLERS = {
    "stream: arrays, waiting for each answer": "round trips",
    "stream: watched JPEGs": "watch",
    "Python: predict": "predict",
    "Python: predict_batch": "predict_batch",
    "Python: predict_files, JPEG": "predict_files",
    "Python: predict_looks, 4 a target": "targets",
    "Python: predict_looks, one target": "looks",
    "Python: run, with feature maps": "run",
}


def inference(samples: Iterable[Path]) -> dict[str, Row]:
    """Each of `samples` is a file with one chip."""
    rows = {
        f"infer: {name}": Row(partial(_single, name), _FEW if name.startswith(_SLOW) else 2500)
        for name in files.SINGLE
    }
    rows |= {f"infer: {path.name}": Row(partial(_copies, path), _FEW) for path in samples}
    rows |= {f"infer: {name}": Row(partial(_stacked, name)) for name in files.STACKED}
    rows |= {"stream: JPEG paths": Row(_paths), "stream: arrays": Row(_arrays)}
    return rows | {label: Row(partial(_caller, name)) for label, name in _CALLERS.items()}


def _infer(shop: Workshop, count: int, *words: object, stdin: Path | None = None) -> Cost:
    command = [installed("sar-runtime"), "infer", shop.model(), "--format", "jsonl", *words]
    return run_whole(command, count, stdin)


def _folder(name: str, shop: Workshop, count: int) -> Path:
    files.write_folder(shop.scratch / "chips", name, shop.chips(min(count, files.DISTINCT)))
    files.multiply(shop.scratch / "chips", count)
    return shop.scratch / "chips"


def _stack(name: str, shop: Workshop, count: int) -> Path:
    suffix, write = files.STACKED[name]
    write(path := shop.scratch / f"stack.{suffix}", shop.chips(count))
    return path


def _single(name: str, shop: Workshop, count: int) -> Cost:
    return _infer(shop, count, _folder(name, shop, count), *["--scale", "db"] * name.endswith("dB"))


def _copies(sample: Path, shop: Workshop, count: int) -> Cost:
    shutil.copy(sample, shop.scratch)
    files.multiply(shop.scratch, count)
    return _infer(shop, count, shop.scratch)


def _stacked(name: str, shop: Workshop, count: int) -> Cost:
    return _infer(shop, count, _stack(name, shop, count))


def _paths(shop: Workshop, count: int) -> Cost:
    lines = shop.scratch / "paths"
    lines.write_text("".join(f"{path}\n" for path in _folder("JPEG", shop, count).iterdir()))
    return _infer(shop, count, "-", stdin=lines)


def _arrays(shop: Workshop, count: int) -> Cost:
    with (arrays := shop.scratch / "arrays").open("wb") as stream:
        for chip in shop.chips(count):
            np.save(stream, chip)
    return _infer(shop, count, "--stdin", "npy", stdin=arrays)


def _caller(name: str, shop: Workshop, count: int) -> Cost:
    of_files = name in ("watch", "predict_files")
    source = _folder("JPEG", shop, count) if of_files else _stack(".npy stack", shop, count)
    words = [sys.executable, "-m", f"{__package__}.callers", name, shop.model(), source]
    return run_whole(words, count)
