"""onnxruntime sessions: on the CPU, on WebGPU, and on any provider by name."""

import contextlib
import functools
import io
from collections.abc import Mapping, Sequence
from typing import Any

import onnxruntime

from sar_runtime.backends.base import Backend, BackendSettings
from sar_runtime.backends.nvidia_driver import require_cuda, require_driver
from sar_runtime.backends.saturation import saturates_here
from sar_runtime.chips import Floats
from sar_runtime.description import INPUT
from sar_runtime.errors import BackendError
from sar_runtime.model.pruning import pruned
from sar_runtime.model.runnable import Runnable

CPU, CUDA, TENSORRT = "CPUExecutionProvider", "CUDAExecutionProvider", "TensorrtExecutionProvider"
VERSION = f"onnxruntime {onnxruntime.__version__}"
_FATAL = 4
_PRUNED = 3
"""The most graphs that `cpu` prunes beside the usual one. Further outputs come from the whole."""


def cuda_defaults(model: Runnable) -> dict[str, str]:
    """Without TF32 the provider's convolutions use no tensor cores at all, not even for FP16."""
    return {"use_tf32": "0"} if model.precision == "fp32" else {}


def session_options(settings: BackendSettings, exact: bool = False) -> Any:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = settings.threads
    # Within a run the threads always spin: waking them for each node costs more than they save.
    options.add_session_config_entry("session.force_spinning_stop", str(int(not settings.spin)))
    options.add_session_config_entry("session.record_ep_graph_assignment_info", "1")
    options.add_session_config_entry("session.x64quantprecision", str(int(exact)))
    # Whatever stops a session is also raised, and so reported once.
    options.log_severity_level = _FATAL
    return options


def open_session(
    content: bytes, options: Any, provider: str, chain: Mapping[str, Mapping[str, str]] | None
) -> Any:
    """A session on `provider`. Left alone, onnxruntime takes the CPU when a provider fails.

    `chain` has providers in order with their options, or is None if `options` holds a plugin.
    """
    providers = chain and [(name, dict(values)) for name, values in chain.items()]
    session = onnxruntime.InferenceSession(content, options, providers, enable_fallback=0)
    session.disable_fallback()
    if provider not in session.get_providers():
        raise BackendError(f"onnxruntime could not load {provider} or a library that it links")
    return session


def require_provider(provider: str) -> None:
    """Raise unless this onnxruntime has the provider, and load the libraries that it needs."""
    available = onnxruntime.get_available_providers()
    if provider not in available:
        raise BackendError(f"{VERSION} has no {provider}, only {', '.join(available)}")
    if provider in (CUDA, TENSORRT):
        require_driver()
        if built_on := getattr(onnxruntime, "cuda_version", ""):
            require_cuda(int(built_on.partition(".")[0]), VERSION)
        # preload_dlls reports a missing library only by printing.
        with contextlib.redirect_stdout(io.StringIO()) as report:
            onnxruntime.preload_dlls()
        if failures := [line for line in report.getvalue().splitlines() if "Failed to" in line]:
            raise BackendError(f"{failures[0]}: install sar-edge with its 'cuda' extra")


def placement(session: Any) -> str:
    """Words for how much of the graph a provider left to the CPU. Raises if that is all of it."""
    if not hasattr(session, "get_provider_graph_assignment_info"):  # onnxruntime 1.23
        return ""
    parts = session.get_provider_graph_assignment_info()
    if all(part.ep_name == CPU for part in parts):
        raise BackendError("it takes none of the graph's nodes, which would all run on the CPU")
    left = sum(len(part.get_nodes()) for part in parts if part.ep_name == CPU)
    return f", nodes left to the CPU: {left}" if left else ""


class _Session(Backend):
    def __init__(self, model: Runnable, session: Any, device: str) -> None:
        super().__init__(model)
        self._session = session
        self.device = device

    def _run(self, chips: Floats, outputs: Sequence[str]) -> list[Floats]:
        results: list[Floats] = self._session_for(outputs).run(outputs, {INPUT: chips})
        return results

    def _session_for(self, outputs: Sequence[str]) -> Any:
        return self._session

    def _release(self) -> None:
        del self._session


class Cpu(_Session):
    """Each set of outputs gets a pruned graph. All but the usual one open when first fetched."""

    concurrent = True

    def __init__(
        self, model: Runnable, settings: BackendSettings, exact: bool | None = None
    ) -> None:
        settings.only_options()
        options = session_options(settings, _saturates(model) if exact is None else exact)

        self._open = functools.partial(open_session, options=options, provider=CPU, chain={CPU: {}})
        self._content, self._usual = model.content, frozenset(model.probed)
        self._others: dict[frozenset[str] | None, Any] = {}
        session = self._open(pruned(model.content, self._usual))
        super().__init__(model, session, f"CPU, {settings.threads_text}, {VERSION}")

    def _session_for(self, outputs: Sequence[str]) -> Any:
        if self._usual.issuperset(outputs):
            return self._session
        with self._lock:
            self._require_open()
            wanted, others = frozenset(outputs), self._others
            key = wanted if wanted in others or len(others) < _PRUNED else None
            if key not in others:
                others[key] = self._open(pruned(self._content, key) if key else self._content)
            return others[key]

    def _release(self) -> None:
        del self._session, self._others


def _saturates(model: Runnable) -> bool:
    return saturates_here(model, functools.partial(Cpu, model, BackendSettings(threads=1)))


class Provider(_Session):
    def __init__(self, model: Runnable, settings: BackendSettings, provider: str) -> None:
        require_provider(provider)
        chain = {provider: dict(settings.provider_options)}
        if provider == CUDA:
            chain[CUDA] = cuda_defaults(model) | chain[CUDA]
        elif provider == TENSORRT:
            from sar_runtime.backends.ort_tensorrt import prepare

            chain[TENSORRT] = prepare(model, settings)
            chain[CUDA] = cuda_defaults(model) | {
                "device_id": chain[TENSORRT].get("device_id", "0")
            }
        options = session_options(settings, provider == CPU and _saturates(model))
        session = open_session(model.content, options, provider, chain)
        note = "" if provider == CPU else placement(session)
        super().__init__(model, session, f"{provider}, {VERSION}{note}")


class WebGpu(_Session):
    def __init__(self, model: Runnable, settings: BackendSettings) -> None:
        provider = _register_webgpu()
        found = [device for device in onnxruntime.get_ep_devices() if device.ep_name == provider]
        if not found:
            raise BackendError("it finds no GPU")
        options = session_options(settings)
        options.add_provider_for_devices(found[:1], dict(settings.provider_options))
        try:
            session = open_session(model.content, options, provider, None)
        except Exception as error:
            if "WebGPU adapter" not in str(error):
                raise
            raise BackendError("it finds no Vulkan driver for the GPU") from error
        hardware = found[0].device
        real = hardware.type == onnxruntime.OrtHardwareDeviceType.GPU
        adapter = f"{hardware.vendor} GPU".lstrip() if real else "software adapter"
        super().__init__(model, session, f"{adapter}, {VERSION}{placement(session)}")


@functools.cache
def _register_webgpu() -> str:
    import onnxruntime_ep_webgpu as plugin

    onnxruntime.register_execution_provider_library("sar_edge_webgpu", plugin.get_library_path())
    return str(plugin.get_ep_name())
