"""A tiny hand-built model whose answers can be worked out by eye.

Its score is a chip's mean grey level, and its class is the brighter half. The calibration scores
are 1 to 199, so at keep=0.95 the threshold is 10.
"""

import dataclasses
import json
import queue
import subprocess
import sys
import threading
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image

from sar_runtime.cli import main
from sar_runtime.description import ChipSpec, Description
from sar_runtime.model.threshold import Threshold

GRAPH = """
<ir_version: 10, opset_import: ["": 17]>
tiny (float[N, 1, 16, 16] chip) => (float[N, {columns}] summary, float[N, 2] logits, float[N] score)
<int64[3] halves = {{-1, 2, 128}}, int64[1] flat = {{-1}}, float one = {{1}}>
{{
    split = Reshape(chip, halves)
    logits = ReduceMean <axes = [2], keepdims = 0> (split)
    index = ArgMax <axis = 1> (logits)
    best = Cast <to = 1> (index)
    top = ReduceMax <axes = [1]> (logits)
    total = ReduceL1 <axes = [1]> (logits)
    mean = ReduceMean <axes = [1]> (logits)
    confidence = Div(top, total)
    uncertainty = Div(one, total)
    score = Reshape(mean, flat)
    summary = Concat <axis = 1> (best, confidence, top, mean{uncertainty})
}}
"""


@pytest.fixture(scope="session")
def description():
    return Description(
        classes=("upper", "lower"),
        chip=ChipSpec(16),
        recipe="default",
        arch="tiny",
        loss="umse",
        evidential=True,
        block="b2",
        norm_ratios={"b1": 1.0, "b2": 1.5},
        score="mean",
        threshold=Threshold.calibrate(range(1, 200)),
        scores={"mean": "score"},
        outputs=("summary", "logits", "score"),
        derived=("nothing but the threshold",),
        versions={"sar-edge": "0"},
    )


@pytest.fixture(scope="session")
def make_model(description, tmp_path_factory):
    """Write the tiny model, with changes to its description, and return its path."""
    parser = pytest.importorskip("onnx.parser")
    from sar_calib.stamp import stamp

    def make(**changes):
        changed = dataclasses.replace(description, **changes)
        evidential = changed.evidential
        text = GRAPH.format(columns=4 + evidential, uncertainty=", uncertainty" * evidential)
        graph = parser.parse_model(text.replace("[N", f"[{changed.batch or 'N'}"))
        path = tmp_path_factory.mktemp("model") / "tiny.onnx"
        path.write_bytes(stamp(graph.SerializeToString(), changed).content)
        return path

    return make


@pytest.fixture(scope="session")
def tiny(make_model):
    return make_model()


@pytest.fixture(scope="session")
def chip():
    """A chip with this score, of class `upper` unless `lower`."""

    def make(score, lower=False, side=16):
        pixels = np.full((side, side), score - 1, np.uint8)
        pixels[: side // 2] += 2
        return pixels[::-1] if lower else pixels

    return make


@pytest.fixture(scope="session")
def png(chip):
    """Write a chip with this score as a PNG, whatever the name, and return the path."""

    def write(path, score=50):
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(chip(score)).save(path, "PNG")
        return path

    return write


@pytest.fixture
def run(monkeypatch):
    """Run sar-runtime in this process. `rows` parses its output as strict JSON lines."""
    from click.testing import CliRunner

    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "1")

    def invoke(*arguments, code=0, stdin=None):
        done = CliRunner().invoke(main, list(map(str, arguments)), stdin, catch_exceptions=False)
        assert done.exit_code == code, done.stderr
        return SimpleNamespace(
            out=done.stdout,
            err=done.stderr,
            rows=lambda: [
                json.loads(line, parse_constant=pytest.fail) for line in done.stdout.splitlines()
            ],
        )

    return invoke


@pytest.fixture
def start(tiny):
    """Start `sar-runtime infer` on pipes. `answer()` waits for its next line of output."""
    started = []

    def launch(*arguments, read=True, model=tiny, **streams):
        command = [Path(sys.executable).with_name("sar-runtime"), "infer", model, *arguments]
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE) | streams
        process = subprocess.Popen(list(map(str, command)), bufsize=0, **pipes)
        started.append(process)
        lines = queue.Queue()
        if read:
            threading.Thread(target=lambda: [*map(lines.put, process.stdout)], daemon=True).start()
        process.answer = lambda: lines.get(timeout=60).decode()
        return process

    yield launch
    for process in started:
        process.kill()
        process.wait()


@pytest.fixture(scope="session")
def open_geotiff():
    """Open a TIFF of any size through GDAL, as a scan does."""
    pytest.importorskip("rasterio")
    from sar_runtime.chips.readers.gdal import open_image

    @contextmanager
    def opened(path, options):
        with path.open("rb") as file, open_image(file, "GTiff", options) as image:
            yield image

    return opened
