"""Synthetic chips with known answers, which show that a back end computes the model's graph."""

import base64
from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from sar_runtime.chips import Floats
from sar_runtime.description import SUMMARY, SUMMARY_COLUMNS, Description, Precision, Probes
from sar_runtime.errors import BackendError, ModelError
from sar_runtime.model.precision import BUDGETS
from sar_runtime.model.runnable import Run

PROBED_OUTPUTS = ("logits", SUMMARY)


class ProbeError(BackendError):
    """A back end runs, and its answers are wrong."""


def make_probes(chips: NDArray[np.uint8], run: Run) -> Probes:
    """Record what `run`, a back end's method, answers to N×H×W or N×C×H×W synthetic chips."""
    answers = run(
        chips.reshape(len(chips), -1, *chips.shape[-2:]).astype(np.float32), PROBED_OUTPUTS
    )
    if not all(np.isfinite(answer).all() for answer in answers):
        raise ModelError("the graph gives no finite answer to its probe chips")
    return Probes(
        base64.b64encode(chips.tobytes()).decode(),
        {
            name: tuple(map(tuple, answer.tolist()))
            for name, answer in zip(PROBED_OUTPUTS, answers, strict=True)
        },
    )


def check_probes(description: Description, run: Run, sizes: Sequence[int] = ()) -> float | None:
    """As `Runnable.check`, for a classifier."""
    if description.probes is None:
        return None
    chips, logits, summary = _unpack(description.probes, description)
    # A back end may have other kernels for one chip than for many, so the first runs both ways.
    # That reaches the smallest prepared size too. The probes take turns to fill the others.
    batches = [np.arange(count) % len(chips) for count in (1, len(chips), *sizes[1:])]
    answers = [run(chips[batch], PROBED_OUTPUTS) for batch in batches]
    got_logits, got_summary = map(np.concatenate, zip(*answers, strict=True))
    rows = np.concatenate(batches)
    logits, summary = logits[rows], summary[rows]
    # In a near tie the best class may change, so it is judged by the logit that it should have.
    named = got_summary[:, :1] == np.arange(logits.shape[1])
    logit_size = np.abs(logits).max()
    gaps = {
        "logits": (got_logits - logits, logit_size),
        "best_class": (np.where(named, logits, -np.inf).max(1) - logits.max(1), 2 * logit_size),
    }
    for index, name in enumerate(SUMMARY_COLUMNS[1 : summary.shape[1]], 1):
        gaps[name] = got_summary[:, index] - summary[:, index], np.abs(summary[:, index]).max()
    return require_agreement(gaps, description.precision)


def require_agreement(gaps: Mapping[str, tuple[Floats, float]], precision: Precision) -> float:
    """The largest relative error, from each quantity's differences and its size."""
    errors = {
        name: float(np.abs(gap).max() / max(size, 1e-6)) for name, (gap, size) in gaps.items()
    }
    allowed = BUDGETS[precision].probe_error
    for name, error in errors.items():
        if not error <= allowed:
            raise ProbeError(
                f"it disagrees with the model's probes: {name} is off by {error:.2%}, "
                f"and {precision} allows {allowed:.1%}"
            )
    return max(errors.values())


def _unpack(probes: Probes, description: Description) -> tuple[Floats, Floats, Floats]:
    """The chips as the graph takes them, and the expected logits and summary."""
    shape = description.chip.shape
    try:
        chips = np.frombuffer(base64.b64decode(probes.chips), np.uint8).reshape(-1, *shape)
        logits, summary = (
            np.array(probes.expected[name], np.float32).reshape(len(chips), -1)
            for name in PROBED_OUTPUTS
        )
    except (ValueError, KeyError) as error:
        raise ModelError(f"the model's probes are damaged ({error})") from error
    return chips.astype(np.float32), logits, summary
