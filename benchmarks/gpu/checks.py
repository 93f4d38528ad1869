"""What must work before anything is timed. Each step raises if it does not."""

import math
import os
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from sar_runtime import BackendError, CheckError, Recognizer, SarError
from sar_runtime.backends.nvidia_driver import require_driver
from sar_runtime.cli.console import say
from sar_runtime.versions import versions

_TESTS = Path(__file__).parents[2] / "tests/runtime/backends"
_EXPORTS: dict[str, dict[str, Any]] = {
    "model": {},
    "fp16": {"precision": "fp16"},
    "int8": {"precision": "int8"},
    "batch4": {"batch": 4},
}
"""By the names that the tests look for."""
_TEST_SECONDS = 300
_WITHOUT = "To try the steps without one: .ci/gpu --backend cpu --device cpu"


def installed_backends() -> list[str]:
    """One that is installed and does not start is a failure, so none is tried here."""
    try:
        require_driver()
    except BackendError as error:
        raise SarError(f"this needs a GPU, and {error}. {_WITHOUT}") from error
    libraries = {"cuda": versions("onnxruntime-gpu"), "tensorrt": find_spec("tensorrt")}
    if not (found := [name for name, library in libraries.items() if library]):
        raise SarError("no GPU back end is installed: add sar-edge's 'cuda' or 'tensorrt' extra")
    return found


def train_on(device: str, folder: Path, epochs: int) -> None:
    from sar_train import simulate, train

    simulate(folder / "chips")
    train(folder / "chips/train", folder / f"{device}.pt", device=device, epochs=epochs)
    (folder / f"{device}.pt").rename(folder / "model.pt")


def export_all(folder: Path) -> None:
    from sar_export import export

    for name, options in _EXPORTS.items():
        export(folder / "model.pt", folder / f"{name}.onnx", **options)


def run_contract(backend: str, folder: Path) -> None:
    """The rest of test_gpu.py builds engine after engine, which takes too long."""
    tests = ["test_contract.py", "test_finder.py"]
    tests += ["test_gpu.py::test_the_default_model_replays_graphs"]
    variables = {
        "SAR_EDGE_DEMO": str(folder),
        "SAR_EDGE_REQUIRE": backend,
        "SAR_EDGE_TEST_CACHE": str(folder / "engines"),
    }
    options = ["-q", "--tb=short", "-p", "no:cacheprovider", "-k", f"[{backend}"]
    done = subprocess.run(
        [sys.executable, "-m", "pytest", *options, *tests],
        cwd=_TESTS,
        env=os.environ | variables,
        stdout=sys.stderr.fileno(),
        timeout=_TEST_SECONDS,
    )
    if done.returncode:
        raise CheckError(f"pytest ended with status {done.returncode}")


def compare_scans(backend: str, folder: Path) -> None:
    """Both scans must find and judge the same, but for one target that may lie on a threshold."""

    def scan(name: str) -> list[tuple[tuple[float, float], str, str | None]]:
        with Recognizer(folder / "model.onnx", name, cache=folder / "engines") as recognizer:
            say(f"{name}: {recognizer.backend.device}")
            targets = recognizer.scan(folder / "chips/scenes", workers=4)
            return [((t.row or 0, t.column or 0), t.decision, t.path) for t in targets]

    expected, got = scan("cpu"), scan(backend)
    same = sum(any(math.dist(a[0], b[0]) < 1 and a[1:] == b[1:] for b in got) for a in expected)
    verdict = f"{backend} finds {len(got)} targets, cpu {len(expected)}, and {same} are the same"
    if not same or max(len(expected), len(got)) - same > 1:
        raise CheckError(verdict)
    say(verdict)


def device_name(device: str) -> str:
    import torch

    if device == "cpu":
        return "the CPU"
    return torch.cuda.get_device_name() if torch.cuda.is_available() else "no GPU that PyTorch sees"
