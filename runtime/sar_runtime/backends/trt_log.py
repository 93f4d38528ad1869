"""TensorRT's messages. Its own logger writes them to stdout, among the results."""

import functools
from collections import deque
from typing import Any

from sar_runtime.errors import BackendError

errors: deque[str] = deque(maxlen=8)
"""The latest, until a `failure` takes them."""


@functools.cache
def logger(trt: Any) -> Any:
    """TensorRT keeps the first logger that it gets for the life of the process."""
    mildest = int(trt.ILogger.ERROR)

    class Logger(trt.ILogger):  # type: ignore[misc]
        def log(self, severity: Any, message: str) -> None:
            if int(severity) <= mildest:
                errors.append(message)

    return Logger()


def create(trt: Any, kind: Any) -> Any:
    """A `trt.Builder` or a `trt.Runtime` that reports to our logger."""
    try:
        return kind(logger(trt))
    except TypeError as error:  # The bindings' answer to a null pointer.
        raise failure("start") from error


def failure(action: str) -> BackendError:
    """TensorRT's calls return only False or None, and give the reason to the logger."""
    reasons = "; ".join(dict.fromkeys(errors))
    errors.clear()
    return BackendError(f"TensorRT could not {action}" + f": {reasons}" * bool(reasons))
