"""tests/deploy/test_boards.py shows the crash itself, under qemu."""

import os
import subprocess
import sys

import pytest

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="reads /sys")
PROGRAM = """if True:
    import os, pathlib, sys
    from sar_runtime import BackendError, Recognizer
    from sar_runtime.backends import offline_cores
    model, backend, machine, folder = sys.argv[1:]
    real = os.uname()
    os.uname = lambda: os.uname_result((*real[:4], machine))
    offline_cores._CORES = pathlib.Path(folder)
    try:
        print(Recognizer(model, backend, 1).backend.name)
    except BackendError as error:
        print("onnxruntime" in sys.modules, error)
"""


@pytest.fixture
def board(model, tmp_path):
    """What a new process says when it opens a back end on a board with cores 0 to 7."""

    def open_there(backend="cpu", machine="aarch64", online="0-3", version="1.23.2"):
        (tmp_path / "present").write_text("0-7\n")
        if online:
            (tmp_path / "online").write_text(f"{online}\n")
        for name in ("onnxruntime", "onnxruntime_gpu"):
            (tmp_path / f"{name}-0.dist-info").mkdir()
            (tmp_path / f"{name}-0.dist-info/METADATA").write_text(f"Version: {version}\n")
        path = os.pathsep.join([str(tmp_path), os.environ.get("PYTHONPATH", "")])
        command = [sys.executable, "-c", PROGRAM, model, backend, machine, tmp_path]
        return subprocess.check_output(command, env=os.environ | {"PYTHONPATH": path}, text=True)

    return open_there


@pytest.mark.parametrize("backend", ["cpu", "CPUExecutionProvider"])
def test_an_old_onnxruntime_is_refused_before_its_import(board, backend):
    said = board(backend)
    assert said.startswith(f"False cannot use {backend}: onnxruntime 1.23.2 crashes on ARM")
    assert "of cores 0-7 only 0-3 are online: choose a power mode" in said


@pytest.mark.parametrize(
    "change", [{"machine": "x86_64"}, {"online": "0-7"}, {"online": None}, {"version": "1.27.0"}]
)
def test_anywhere_else_it_runs(board, change):
    assert board(**change) == "cpu\n"
