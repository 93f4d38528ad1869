"""The finder: a small network that marks targets in a scene, trained from chips alone."""

from sar_runtime.errors import SarError, option
from sar_runtime.model.finder import STEPS

__all__ = ["STEPS", "require_steps"]


def require_steps(steps: int | None) -> None:
    if steps is not None and steps < 0:
        raise SarError(f"{option('finder_steps')} must be 0 or more, and is {steps}")
