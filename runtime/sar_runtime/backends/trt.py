"""TensorRT, without onnxruntime."""

import functools
import logging
from typing import Any

import tensorrt as trt

from sar_runtime.backends.base import BackendSettings
from sar_runtime.backends.nvidia import GpuBackend
from sar_runtime.backends.nvidia_driver import require_cuda
from sar_runtime.backends.trt_build import build_engine, engine_entry
from sar_runtime.backends.trt_log import create, failure
from sar_runtime.description import INPUT
from sar_runtime.errors import BackendError
from sar_runtime.model.runnable import Runnable
from sar_runtime.versions import versions

_log = logging.getLogger(__name__)
OLDEST = (10, 3)


class TensorRt(GpuBackend):
    def _load(self, model: Runnable, settings: BackendSettings) -> None:
        settings.only_options("device_id")
        if tuple(map(int, trt.__version__.split(".")[:2])) < OLDEST:
            raise BackendError(f"it needs TensorRT 10.3 or later, and this is {trt.__version__}")
        # pip takes the build for CUDA 13 whatever the driver is.
        if versions("tensorrt-cu13-libs") and not versions("tensorrt-cu12-libs"):
            require_cuda(13, f"TensorRT {trt.__version__}")
        engine = self._engine(model, settings)
        stream = int(self._gpu.stream)
        names = [engine.get_tensor_name(index) for index in range(engine.num_io_tensors)]
        graphs = "CUDA graphs"
        for index, size in enumerate(self.sizes):
            # A graph holds its context's shapes and memory, so each size has its own context.
            context = _require(engine.create_execution_context(), "create a context")
            self._users.append(context)
            _require(context.set_optimization_profile_async(index, stream), "select a profile")
            _require(context.set_input_shape(INPUT, (size, *self._chip_shape)), "set the shape")
            shapes = {name: tuple(context.get_tensor_shape(name)) for name in names}
            buffers = self._allocate(shapes)
            for name, buffer in buffers.items():
                _require(context.set_tensor_address(name, buffer.device), f"bind {name}")
            launch = functools.partial(_enqueue, context, stream)
            replay = self._gpu.capture(launch)
            graphs = graphs if replay else "no CUDA graphs"
            self._slots[size] = buffers, replay or launch
        self.device = f"{self._gpu.name}, TensorRT {trt.__version__}, {graphs}"

    def _engine(self, model: Runnable, settings: BackendSettings) -> Any:
        runtime = create(trt, trt.Runtime)
        self._users.append(runtime)
        gpu = self._gpu.name
        entry = engine_entry(trt, model, gpu, settings.cache)
        self.engine_path = entry.path
        plan = None if settings.build == "always" else entry.read()
        engine = runtime.deserialize_cuda_engine(plan) if plan else None
        if engine is None:
            if settings.build == "never":
                raise BackendError("no sound engine is cached for it: run sar-runtime build")
            _log.info(f"building a TensorRT engine for {gpu}, which can take minutes")
            plan = build_engine(trt, model, gpu, settings.cache, settings.workspace_mib)
            engine = _require(runtime.deserialize_cuda_engine(plan), "load its engine")
        self._users.append(engine)
        return engine


def _enqueue(context: Any, stream: int) -> None:
    _require(context.execute_async_v3(stream), "run the engine")


def _require(result: Any, action: str) -> Any:
    if result is None or result is False:
        raise failure(action)
    return result
