"""A CPU session where the CUDA provider's would be, with two of that provider's habits.

It captures a graph for each thread that runs it. And a batch larger than any before moves a buffer,
which spoils the graphs that are captured already. As a pytest plugin, it serves every test.
"""

import ctypes
import os
import threading

import onnxruntime
import pytest

from sar_runtime.backends import ort

real_open, real_require = ort.open_session, ort.require_provider
opened = []
"""For each session: its provider options, and the (thread, graph id) of each capture."""


class Session:
    def __init__(self, content, options, chosen):
        if chosen["enable_cuda_graph"] == "1" and "STAND_IN_NO_CAPTURE" in os.environ:
            raise RuntimeError("This session cannot use the graph capture feature")
        self.real = real_open(content, options, ort.CPU, {ort.CPU: {}})
        self.stream = ctypes.c_void_p(int(chosen["user_compute_stream"]))
        self.get_outputs, self.io_binding = self.real.get_outputs, self.real.io_binding
        self.largest, self.captures = 0, {}
        opened.append((chosen, self.captures))

    def run(self, names, inputs, _):
        if failure := os.environ.get("STAND_IN_FAILURE"):
            raise RuntimeError(failure)
        self.largest = max(self.largest, len(inputs["chip"]))
        return self.real.run(names, inputs)

    def run_with_iobinding(self, binding, options):
        graph = threading.current_thread(), options.get_run_config_entry("gpu_graph_id")
        if self.captures.setdefault(graph, self.largest) != self.largest:
            raise RuntimeError("the graph reads a buffer that has been freed")
        assert not ctypes.CDLL("libcuda.so.1").cuStreamSynchronize(self.stream)
        self.real.run_with_iobinding(binding)


def install():
    def open_session(content, options, provider, chain):
        if provider == ort.CUDA:
            return Session(content, options, chain[provider])
        return real_open(content, options, provider, chain)

    def on_host(bind):
        return lambda binding, name, device, *rest: bind(binding, name, "cpu", *rest)

    patch = pytest.MonkeyPatch()
    patch.setattr(ort, "open_session", open_session)
    patch.setattr(ort, "require_provider", lambda _: None)
    for method in ("bind_input", "bind_output"):
        binding = onnxruntime.IOBinding
        patch.setattr(binding, method, on_host(getattr(binding, method)))


def pytest_configure():
    install()
