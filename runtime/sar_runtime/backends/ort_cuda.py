"""onnxruntime's CUDA provider, on our stream and buffers, replaying CUDA graphs."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
import onnxruntime

from sar_runtime.backends import ort
from sar_runtime.backends.base import BackendSettings
from sar_runtime.backends.nvidia import GpuBackend
from sar_runtime.backends.own_thread import OwnThread
from sar_runtime.chips import Floats
from sar_runtime.description import INPUT
from sar_runtime.errors import BackendError
from sar_runtime.model.runnable import Runnable

_NO_GRAPH = -1


def provider_options(model: Runnable, stream: int) -> dict[str, str]:
    return ort.cuda_defaults(model) | {"user_compute_stream": str(stream), "enable_cuda_graph": "1"}


def run_options(graph: int) -> Any:
    options = onnxruntime.RunOptions()
    options.add_run_config_entry("gpu_graph_id", str(graph))
    return options


class Cuda(GpuBackend):
    """onnxruntime captures the graphs again for each calling thread, and never frees them.

    So one thread makes every call.
    """

    def __init__(self, model: Runnable, settings: BackendSettings) -> None:
        self._thread = OwnThread("cuda")
        try:
            self._thread.call(super().__init__, model, settings)
        except BaseException:
            self._thread.stop()
            raise

    def _run(self, chips: Floats, outputs: Sequence[str], compute: bool = True) -> list[Floats]:
        return self._thread.call(super()._run, chips, outputs, compute)

    def _release(self) -> None:
        try:
            self._thread.call(super()._release)
        finally:
            self._thread.stop()

    def _load(self, model: Runnable, settings: BackendSettings) -> None:
        # A scan opens the finder, which captures, while other threads may be running this one.
        self._gpu.ignore_other_captures()
        ort.require_provider(ort.CUDA)
        options = provider_options(model, int(self._gpu.stream)) | dict(settings.provider_options)

        def open_session() -> Any:
            shared = ort.session_options(settings)
            return ort.open_session(model.content, shared, ort.CUDA, {ort.CUDA: options})

        try:
            session = open_session()
        except BackendError:
            raise
        except Exception:
            # A graph with a node that CUDA lacks cannot be captured. Other faults come again.
            options["enable_cuda_graph"] = "0"
            session = open_session()
        self._users.append(session)
        graphs = "CUDA graphs" if options["enable_cuda_graph"] == "1" else "no CUDA graphs"
        self.device = f"{self._gpu.name}, {ort.VERSION}, {graphs}{ort.placement(session)}"

        names = [output.name for output in session.get_outputs()]
        # A larger batch makes Gemm move its buffer of ones, whose address earlier graphs hold.
        for size in reversed(self.sizes):
            chips = np.ones((size, *self._chip_shape), np.float32)
            answers = session.run(names, {INPUT: chips}, run_options(_NO_GRAPH))
            shapes = {name: answer.shape for name, answer in zip(names, answers, strict=True)}
            buffers = self._allocate({INPUT: chips.shape, **shapes})
            binding = session.io_binding()
            for name, (array, _, address) in buffers.items():
                bind = binding.bind_input if name == INPUT else binding.bind_output
                bind(name, "cuda", self._gpu.index, np.float32, array.shape, address)
            launch = functools.partial(session.run_with_iobinding, binding, run_options(size))
            launch()  # onnxruntime captures the graph during the first run with this id.
            self._slots[size] = buffers, launch
