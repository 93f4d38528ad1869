"""What a forked child does with its parent's back ends: it never frees them.

A fork copies none of the libraries' threads, so a destructor that joins them would hang or crash.
"""

import ctypes
import os
import sys
import threading
import time
import weakref
from contextlib import suppress

from sar_runtime.backends.base import Backend
from sar_runtime.errors import BackendError

_RUN_SECONDS = 2.0
"""How long a fork waits for a back end's run to end."""
_TBB_SECONDS = 0.03
"""After a run, TBB's threads take locks on their way to sleep, and nothing tells when they have."""
_backends: "weakref.WeakValueDictionary[int, Backend]" = weakref.WeakValueDictionary()
_forking = threading.local()
_device_owner: int | None = None
"""The process that has started a device's driver, this one or an ancestor."""


def track(backend: Backend, on_device: bool) -> None:
    """Have any child of this process leave the back end alone."""
    global _device_owner
    _backends[id(backend)] = backend
    if on_device:
        _device_owner = os.getpid()


def require_own_driver() -> None:
    """Raise if a device's driver was started before a fork, which it does not survive."""
    if _device_owner not in (None, os.getpid()):
        raise BackendError(
            "this process was forked from one that had used a GPU or another device, whose driver "
            "does not survive a fork: start it with multiprocessing's spawn or forkserver"
        )


def _hold() -> None:
    # The child drops what only other threads refer to before `_abandon` runs.
    _forking.held = [reference() for reference in _backends.valuerefs()]
    # A library that is copied in mid-run may hold locks that nobody in the child will release.
    _forking.resumes = [backend.pause(_RUN_SECONDS) for backend in filter(None, _forking.held)]
    if "openvino" in sys.modules:
        time.sleep(_TBB_SECONDS)


def _let_go() -> None:
    for resume in filter(None, _forking.resumes):
        resume()
    _forking.held = _forking.resumes = []


def _abandon() -> None:
    for backend in filter(None, _forking.held):
        # A reference that Python could reach would be dropped at exit.
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(backend))
        backend.abandon()
    _let_go()
    if "openvino" in sys.modules:
        _keep_tbb()


def _keep_tbb() -> None:
    """Take a tbb::task_scheduler_handle for good.

    TBB's threads outlive the OpenVINO models that started them, and are joined at exit unless a
    handle is held. Some builds of OpenVINO have no TBB.
    """
    with suppress(OSError):
        tbb = ctypes.CDLL("libtbb.so.12", os.RTLD_NOLOAD)
        attach = tbb["_ZN3tbb6detail2r13getERNS0_2d121task_scheduler_handleE"]
        attach(ctypes.byref(ctypes.c_void_p()))


if sys.platform != "win32":
    os.register_at_fork(before=_hold, after_in_parent=_let_go, after_in_child=_abandon)
