"""Measure an exported model, set its threshold again, or review its unknowns."""

import logging
from typing import TYPE_CHECKING

from sar_runtime.lazy import public_names

logging.getLogger(__name__).addHandler(logging.NullHandler())

__all__ = [
    "Evaluation",
    "Review",
    "SceneEvaluation",
    "compare_blocks",
    "diagnose",
    "evaluate",
    "evaluate_scenes",
    "recalibrate",
    "render_report",
    "review",
]

if TYPE_CHECKING:
    from sar_calib.diagnosis import diagnose
    from sar_calib.evaluation import Evaluation, evaluate
    from sar_calib.evaluation.blocks import compare_blocks
    from sar_calib.evaluation.scenes import SceneEvaluation, evaluate_scenes
    from sar_calib.report import render_report
    from sar_calib.reviewing import Review, review
    from sar_calib.thresholds.recalibration import recalibrate
else:
    __getattr__, __dir__ = public_names(
        __name__,
        {
            "evaluate": "evaluation",
            "diagnose": "diagnosis",
            "Evaluation": "evaluation",
            "evaluate_scenes": "evaluation.scenes",
            "SceneEvaluation": "evaluation.scenes",
            "compare_blocks": "evaluation.blocks",
            "render_report": "report",
            "review": "reviewing",
            "Review": "reviewing",
            "recalibrate": "thresholds.recalibration",
        },
    )
