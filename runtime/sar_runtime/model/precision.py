"""How far answers may differ in each precision."""

from typing import NamedTuple

from sar_runtime.description import Precision


class Budget(NamedTuple):
    probe_error: float
    """In any quantity, as a share of its largest size over the probes."""
    between_backends: float
    """The share of chips on which a back end may differ from `cpu`, in decision or in class."""
    against_fp32: float
    """The same for a converted file against the FP32 one."""


BUDGETS: dict[Precision, Budget] = {
    "fp32": Budget(1e-3, 0.001, 0.0),
    "fp16": Budget(2e-2, 0.002, 0.002),
    "int8": Budget(1e-1, 0.005, 0.015),
}
