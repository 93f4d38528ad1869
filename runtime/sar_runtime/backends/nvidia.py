"""An NVIDIA GPU through the CUDA driver: its stream, buffers and graphs, for both back ends."""

import ctypes
import functools
import math
import sys
import time
import traceback
from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from typing import Any, NamedTuple

import numpy as np

from sar_runtime.backends.base import Backend, BackendSettings
from sar_runtime.backends.nvidia_driver import require_driver
from sar_runtime.chips import Floats
from sar_runtime.description import INPUT
from sar_runtime.errors import BackendError
from sar_runtime.model.runnable import Runnable

Launch = Callable[[], object]
"""Puts work on the GPU's stream, and need not wait for it."""


def batch_sizes(model: Runnable) -> tuple[int, ...]:
    """A CUDA graph replays fixed shapes, so there is one for each of these sizes."""
    return (model.batch,) if model.batch else (1, 8, 32)


class Buffer(NamedTuple):
    """One tensor, in pinned host memory and on the device."""

    array: Floats
    host: int
    device: int


class Gpu:
    """One device with one stream. `close` frees all that was made through it."""

    def __init__(self, settings: BackendSettings) -> None:
        require_driver()
        from cuda.bindings import driver

        self._cu: Any = driver
        self._held = ExitStack()
        index = settings.provider_options.get("device_id", "0")
        if not index.isdecimal():
            raise BackendError(f"device_id is a number from 0, not {index!r}")
        self.index = int(index)
        _call(driver.cuInit, 0)
        device = _call(driver.cuDeviceGet, self.index)
        self.name: str = _call(driver.cuDeviceGetName, 256, device).partition(b"\0")[0].decode()
        self._context = _call(driver.cuDevicePrimaryCtxRetain, device)
        self._held.callback(driver.cuDevicePrimaryCtxRelease, device)
        self.activate()
        flags = driver.CUstream_flags.CU_STREAM_NON_BLOCKING
        self.stream = self._own(driver.cuStreamDestroy, driver.cuStreamCreate, flags)

    def activate(self) -> None:
        """Make this the calling thread's device."""
        _call(self._cu.cuCtxSetCurrent, self._context)

    def ignore_other_captures(self) -> None:
        """Let the calling thread work on while another captures a graph in CUDA's global mode."""
        mode = self._cu.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_THREAD_LOCAL
        _call(self._cu.cuThreadExchangeStreamCaptureMode, mode)

    def allocate(self, shape: Sequence[int]) -> Buffer:
        count = math.prod(shape)
        host = int(self._own(self._cu.cuMemFreeHost, self._cu.cuMemAllocHost, 4 * count))
        device = int(self._own(self._cu.cuMemFree, self._cu.cuMemAlloc, 4 * count))
        array = np.ctypeslib.as_array((ctypes.c_float * count).from_address(host))
        array.fill(1)
        return Buffer(array.reshape(shape), host, device)

    def upload(self, buffer: Buffer) -> None:
        size = buffer.array.nbytes
        _call(self._cu.cuMemcpyHtoDAsync, buffer.device, buffer.host, size, self.stream)

    def download(self, buffer: Buffer) -> None:
        size = buffer.array.nbytes
        _call(self._cu.cuMemcpyDtoHAsync, buffer.host, buffer.device, size, self.stream)

    def wait(self) -> None:
        _call(self._cu.cuStreamSynchronize, self.stream)

    def capture(self, launch: Launch) -> Launch | None:
        """`launch` as one CUDA graph, or None if its work cannot be captured."""
        cu = self._cu
        launch()  # A first launch allocates, which a capture does not allow.
        self.wait()
        mode = cu.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_THREAD_LOCAL
        _call(cu.cuStreamBeginCapture, self.stream, mode)
        try:
            try:
                launch()
            finally:
                graph = self._own(cu.cuGraphDestroy, cu.cuStreamEndCapture, self.stream)
            replay = self._own(cu.cuGraphExecDestroy, cu.cuGraphInstantiate, graph, 0)
        except BackendError:
            return None
        return functools.partial(_call, cu.cuGraphLaunch, replay, self.stream)

    def close(self) -> None:
        self._cu.cuCtxSetCurrent(self._context)
        self._held.close()

    def _own(self, destroy: Any, create: Any, *arguments: Any) -> Any:
        handle = _call(create, *arguments)
        self._held.callback(destroy, handle)
        return handle


def _call(function: Any, *arguments: Any) -> Any:
    """The value of a driver function, which returns (status, value) or (status,)."""
    result = function(*arguments)
    if result[0]:
        raise BackendError(f"{function.__name__} gave {result[0].name}")
    return result[-1]


class GpuBackend(Backend):
    """Runs through buffers that are allocated once for each batch size."""

    def __init__(self, model: Runnable, settings: BackendSettings) -> None:
        super().__init__(model, batch_sizes(model))
        self._gpu = Gpu(settings)
        # What a subclass holds on the device, which must go before the stream and the buffers.
        self._users: list[Any] = []
        self._slots: dict[int, tuple[Mapping[str, Buffer], Launch]] = {}
        try:
            self._load(model, settings)
        except BaseException as error:
            traceback.clear_frames(error.__traceback__)  # Their locals use the stream too.
            self.close()
            raise

    def __del__(self) -> None:
        # Device memory is not Python's to collect.
        if hasattr(self, "_slots") and not sys.is_finalizing():
            self.close()

    @abstractmethod
    def _load(self, model: Runnable, settings: BackendSettings) -> None:
        """Set `device`, and fill `_slots` with buffers and a launch for each of `sizes`."""

    def _allocate(self, shapes: Mapping[str, Sequence[int]]) -> dict[str, Buffer]:
        buffers = {name: self._gpu.allocate(shape) for name, shape in shapes.items()}
        self._gpu.upload(buffers[INPUT])
        self._gpu.wait()
        return buffers

    def _run(self, chips: Floats, outputs: Sequence[str], compute: bool = True) -> list[Floats]:
        gpu = self._gpu
        buffers, launch = self._slots[len(chips)]
        wanted = [buffers[name] for name in outputs]
        gpu.activate()
        buffers[INPUT].array[:] = chips
        gpu.upload(buffers[INPUT])
        if compute:
            launch()
        for buffer in wanted:
            gpu.download(buffer)
        gpu.wait()
        return [buffer.array.copy() for buffer in wanted]

    def transfer_seconds(self, chips: Floats, outputs: Sequence[str]) -> float:
        pieces = self._pieces(chips)
        with self._lock:
            self._require_open()
            start = time.perf_counter()
            for piece in pieces:
                self._run(piece, outputs, compute=False)
            return time.perf_counter() - start

    def _release(self) -> None:
        self._slots.clear()
        while self._users:
            self._users.pop()
        self._gpu.close()
