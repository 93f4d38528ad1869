"""onnxruntime's TensorRT provider: what is settled before it is asked for a session."""

import os
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from sar_runtime.backends import open_backend, ort, ort_tensorrt
from sar_runtime.errors import BackendError

PROVIDER = Path(ort.onnxruntime.__file__).parent / "capi/libonnxruntime_providers_tensorrt.so"
DLA = {"trt_dla_enable": "True", "trt_fp16_enable": "True"}


@pytest.mark.skipif(not PROVIDER.exists(), reason="needs onnxruntime-gpu")
def test_it_finds_the_libraries_of_pips_tensorrt(no_driver, hollow_library, model, tmp_path):
    pytest.importorskip("nvidia")
    hollow_library(tmp_path / "libcuda.so.1", PROVIDER.with_stem(PROVIDER.stem[:-8] + "cuda"), "cu")

    def check():
        command = [Path(sys.executable).with_name("sar-runtime"), "check", model, "--backend"]
        path = os.pathsep.join([str(tmp_path), os.environ.get("PYTHONPATH", "")])
        variables = os.environ | {"LD_LIBRARY_PATH": str(tmp_path), "PYTHONPATH": path}
        return subprocess.run([*command, ort.TENSORRT], env=variables, capture_output=True)

    assert b"it links TensorRT 10 (libnvinfer.so.10: " in check().stderr
    package = tmp_path / "tensorrt_libs"
    package.mkdir()
    for library in ("nvinfer", "nvonnxparser"):
        hollow_library(
            package / f"lib{library}.so.10", PROVIDER, "create|get", "__builtin__Exit(42);"
        )
    (package / "__init__.py").write_text(
        "import ctypes, glob\nfor path in glob.glob(__path__[0] + '/*.so.*'): ctypes.CDLL(path)"
    )
    assert check().returncode == 42, "the provider loads, and calls into them"


@pytest.mark.parametrize(
    ("cores", "options", "cause"),
    [
        (0, DLA, "TensorRT 10.3.0 finds no DLA"),
        (2, DLA | {"trt_dla_core": 2}, "trt_dla_core is from 0 to 1"),
        (2, {"trt_dla_enable": True}, "also needs trt_fp16_enable"),
        (2, DLA | {"trt_dla_core": 1}, "a session is due"),
        (0, {"trt_dla_enable": False}, "a session is due"),
    ],
)
def test_a_dla_never_becomes_the_gpu(export, monkeypatch, cores, options, cause):
    def open_session(*_):
        raise BackendError("a session is due")

    trt = SimpleNamespace(__version__="10.3.0", Runtime=None)
    monkeypatch.setitem(sys.modules, "tensorrt", trt)
    monkeypatch.setattr(ort_tensorrt, "create", lambda *_: SimpleNamespace(num_DLA_cores=cores))
    monkeypatch.setattr(ort_tensorrt, "_load_libraries", lambda: None)
    monkeypatch.setattr(ort, "require_provider", lambda _: None)
    monkeypatch.setattr(ort, "open_session", open_session)
    monkeypatch.setenv("NVIDIA_TF32_OVERRIDE", "0")
    with pytest.raises(BackendError, match=cause):
        open_backend(export(), ort.TENSORRT, provider_options=options)
