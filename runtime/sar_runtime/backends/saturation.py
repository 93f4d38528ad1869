"""Find out whether a processor needs slower, exact kernels for an INT8 file with 8-bit weights."""

from collections.abc import Callable

from sar_runtime.backends.base import Backend
from sar_runtime.model.precision import BUDGETS
from sar_runtime.model.probes import ProbeError
from sar_runtime.model.runnable import Runnable


def saturates_here(model: Runnable, start: Callable[[bool], Backend]) -> bool:
    """Whether `start(exact)` answers the probes differently with and without exact kernels.

    In a deep network rounding alone may differ so much, which then costs only speed.
    """
    if not model.saturates:
        return False
    try:
        with start(False) as fast, start(True) as exact:
            one, other = (model.check(each.run) for each in (fast, exact))
    except ProbeError:
        return True
    return one is None or other is None or abs(one - other) > BUDGETS["fp32"].probe_error
