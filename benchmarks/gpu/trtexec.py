"""NVIDIA's own timing of the graph with its copies: a floor, with no Python and no decision."""

import json
import shutil
import subprocess
from pathlib import Path

from sar_runtime.description import INPUT
from sar_runtime.errors import CheckError
from sar_runtime.model.file import ModelFile

from ..speed.contestants import BATCH
from ..speed.turns import Record

_JETPACK = "/usr/src/tensorrt/bin/trtexec"
_WHERE_KNOWN = ("--stronglyTyped", "--noTF32", "--useCudaGraph", "--includeDataTransfers")
"""What is an option in one version is the default in another."""
_SECONDS = 120


def find() -> str | None:
    return shutil.which("trtexec") or shutil.which(_JETPACK)


def time_it(program: str, model: Path, scratch: Path) -> Record:
    known = subprocess.run([program, "--help"], capture_output=True, text=True).stdout
    command = [program, f"--onnx={model}", *(flag for flag in _WHERE_KNOWN if flag in known)]
    command += ["--duration=1", f"--exportTimes={scratch / 'times.json'}"]
    record, chip = Record(()), ModelFile.open(model).shape
    for job, size in (("one", 1), ("batch", BATCH)):
        shape = f"--shapes={INPUT}:{'x'.join(map(str, (size, *chip)))}"
        done = subprocess.run([*command, shape], capture_output=True, text=True, timeout=_SECONDS)
        if done.returncode:
            raise CheckError((done.stderr or done.stdout)[-400:].strip())
        runs = json.loads((scratch / "times.json").read_text())
        record.seconds[job] = [run["latencyMs"] / 1e3 for run in runs]
    return record
