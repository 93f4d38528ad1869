"""Tests that read the stand-in driver's counters. test_stand_in.py runs them."""

import ctypes
import gc

import numpy as np
import onnxruntime
import pytest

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


@pytest.mark.parametrize("capturable", [True, False])
def test_binding_the_buffers_to_a_session(export, chips, monkeypatch, capturable):
    """The `cuda` back end, with a CPU session where the CUDA provider's would be."""
    real_open, graph_ids = ort.open_session, []

    def open_session(model, options, provider, chain):
        chosen = chain[provider]
        if chosen["enable_cuda_graph"] == "1" and not capturable:
            raise RuntimeError("This session cannot use the graph capture feature")
        session = real_open(model, options, ort.CPU, {ort.CPU: {}})
        run = session.run_with_iobinding

        def run_on_stream(binding, run_options):
            graph_ids.append(run_options.get_run_config_entry("gpu_graph_id"))
            stream = ctypes.c_void_p(int(chosen["user_compute_stream"]))
            ctypes.CDLL("libcuda.so.1").cuStreamSynchronize(stream)
            run(binding)

        session.run_with_iobinding = run_on_stream
        return session

    def on_host(bind):
        return lambda binding, name, device, *rest: bind(binding, name, "cpu", *rest)

    with open_backend(export(), "cpu", 1) as backend:
        (expected,) = backend.run(chips[:35], ["logits"])
    monkeypatch.setattr(ort, "open_session", open_session)
    monkeypatch.setattr(ort, "require_provider", lambda _: None)
    monkeypatch.setattr(ort, "placement", lambda _: "")
    for method in ("bind_input", "bind_output"):
        binding = onnxruntime.IOBinding
        monkeypatch.setattr(binding, method, on_host(getattr(binding, method)))

    with open_backend(export(), "cuda", 1) as backend:
        assert ("no CUDA graphs" not in backend.device) == capturable
        np.testing.assert_allclose(backend.run(chips[:35], ["logits"])[0], expected, atol=1e-3)
    assert graph_ids[-2:] == ["32", "8"]
