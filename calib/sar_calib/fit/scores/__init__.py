"""Every score, by the name that `--score` takes."""

from sar_calib.fit.scores import combined, distance, logit, norm, pruned
from sar_calib.fit.scores.base import ModelParts, Reference, Score, Taught
from sar_runtime.errors import SarError, choose

SCORES: dict[str, type[Score]] = {
    "combined": combined.Combined,
    "msp": logit.Msp,
    "max_logit": logit.MaxLogit,
    "max_norm": logit.MaxNorm,
    "dml": logit.Dml,
    "energy": logit.Energy,
    "evidence": logit.Evidence,
    "feature_norm": norm.FeatureNorm,
    "odin_temperature": logit.OdinTemperature,
    "msp_replaced": norm.ReplacedMsp,
    "odin_temperature_replaced": norm.ReplacedOdin,
    "energy_replaced": norm.ReplacedEnergy,
    "energy_react": pruned.React,
    "energy_dice": pruned.Dice,
    "mahalanobis": distance.Mahalanobis,
    "knn": distance.Knn,
}
DEFAULT_SCORE = "combined"
CHEAP_SCORES = ("msp", "max_logit", "max_norm", "dml", "energy", "evidence", "feature_norm")
"""Those in every exported file."""

__all__ = [
    "CHEAP_SCORES",
    "DEFAULT_SCORE",
    "SCORES",
    "ModelParts",
    "Reference",
    "Score",
    "Taught",
    "score_type",
]


def score_type(name: str, parts: ModelParts) -> type[Score]:
    """The named score, if this model can have it."""
    if choose("score", name, SCORES).needs_evidence and not parts.evidential:
        raise SarError(f"the score {name} needs a model that was trained on evidence (umse or edl)")
    return SCORES[name]
