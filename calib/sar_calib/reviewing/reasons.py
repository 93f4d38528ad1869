"""Why a chip was rejected: which factors of the default score lie outside what known chips give."""

import math

from sar_calib.fit import POWER
from sar_runtime.chips import Floats
from sar_runtime.description import Description
from sar_runtime.result import Result

QUANTILES = (0.05, 0.5, 0.95)
"""Those of `Description.typical`."""
DISTANCE, EVIDENCE, CONFIDENCE, NORM = (
    "prototype_distance",
    "evidence",
    "confidence",
    "feature_norm",
)
_WORDS = {
    DISTANCE: "far from every prototype",
    EVIDENCE: "little evidence",
    CONFIDENCE: "low confidence",
    NORM: "low FeatureNorm",
}
_OF_A_SCORE = {
    "feature_norm": _WORDS[NORM],
    "evidence": _WORDS[EVIDENCE],
    "msp": _WORDS[CONFIDENCE],
    "knn": "far from every training chip",
    "mahalanobis": "far from every class",
}


class Reasons:
    def __init__(self, description: Description) -> None:
        self._typical = description.typical if DISTANCE in description.outputs else {}
        self._score = _OF_A_SCORE.get(description.score, f"low {description.score} score")
        self.outputs = [DISTANCE, "logits"] if self._typical else []
        """Those of the graph that `of` takes."""

    def of(self, result: Result, *outputs: Floats) -> tuple[str, ...]:
        """The factors that are beyond 95% of known chips, the costliest first, or else that one."""
        if not outputs:
            return (self._score,)
        distance, logits = outputs
        values = {
            DISTANCE: float(distance),
            EVIDENCE: max(float(logits.max()), 0) + 1,
            CONFIDENCE: result.confidence or 0,
            NORM: result.feature_norm or 0,
        }
        costs, odd = {}, set()
        for name, (low, median, high) in self._typical.items():
            value = max(values[name], 1e-12)
            # What this factor takes from the score, beside a typical known chip's.
            costs[name] = math.log(value / max(median, 1e-12)) * (1 if name == DISTANCE else -POWER)
            if value > high if name == DISTANCE else value < low:
                odd.add(name)
        ranked = sorted(costs, key=costs.__getitem__, reverse=True)
        return tuple(_WORDS[name] for name in [n for n in ranked if n in odd] or ranked[:1])
