"""Tests that read the stand-in driver's counters. test_stand_in.py runs them."""

import ctypes
import gc
import subprocess
import sys
import threading

import cuda_provider
import onnxruntime
import pytest

from sar_runtime import Recognizer
from sar_runtime.backends import open_backend, ort
from sar_runtime.errors import BackendError


def counter(name):
    return ctypes.c_long.in_dll(ctypes.CDLL("libcuda.so.1"), name).value


def test_a_tensorrt_call_replays_one_graph_and_allocates_nothing(export, chips):
    with open_backend(export(), "tensorrt") as backend:
        allocations, replays = counter("allocations"), counter("replays")
        for count in (1, 5, 32):
            backend.run(chips[:count], ["summary", "feature_map"])
        backend.transfer_seconds(chips, ["summary"])
        assert (counter("allocations"), counter("replays")) == (allocations, replays + 3)


def test_tensorrt_frees_all_when_closed_dropped_or_refused(export, with_wrong_probes):
    before = counter("live")
    with open_backend(export(), "tensorrt"):
        assert counter("live") > before
    open_backend(export(), "tensorrt")
    gc.collect()
    with pytest.raises(BackendError, match="probes"):
        open_backend(with_wrong_probes(export()), "tensorrt")
    with pytest.raises(BackendError, match="no option fast"):
        open_backend(export(), "tensorrt", provider_options={"fast": "1"})
    assert counter("live") == before


def test_tensorrt_runs_without_graphs_if_capture_fails(export, monkeypatch):
    monkeypatch.setenv("STAND_IN_NO_CAPTURE", "1")
    replays = counter("replays")
    with open_backend(export(), "tensorrt") as backend:
        assert "no CUDA graphs" in backend.device
        assert backend.probe_error is not None
    assert counter("replays") == replays


def test_tensorrt_older_than_supported_is_refused(export, monkeypatch):
    monkeypatch.setattr("tensorrt.__version__", "8.6.2")
    with pytest.raises(BackendError, match=r"10\.3 or later, and this is 8\.6\.2"):
        open_backend(export(), "tensorrt")


@pytest.mark.parametrize("size", [1, 8, 32])
def test_a_fault_in_any_prepared_size_is_found(export, monkeypatch, size):
    monkeypatch.setenv("STAND_IN_WRONG_SIZE", str(size))
    with pytest.raises(BackendError, match="probes"):
        open_backend(export(), "tensorrt")


@pytest.mark.parametrize(
    ("gpu", "failure"),
    [
        ("cuda", "CUDA error 209:no kernel image is available for execution on the device"),
        ("tensorrt", "Target GPU SM 72 is not supported by this TensorRT release."),
    ],
)
def test_a_gpu_without_code_is_named(export, monkeypatch, tmp_path, gpu, failure):
    monkeypatch.setenv("STAND_IN_FAILURE", failure)
    with pytest.raises(BackendError, match=rf"no code for Stand-in GPU \(SM 72\).*{failure}"):
        open_backend(export(), gpu, cache=tmp_path)


def test_a_driver_too_old_for_tensorrt_is_named(export, monkeypatch, tmp_path):
    (tmp_path / "tensorrt_cu13_libs-11.dist-info").mkdir()
    (tmp_path / "tensorrt_cu13_libs-11.dist-info/METADATA").write_text("Version: 11\n")
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(BackendError, match=r"built on CUDA 13, .* supports only 12\.6: update"):
        open_backend(export(), "tensorrt")


def test_a_driver_too_old_for_onnxruntime_is_named(monkeypatch):
    monkeypatch.setattr(onnxruntime, "cuda_version", "13.0", raising=False)
    monkeypatch.setattr(onnxruntime, "get_available_providers", lambda: [ort.CUDA])
    with pytest.raises(BackendError, match=r"built on CUDA 13, .* supports only 12\.6: update"):
        cuda_provider.real_require(ort.CUDA)


def test_cuda_runs_without_graphs_if_a_node_prevents_them(export, monkeypatch):
    monkeypatch.setenv("STAND_IN_NO_CAPTURE", "1")
    with open_backend(export(), "cuda", 1) as backend:
        assert "no CUDA graphs" in backend.device


def test_cuda_captures_each_graph_once_whoever_calls(model, demo):
    with Recognizer(model, "cuda", 1) as recognizer:
        for _ in range(2):
            assert len(list(recognizer.predict_files(demo / "chips/unknown"))) > 32
        assert list(recognizer.scan(next(demo.glob("chips/scenes/*.png")), workers=3))
    classifier, finder = ([size for _, size in each] for _, each in cuda_provider.opened[-2:])
    assert (classifier, finder) == (["32", "8", "1"], ["1"])


def test_cuda_turns_tf32_off_for_fp32_alone(export):
    for graph in (export(), export("fp16"), export("fp16").finder()):
        open_backend(graph, "cuda", 1).close()
    assert [chosen.get("use_tf32") for chosen, _ in cuda_provider.opened[-3:]] == ["0", None, "0"]


def test_cuda_leaves_no_thread_when_closed_dropped_or_refused(export, with_wrong_probes):
    before = counter("live"), threading.active_count()
    open_backend(export(), "cuda", 1).close()
    open_backend(export(), "cuda", 1)
    gc.collect()
    with pytest.raises(BackendError, match="probes"):
        open_backend(with_wrong_probes(export()), "cuda", 1)
    with pytest.raises(BackendError, match="INVALID_DEVICE"):
        open_backend(export(), "cuda", 1, provider_options={"device_id": "1"})
    assert (counter("live"), threading.active_count()) == before


def test_cuda_through_a_pickle_a_fork_and_the_programs_end(model):
    code = """if True:
        import atexit, os, pickle, sys, numpy, cuda_provider
        from sar_runtime import BackendError, Recognizer
        cuda_provider.install()
        one = Recognizer(sys.argv[1], "cuda", 1)
        chip = numpy.random.default_rng(0).random((64, 64))
        print(pickle.loads(pickle.dumps(one)).predict(chip) == one.predict(chip), flush=True)
        if not os.fork():
            try:
                one.predict(chip)
            except BackendError as error:
                one.close()
                sys.exit(print("spawn" in str(error)))
        print(os.wait()[1] == 0)
        atexit.register(lambda: print(one.predict(chip).decision != "invalid"))
        class Last:
            def __del__(self, close=one.close):
                close()
        last = Last()
    """
    said = subprocess.check_output([sys.executable, "-c", code, model], text=True, timeout=120)
    assert said.split() == ["True"] * 4
