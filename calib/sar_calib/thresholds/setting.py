"""Set a threshold from known chips, unless the model's scores cannot carry one."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sar_runtime.errors import CheckError
from sar_runtime.model.threshold import DEFAULT_KEEP, Threshold

Numbers = NDArray[np.floating[Any]]

CHECK_THE_CHIPS = "check that these are known targets, cut and scaled as the training chips were"


def set_threshold(
    scores: Numbers,
    labels: Sequence[str],
    keep: float = DEFAULT_KEEP,
    confidence: float | None = None,
    uncertainty: Numbers | None = None,
    advice: str = CHECK_THE_CHIPS,
) -> Threshold:
    """The conformal threshold for N known chips, with their scores and class names.

    A chip with no evidence has uncertainty 1 and ties with every other such chip, so a
    threshold among them would accept everything. A refusal ends with `advice`.
    """
    threshold = Threshold.calibrate(scores.tolist(), keep, confidence)
    names = np.asarray(labels)
    if uncertainty is not None:
        empty = Counter(names[uncertainty >= 1].tolist())
        sizes = Counter(labels)
        # One or two chips of a rare class say too little about the class.
        if dead := sorted(name for name in empty if empty[name] > max(2, sizes[name] / 2)):
            raise CheckError(
                f"the model gives no evidence for most chips of {', '.join(dead)}, so it cannot "
                f"tell them from unknowns: {advice}"
            )
    if threshold.tied:
        lowest = scores == scores.min()
        name, _ = Counter(names[lowest].tolist()).most_common(1)[0]
        raise CheckError(
            f"{lowest.sum()} of {len(scores)} known chips, most of them {name}, tie at the lowest "
            f"score, so the threshold would accept everything: {advice}"
        )
    return threshold
