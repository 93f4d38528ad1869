"""What onnxruntime's TensorRT provider needs before a session, and would not say that it lacks."""

import ctypes
import importlib
import os
import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

import onnxruntime

from sar_runtime.backends.base import BackendSettings
from sar_runtime.backends.engine_cache import cache_folder
from sar_runtime.backends.trt_log import create
from sar_runtime.errors import BackendError
from sar_runtime.model.file import graph_hash
from sar_runtime.model.runnable import Runnable


def prepare(model: Runnable, settings: BackendSettings) -> dict[str, str]:
    """Load its libraries, and return its options."""
    _load_libraries()
    _require_dla(settings.provider_options)
    # This provider has no option for TF32, and its cache ignores the weights.
    os.environ.setdefault("NVIDIA_TF32_OVERRIDE", "0")
    folder = cache_folder(settings.cache) / f"{graph_hash(model.content)}-{onnxruntime.__version__}"
    folder.mkdir(parents=True, exist_ok=True)
    cache = {"trt_engine_cache_enable": "True", "trt_engine_cache_path": str(folder)}
    return cache | dict(settings.provider_options)


def _load_libraries() -> None:
    """pip puts them where the linker does not look, and `preload_dlls` leaves them out."""
    with suppress(ImportError):
        importlib.import_module("tensorrt_libs")  # It loads all the libraries in its folder.
    for provider in Path(onnxruntime.__file__).parent.glob("capi/*_providers_tensorrt.so"):
        linked = re.findall(rb"(libnv(?:infer|onnxparser)\.so\.(\d+))\0", provider.read_bytes())
        for library, major in linked:
            try:
                ctypes.CDLL(library.decode())
            except OSError as error:
                raise BackendError(
                    f"it links TensorRT {int(major)} ({error}): install "
                    f"'tensorrt=={int(major)}.*', or use the tensorrt back end"
                ) from error


def _require_dla(options: Mapping[str, str]) -> None:
    """In each of these cases the provider would take the GPU or another core, and not fail."""

    def enabled(name: str) -> bool:
        return options.get(f"trt_{name}_enable", "").lower() in ("1", "true")

    if not enabled("dla"):
        return
    if not enabled("fp16") and not enabled("int8"):
        raise BackendError("a DLA also needs trt_fp16_enable=True or trt_int8_enable=True")
    try:
        import tensorrt as trt
    except ImportError as error:
        raise BackendError("looking for a DLA needs the Python package tensorrt") from error
    runtime = create(trt, trt.Runtime)
    if not (cores := runtime.num_DLA_cores):
        raise BackendError(f"TensorRT {trt.__version__} finds no DLA here")
    if options.get("trt_dla_core", "0") not in map(str, range(cores)):
        raise BackendError(f"trt_dla_core is from 0 to {cores - 1} here")
