"""What NVIDIA's driver says of itself and its GPUs. This needs no package, only the driver."""

import ctypes
import re
import sys

from sar_runtime.errors import BackendError

_CAPABILITY = 75, 76
"""The attributes that hold a GPU's major and minor compute capability."""
_NO_CODE = re.compile(
    "no kernel image|ARCH_MISMATCH|Unsupported SM|SM \\d+ is not supported", re.IGNORECASE
)
"""How CUDA, cuBLAS, cuDNN and TensorRT say that they were not compiled for a GPU."""


def require_driver() -> ctypes.CDLL:
    """Raise if there is no driver. Quick, and needed first: TensorRT crashes without one."""
    library = "nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1"
    try:
        return ctypes.CDLL(library)
    except OSError as error:
        raise BackendError(f"there is no NVIDIA driver ({library} does not load)") from error


def require_cuda(major: int, library: str) -> None:
    """Raise if the driver is too old for a library that is built on this CUDA."""
    version = ctypes.c_int()
    if require_driver().cuDriverGetVersion(ctypes.byref(version)) or version.value >= major * 1000:
        return
    has, minor = divmod(version.value // 10, 100)
    raise BackendError(
        f"{library} is built on CUDA {major}, and the NVIDIA driver supports only {has}.{minor}: "
        f"update the driver, or install a build for CUDA {has}"
    )


def name_unsupported_gpu(message: str, device_id: str) -> str:
    """A library's message, led by the GPU's name if it means that there is no code for it."""
    if not _NO_CODE.search(message):
        return message
    return (
        f"the installed build has no code for {_gpu(device_id)}: install one that has, "
        f"or choose another back end ({message})"
    )


def _gpu(device_id: str) -> str:
    driver, device, name = require_driver(), ctypes.c_int(), ctypes.create_string_buffer(256)
    if driver.cuDeviceGet(ctypes.byref(device), int(device_id)):
        return "this GPU"
    driver.cuDeviceGetName(name, len(name), device)
    major, minor = digits = ctypes.c_int(), ctypes.c_int()
    for digit, attribute in zip(digits, _CAPABILITY, strict=True):
        driver.cuDeviceGetAttribute(ctypes.byref(digit), attribute, device)
    return f"{name.value.decode()} (SM {major.value}{minor.value})"
