"""Keep an old onnxruntime from being imported on an ARM board with cores switched off.

It indexes a table of cores out of bounds there, and ends the process in a way that nothing catches.
"""

import os
import re
import sys
from pathlib import Path

from sar_runtime.errors import BackendError

_MENDED = (1, 27)
_CORES = Path("/sys/devices/system/cpu")


def require_safe_import() -> None:
    """Raise if importing onnxruntime would crash. It reads nothing unless this is ARM Linux."""
    if sys.platform != "linux" or os.uname().machine != "aarch64" or "onnxruntime" in sys.modules:
        return
    try:
        # `offline` would also list the sockets of a virtual machine that have no core in them.
        online, present = ((_CORES / name).read_text().strip() for name in ("online", "present"))
    except OSError:
        return
    if online == present:
        return
    from sar_runtime.versions import ONNXRUNTIMES, versions

    for name, version in versions(*ONNXRUNTIMES).items():
        if tuple(map(int, re.findall(r"\d+", version)[:2])) < _MENDED:
            raise BackendError(
                f"{name} {version} crashes on ARM while cores are offline, and of cores {present} "
                f"only {online} are online: choose a power mode with all of them (on a Jetson, "
                "with nvpmodel), install onnxruntime 1.27 or later, which needs Python 3.11, "
                "or use the tensorrt back end"
            )
