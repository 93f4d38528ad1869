"""An INT8 file answers on x86 without VNNI as it does here."""

import os
import platform
import subprocess
import sys

import numpy as np
import pytest

from sar_runtime.backends import open_backend

pytestmark = pytest.mark.skipif(platform.machine() != "x86_64", reason="needs x86-64")
SCORE = 3
ANSWER = """
import sys, numpy
from sar_runtime.backends import open_backend
from sar_runtime.model.file import ModelFile
model, name, path = sys.argv[1:]
with open_backend(ModelFile.open(model), name, 1) as backend:
    numpy.save(path, backend.run(numpy.load(path), ["summary"])[0])
"""


@pytest.mark.parametrize(
    ("backend", "emulator"),
    [
        ("openvino", []),
        # No variable holds onnxruntime to AVX2.
        pytest.param("cpu", ["qemu-x86_64", "-cpu", "Haswell"], marks=pytest.mark.full),
    ],
)
def test_int8_agrees_as_avx2(start, export, export_path, chips, backend, emulator, tmp_path):
    model, path = export("int8"), tmp_path / "exchange.npy"
    start(model, backend).close()
    assert not model.description.saturates, "it would be given exact kernels"
    np.save(path, chips)
    command = [*emulator, sys.executable, "-c", ANSWER, export_path("int8"), backend, path]
    subprocess.run(command, env=os.environ | {"ONEDNN_MAX_CPU_ISA": "AVX2"}, check=True)
    with open_backend(model, "cpu", 1) as here:
        got, expected = np.load(path)[:, SCORE], here.run(chips, ["summary"])[0][:, SCORE]
    # Integers add up exactly. A few chips round another way after the FP32 first convolution.
    assert np.isclose(got, expected, rtol=1e-3).mean() > 0.75
    threshold = model.description.threshold.value
    assert ((got >= threshold) != (expected >= threshold)).sum() <= 1
