"""The installed versions that a result depends on."""

import platform
from contextlib import suppress
from importlib import metadata

ONNXRUNTIMES = tuple(
    f"onnxruntime{kind}" for kind in ("", "-gpu", "-openvino", "-directml", "-qnn")
)
_RUNTIME = ("sar-edge", "numpy", "pillow", *ONNXRUNTIMES, "onnxruntime-ep-webgpu", "openvino")
_GPU = ("tensorrt", "cuda-bindings")


def versions(*packages: str) -> dict[str, str]:
    """Of those of the packages that are installed."""
    found = {}
    for name in packages:
        with suppress(metadata.PackageNotFoundError):
            found[name] = metadata.version(name)
    return found


def runtime_versions() -> dict[str, str]:
    """Of Python, and of what reads chips and runs the graph."""
    return {"python": platform.python_version(), **versions(*_RUNTIME, *_GPU)}
