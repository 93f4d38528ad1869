"""Several looks at one target as one row of answers, which is then decided as a chip's is.

Everything is a mean, never a sum or a product. Copies of a look then give that look's answer, so
the promises for one chip hold for them. Looks that differ scatter less about the mean than one
does, so more known targets pass the same threshold, and fewer unknown ones.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from sar_runtime.description import SUMMARY_COLUMNS, Description

_BEST_CLASS, _CONFIDENCE, _SCORE, _UNCERTAINTY = map(
    SUMMARY_COLUMNS.index, ("best_class", "confidence", "score", "uncertainty")
)


def fuse(
    rows: Sequence[Sequence[float]], description: Description
) -> tuple[list[float], list[str]]:
    """One row of the graph's `answer` from one or more finite ones, and its rivals.

    Those are the best classes of the looks that rule its class out, likeliest first.
    """
    looks = np.array(rows, np.float64)
    logits = looks[:, -len(description.classes) :]
    fused = looks.mean(0)
    fused[_BEST_CLASS] = best = int(logits.mean(0).argmax())
    if description.evidential:
        alpha = logits.clip(0).mean(0) + 1
        fused[_CONFIDENCE], fused[_UNCERTAINTY] = alpha[best] / alpha.sum(), 1 / alpha.mean()
    else:
        odds = np.exp(logits - logits.max(1, keepdims=True))
        fused[_CONFIDENCE] = np.mean(odds[:, best] / odds.sum(1))
    rivals = set()
    if sets := description.class_sets:
        # Not the candidates' margin, which the true class may exceed now and then.
        dissent = logits.max(1) - logits[:, best] > sets.widest
        fused[_SCORE] = _score(looks[:, _SCORE], dissent, description.threshold.scores)
        rivals = set(logits[dissent].argmax(1).tolist())
    order = np.argsort(-logits.mean(0), kind="stable")
    return fused.tolist(), [description.classes[k] for k in order if k in rivals]


def _score(
    scores: NDArray[np.float64], dissent: NDArray[np.bool_], known: Sequence[float]
) -> float:
    """The mean, in which a look that rules the class out scores below every calibration chip.

    Without a majority for the class, so does the whole.
    """
    floor = np.nextafter(known[0], -np.inf)
    mean = np.where(dissent, np.minimum(scores, floor), scores).mean()
    return float(mean if dissent.mean() < 0.5 else min(mean, floor))
