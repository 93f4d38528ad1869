import dataclasses
import functools
import importlib.util
import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from sar_runtime.backends import BACKENDS, open_backend
from sar_runtime.backends.nvidia_driver import require_driver
from sar_runtime.chips import ReadOptions, find_files, load_chips
from sar_runtime.errors import BackendError
from sar_runtime.model.file import ModelFile

EXPORTS = {
    "fp16": ("--precision", "fp16"),
    "int8": ("--precision", "int8"),
    "batch4": ("--batch", 4),
}
NOT_HERE = ("no NVIDIA driver", "NO_DEVICE", "is not installed", "finds no", "has no CUDAExec")


@pytest.fixture(scope="session", autouse=True)
def engine_cache(tmp_path_factory):
    """Keep the tests' engines out of the user's cache. .ci/gpu names a folder to share."""
    with pytest.MonkeyPatch.context() as patch:
        chosen = os.environ.get("SAR_EDGE_TEST_CACHE")
        patch.setenv("SAR_EDGE_CACHE", chosen or str(tmp_path_factory.mktemp("engines")))
        yield


@pytest.fixture(scope="session")
def export_path(cli, demo, tmp_path_factory):
    """export_path("fp32" | "fp16" | "int8" | "batch4"), made on first use."""

    @functools.cache
    def path(kind):
        ready = demo / ("model.onnx" if kind == "fp32" else f"{kind}.onnx")
        if ready.exists():
            return ready
        if not importlib.util.find_spec("torch"):
            pytest.skip(f"{ready} is missing, and making it needs PyTorch")
        made = tmp_path_factory.mktemp(kind) / ready.name
        data = demo / "chips/train"
        cli("sar-export", demo / "model.pt", *EXPORTS[kind], "--data", data, "-o", made)
        return made

    return path


@pytest.fixture(scope="session")
def all_exports(demo, export_path, tmp_path_factory):
    """A demo folder with every export, for a test run in another process."""
    folder = tmp_path_factory.mktemp("exports")
    (folder / "chips").symlink_to((demo / "chips").resolve())
    for path in map(export_path, ["fp32", *EXPORTS]):
        (folder / path.name).symlink_to(path.resolve())
    return folder


@pytest.fixture(scope="session")
def export(export_path):
    return functools.cache(lambda kind="fp32": ModelFile.open(export_path(kind)))


@pytest.fixture(scope="session")
def chips(demo, export):
    """70 known and unknown chips, as the graph takes them: more than two of the largest batch."""
    paths = [*find_files(demo / "chips/test"), *find_files(demo / "chips/unknown")]
    chosen = (paths[index] for index in np.linspace(0, len(paths) - 1, 70, dtype=int))
    spec = export().description.chip
    loaded = [chip for path in chosen for _, chip in load_chips(path, spec, ReadOptions())]
    return np.stack(loaded)[:, None]


@pytest.fixture(scope="session")
def start():
    """Open a back end, or skip if this machine lacks it and SAR_EDGE_REQUIRE does not name it."""

    def open_or_skip(model, name, **settings):
        try:
            return open_backend(model, name, **{"threads": 1, **settings})
        except BackendError as error:
            required = os.environ.get("SAR_EDGE_REQUIRE", "").split(",")
            if name not in required and any(words in str(error) for words in NOT_HERE):
                pytest.skip(str(error))
            raise

    return open_or_skip


@pytest.fixture(scope="session", params=[*BACKENDS, "CPUExecutionProvider"])
def name(request):
    return request.param


@pytest.fixture(scope="session")
def no_driver():
    try:
        require_driver()
    except BackendError:
        return
    pytest.skip("this machine has an NVIDIA driver")


@pytest.fixture(scope="session")
def with_wrong_probes():
    """The model, expecting logits 1% larger than its graph gives."""

    def change(model):
        probes = model.description.probes
        logits = tuple(tuple(1.01 * value for value in row) for row in probes.expected["logits"])
        probes = dataclasses.replace(probes, expected={**probes.expected, "logits": logits})
        description = dataclasses.replace(model.description, probes=probes)
        return dataclasses.replace(model, description=description)

    return change


@pytest.fixture(scope="session")
def run_suite(all_exports):
    """Run test files of this folder in another process, and fail if any test is skipped."""

    def run(*arguments, python=sys.executable, **variables):
        done = subprocess.run(
            [python, "-m", "pytest", "-q", "-rs", "-p", "no:cacheprovider", *arguments],
            cwd=Path(__file__).parent,
            env={**os.environ, "SAR_EDGE_DEMO": str(all_exports), **variables},
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, done.stdout + done.stderr
        assert "skipped" not in done.stdout.splitlines()[-1], done.stdout

    return run


@pytest.fixture(scope="session")
def hollow_library():
    """Make a library with the functions that `user` links, each returning CUDA's "no device"."""

    def make(path, user, prefixes, body="return 100;"):
        undefined = subprocess.check_output(["nm", "-Du", user], text=True)
        names = re.findall(rf" U ((?:{prefixes})[A-Z]\w+)\n", undefined)
        names += ["cuDriverGetVersion"] * (path.name == "libcuda.so.1")
        source = "".join(f"int {name}(void) {{ {body} }}\n" for name in set(names))
        command = ["cc", "-shared", "-xc", "-", f"-Wl,-soname,{path.name}", "-o", path]
        subprocess.run(command, input=source, text=True, check=True)

    return make
