"""Run the GPU tests on stand-ins, so that a slip in our Python shows with no GPU."""

import importlib.util
import os
import subprocess
import sys
from pathlib import Path

import pytest

STAND_IN = Path(__file__).with_name("stand_in")
TESTS = ["test_contract.py", "test_finder.py", "test_gpu.py", "stand_in/accounts.py"]
TESTS += ["-k", "tensorrt or cuda or accounts", "-p", "cuda_provider"]


@pytest.fixture
def stand_ins(no_driver, tmp_path):
    pytest.importorskip("cuda.bindings")
    library = ["-Wl,-soname,libcuda.so.1", "-o", tmp_path / "libcuda.so.1"]
    subprocess.run(["cc", "-shared", "-fPIC", STAND_IN / "driver.c", *library], check=True)
    path = os.pathsep.join(filter(None, [str(STAND_IN), os.environ.get("PYTHONPATH")]))
    return {"LD_LIBRARY_PATH": str(tmp_path), "PYTHONPATH": path}


def test_buffers_stream_graphs_and_cache(run_suite, stand_ins):
    run_suite(*TESTS, **stand_ins)


@pytest.mark.full
def test_the_same_on_python_3_10_with_cuda_bindings_12(run_suite, stand_ins, envs):
    run_suite(*TESTS, python=envs / "python-3.10/bin/python", **stand_ins)


def test_the_real_cuda_provider_takes_our_options(no_driver, hollow_library, model, tmp_path):
    onnxruntime = pytest.importorskip("onnxruntime")
    provider = Path(onnxruntime.__file__).parent / "capi/libonnxruntime_providers_cuda.so"
    if not provider.exists() or not importlib.util.find_spec("nvidia"):
        pytest.skip("needs onnxruntime-gpu and CUDA's libraries")
    hollow_library(tmp_path / "libcuda.so.1", provider, "cu")
    code = """if True:
        import sys
        from sar_runtime.backends import ort, ort_cuda, open_backend
        from sar_runtime.model.file import ModelFile
        model = ModelFile.open(sys.argv[1])
        ours = ort_cuda.provider_options(model, stream=1234)
        for options in (ours, ours | {"use_tf33": "0"}):
            try:
                open_backend(model, ort.CUDA, provider_options=options)
            except Exception as error:
                print(error)
    """
    variables = os.environ | {"LD_LIBRARY_PATH": str(tmp_path)}
    report = subprocess.check_output([sys.executable, "-c", code, model], env=variables, text=True)
    ours, misspelt = report.splitlines()
    assert "cudaSetDevice" in ours, "the options are parsed before the device is looked for"
    assert 'Unknown provider option: "use_tf33"' in misspelt
