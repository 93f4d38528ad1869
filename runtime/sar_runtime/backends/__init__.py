"""The back ends that run a model's graph."""

import dataclasses
import importlib
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from sar_runtime.backends import fork
from sar_runtime.backends.base import Backend, BackendSettings, default_threads, one_line
from sar_runtime.backends.engine_cache import has_engine
from sar_runtime.backends.nvidia_driver import name_unsupported_gpu, require_driver
from sar_runtime.backends.offline_cores import require_safe_import
from sar_runtime.errors import BackendError, ModelError, SarError, option
from sar_runtime.model.runnable import Runnable

__all__ = ["BACKENDS", "Backend", "build_tensorrt", "default_threads", "open_backend"]


class _Row(NamedTuple):
    module: str
    class_name: str
    nvidia: bool = False


BACKENDS = {
    "cpu": _Row("ort", "Cpu"),
    "cuda": _Row("ort_cuda", "Cuda", nvidia=True),
    "tensorrt": _Row("trt", "TensorRt", nvidia=True),
    "openvino": _Row("ov", "OpenVino"),
    "webgpu": _Row("ort", "WebGpu"),
}
"""A back end's libraries are installed by the extra of the same name."""
_ON_CPU = {"cpu", *(f"{name}ExecutionProvider" for name in ("CPU", "Xnnpack", "Dnnl", "ACL"))}


def open_backend(
    model: Runnable,
    name: str = "auto",
    threads: int | None = None,
    *,
    spin: bool = True,
    provider_options: Mapping[str, str] | None = None,
    cache: str | os.PathLike[str] | None = None,
) -> Backend:
    """Start a back end and check it on the model's probes, or raise BackendError.

    `model` is a `ModelFile` or its `finder()`.
    `name` is `auto`, a key of BACKENDS or an onnxruntime provider. `spin=False` lets idle threads
    sleep, which suits a stream. `provider_options` go to the back end's library, and `cache` is
    the folder of TensorRT engines.
    """
    settings = BackendSettings(
        default_threads() if threads is None else threads,
        spin,
        {key: str(value) for key, value in (provider_options or {}).items()},
        None if cache is None else Path(cache),
    )
    return _open_auto(model, settings) if name == "auto" else _open(model, name, settings)


def build_tensorrt(
    model: Runnable, cache: Path | None = None, workspace_mib: int | None = None, device: int = 0
) -> Path:
    """Build the model's engine anew, check it on the probes, and return its place in the cache."""
    settings = BackendSettings(
        provider_options={"device_id": str(device)},
        cache=cache,
        build="always",
        workspace_mib=workspace_mib,
    )
    backend: Any = _open(model, "tensorrt", settings)
    with backend:
        return Path(backend.engine_path)


def _open_auto(model: Runnable, settings: BackendSettings) -> Backend:
    """TensorRT if its engine is built, then CUDA, then the CPU."""
    if settings.provider_options:
        raise SarError("provider options belong to one back end: name it in place of auto")
    try:
        require_driver()
    except BackendError:
        return _open(model, "cpu", settings)
    names = ["tensorrt"] * has_engine(model, settings.cache) + ["cuda", "cpu"]
    faults: list[str] = []
    for name in names:
        try:
            backend = _open(model, name, dataclasses.replace(settings, build="never"))
        except BackendError as error:
            faults.append(str(error))
        else:
            backend.device += "".join(f" ({fault})" for fault in faults)
            return backend
    raise BackendError("; ".join([*faults, f"{option('backend', 'tensorrt')} builds an engine"]))


def _open(model: Runnable, name: str, settings: BackendSettings) -> Backend:
    if name not in BACKENDS and not name.endswith("ExecutionProvider"):
        raise BackendError(
            f"there is no back end {name!r}: choose auto, {', '.join(BACKENDS)}, "
            "or an onnxruntime provider such as TensorrtExecutionProvider"
        )
    backend = None
    try:
        backend = _start(model, name, settings)
        backend.name = name
        backend.probe_error = model.check(backend.run, backend.sizes)
    # The libraries raise their own types, which have only Exception in common.
    except Exception as error:
        if backend is not None:
            backend.close()
        if isinstance(error, ModelError):
            raise
        kind = type(error) if isinstance(error, BackendError) else BackendError
        device_id = settings.provider_options.get("device_id", "0")
        cause = name_unsupported_gpu(_cause(error, name), device_id)
        raise kind(f"cannot use {name}: {cause}") from error
    return backend


def _start(model: Runnable, name: str, settings: BackendSettings) -> Backend:
    row = BACKENDS.get(name, _Row("ort", "Provider"))
    if row.nvidia:
        require_driver()
    if row.module.startswith("ort"):
        require_safe_import()
    if on_device := _on_device(name, settings):
        fork.require_own_driver()
    start = getattr(importlib.import_module(f"{__name__}.{row.module}"), row.class_name)
    backend: Backend = start(model, settings) if name in BACKENDS else start(model, settings, name)
    fork.track(backend, on_device)
    return backend


def _on_device(name: str, settings: BackendSettings) -> bool:
    if name == "openvino":
        return settings.provider_options.get("device", "CPU") != "CPU"
    return name not in _ON_CPU


def _cause(error: Exception, name: str) -> str:
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}"
    if not isinstance(error, ModuleNotFoundError):
        return one_line(error)
    if error.name == "onnxruntime":
        return "onnxruntime is not installed"
    module = "cuda-bindings" if str(error.name).startswith("cuda") else error.name
    return f"{module} is not installed: install sar-edge with its '{name}' extra"
