"""onnxruntime's CUDA provider, on our stream and buffers, replaying CUDA graphs."""

import functools
from typing import Any

import numpy as np
import onnxruntime

from sar_runtime.backends import ort
from sar_runtime.backends.base import BackendSettings
from sar_runtime.backends.nvidia import GpuBackend
from sar_runtime.description import INPUT
from sar_runtime.errors import BackendError
from sar_runtime.model.runnable import Runnable

_NO_GRAPH = -1


def provider_options(stream: int) -> dict[str, str]:
    return ort.CUDA_DEFAULTS | {"user_compute_stream": str(stream), "enable_cuda_graph": "1"}


def run_options(graph: int) -> Any:
    options = onnxruntime.RunOptions()
    options.add_run_config_entry("gpu_graph_id", str(graph))
    return options


class Cuda(GpuBackend):
    def _load(self, model: Runnable, settings: BackendSettings) -> None:
        ort.require_provider(ort.CUDA)
        options = provider_options(int(self._gpu.stream)) | dict(settings.provider_options)

        def open_session() -> Any:
            shared = ort.session_options(settings)
            return ort.open_session(model, shared, ort.CUDA, {ort.CUDA: options})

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
        for size in self._sizes:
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
