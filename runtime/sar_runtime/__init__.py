"""Name a SAR chip's class, or say that it is unknown, from one ONNX file."""

import logging
import os
from typing import TYPE_CHECKING

from sar_runtime.lazy import public_names

# onnxruntime reads this when it is imported, and every sar-edge package imports this one first.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
logging.getLogger(__name__).addHandler(logging.NullHandler())

__all__ = [
    "BackendError",
    "CheckError",
    "FusedResult",
    "InvalidChipError",
    "ModelError",
    "ReadOptions",
    "Recognizer",
    "Result",
    "SarError",
    "SceneSummary",
    "Target",
]

if TYPE_CHECKING:
    from sar_runtime.chips import ReadOptions
    from sar_runtime.errors import BackendError, CheckError, InvalidChipError, ModelError, SarError
    from sar_runtime.recognizer import Recognizer
    from sar_runtime.result import FusedResult, Result
    from sar_runtime.scenes.target import SceneSummary, Target
else:
    __getattr__, __dir__ = public_names(
        __name__,
        {
            "Recognizer": "recognizer",
            "Result": "result",
            "FusedResult": "result",
            "SceneSummary": "scenes.target",
            "Target": "scenes.target",
            "ReadOptions": "chips",
            "SarError": "errors",
            "BackendError": "errors",
            "CheckError": "errors",
            "InvalidChipError": "errors",
            "ModelError": "errors",
        },
    )
