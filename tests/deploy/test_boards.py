"""The offline install of docs/deploy.md, and a first result, on aarch64 under qemu-user."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.full
WHEELHOUSE = Path(__file__).parents[2] / "examples/wheelhouse.py"
# Kernel release, a CPU with the board's instruction set and its part number, and what to install.
BOARDS = {
    "pi-bookworm": ("6.12.25+rpt-rpi-v8", "cortex-a72", "0xd08", ["sar-edge"]),
    "jetpack6": (
        "5.15.148-tegra",
        "cortex-a76",
        "0xd0b",
        ["sar-edge[tensorrt]", "numpy<2", "onnxruntime"],
    ),
}


def describe_cores(root, part, present, online):
    """onnxruntime crashes on the host's x86 /proc/cpuinfo, and qemu looks below `root` first."""
    core = f"CPU implementer : 0x41\nCPU architecture: 8\nCPU part : {part}\n\n"
    files = {"proc/cpuinfo": "".join(f"processor : {index}\n{core}" for index in range(online))}
    for name, count in (("possible", present), ("present", present), ("online", online)):
        files[f"sys/devices/system/cpu/{name}"] = f"0-{count - 1}\n"
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)


@pytest.mark.parametrize("board", BOARDS)
def test_from_wheels_to_a_result(board, envs, model, chip_files, assert_same_as_here, tmp_path):
    release, cpu, part, wanted = BOARDS[board]
    wheels, programs = tmp_path / "wheels", tmp_path / "venv/bin"

    root = envs / board / "aarch64-conda-linux-gnu/sysroot"
    describe_cores(root, part, os.cpu_count(), os.cpu_count())

    def on_board(*arguments, python=programs / "python"):
        qemu = ["qemu-aarch64", "-L", root, "-r", release, "-cpu", cpu]
        qemu += ["-E", f"LD_LIBRARY_PATH={envs / board / 'lib'}"]
        variables = {"PATH": os.environ["PATH"], "PIP_CONFIG_FILE": os.devnull}
        return subprocess.check_output([*qemu, python, *arguments], env=variables, text=True)

    subprocess.run([sys.executable, WHEELHOUSE, board, wheels], check=True)
    on_board("-m", "venv", "--without-pip", programs.parent, python=envs / board / "bin/python")
    pip = next(wheels.glob("pip-*.whl")) / "pip"
    on_board(pip, "install", "--no-index", "--find-links", wheels, "--no-compile", *wanted)

    report = json.loads(on_board(programs / "sar-runtime", "check", model, "--json"))
    assert report["backends"][0]["status"] == "ok"
    assert "onnxruntime-gpu" not in report["versions"]
    assert ("cuda-bindings" in report["versions"]) == (board == "jetpack6")

    paths = chip_files[::20]
    lines = on_board(programs / "sar-runtime", "infer", model, *paths, "--format=jsonl")
    results = map(json.loads, lines.splitlines())
    assert_same_as_here(paths, [(r["decision"], r["best_class"], r["score"]) for r in results])

    describe_cores(root, part, present=8, online=4)  # as in a Jetson's low power modes
    if board == "pi-bookworm":
        on_board(programs / "sar-runtime", "check", model)
        return
    with pytest.raises(subprocess.CalledProcessError, match="SIGABRT"):
        on_board("-c", "import sar_runtime, onnxruntime")
    with pytest.raises(subprocess.CalledProcessError, match="status 1") as refused:
        on_board(programs / "sar-runtime", "check", model)
    assert "only 0-3 are online" in refused.value.output
