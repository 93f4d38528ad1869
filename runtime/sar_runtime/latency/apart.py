"""Time a back end in a process of its own."""

import os
import pickle
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from sar_runtime.errors import BackendError, SarError
from sar_runtime.latency import Plan, Timing, measure

# -c puts the working folder on the path, where a user's numpy.py must not be found.
_CHILD = f"import sys; del sys.path[0]; from {__name__} import _serve; _serve()"


def measure_apart(plan: Plan, backend: str) -> Timing:
    """Time one back end in a new process, so that load time and memory are its own."""
    with TemporaryDirectory() as folder:
        exchange = Path(folder, "exchange")
        exchange.write_bytes(pickle.dumps((plan, backend)))
        # In its own session the child misses Ctrl-C, and `run` ends it without a traceback.
        child = subprocess.run(
            [sys.executable, "-c", _CHILD, exchange],
            env=os.environ | {"TMPDIR": folder},
            stdout=subprocess.DEVNULL,
            start_new_session=True,
        )
        if child.returncode:
            raise BackendError(f"{backend} ended with status {child.returncode} while it was timed")
        answer: Timing | SarError = pickle.loads(exchange.read_bytes())
    if isinstance(answer, SarError):
        raise answer
    return answer


def _serve() -> None:
    exchange = Path(sys.argv[1])
    try:
        answer: Timing | SarError = measure(*pickle.loads(exchange.read_bytes()))
    except SarError as error:
        answer = error
    exchange.write_bytes(pickle.dumps(answer))
