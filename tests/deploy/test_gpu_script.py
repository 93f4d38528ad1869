""".ci/gpu, as far as it goes without a GPU."""

import ctypes.util
import os
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
TRTEXEC = """#!/bin/sh
[ "$1" = --help ] && echo "--noTF32 --includeDataTransfers" && exit
echo "$@" >> "$0.calls"
for word; do case $word in --exportTimes=*) echo '[{"latencyMs": 0.25}]' > "${word#*=}";; esac; done
"""


def run(*arguments):
    variables = os.environ | {"PYTHON": sys.executable}
    command = [ROOT / ".ci/gpu", *arguments]
    return subprocess.run(command, env=variables, capture_output=True, text=True)


@pytest.mark.skipif(bool(ctypes.util.find_library("cuda")), reason="there is an NVIDIA driver")
def test_without_a_gpu_it_fails_at_once():
    done = run()
    assert (done.returncode, done.stdout) == (2, "")
    assert "this needs a GPU, and there is no NVIDIA driver" in done.stderr


def test_trtexec_gets_only_the_options_that_it_knows(model, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(ROOT)
    from benchmarks.gpu.trtexec import time_it

    program = tmp_path / "trtexec"
    program.write_text(TRTEXEC)
    program.chmod(0o755)
    assert time_it(str(program), model, tmp_path).seconds == {"one": [25e-5], "batch": [25e-5]}
    one, batch = map(str.split, (tmp_path / "trtexec.calls").read_text().splitlines())
    assert one[1:4] == ["--noTF32", "--includeDataTransfers", "--duration=1"]
    assert (one[-1], batch[-1]) == ("--shapes=chip:1x1x64x64", "--shapes=chip:64x1x64x64")


@pytest.mark.full
def test_every_step_on_the_cpu_and_a_back_end_that_fails():
    done = run("--backend=cpu", "--backend=nonesuch", "--device=cpu", "--quick")
    rows = {line.split("  ")[0]: line.split() for line in done.stdout.splitlines()}
    for step in ("train on cpu", "export", "test cpu", "scan on cpu"):
        assert rows[step][-1] == "ok", done.stderr
    for peer in ("PyTorch", "plain onnxruntime session"):
        assert rows[peer][-1] == "100%"
    assert (done.returncode, rows["test nonesuch"][-1]) == (1, "FAILED")
