"""Give an exported model a new threshold. The graph stays as it is."""

import dataclasses
from dataclasses import dataclass
from typing import Any

import numpy as np

from sar_calib.answers import Invalid, open_model, run_sets
from sar_calib.file_sets import Folder, Skipped, known_set
from sar_calib.metrics import Rate
from sar_calib.stamp import stamp
from sar_calib.threshold import set_threshold
from sar_runtime.chips import ReadOptions
from sar_runtime.conformal import DEFAULT_KEEP, chips_needed
from sar_runtime.model_file import ModelFile


@dataclass(frozen=True)
class Recalibration:
    model: ModelFile
    """The new file. Its bytes are `model.content`."""
    kept_before: Rate
    """The share of the calibration chips that the earlier threshold keeps."""
    kept_after: Rate
    accuracy: Rate | None
    """On the calibration chips, if they came in class folders."""
    duplicates: int
    invalid: list[Invalid]


def recalibrate(
    model: Folder | ModelFile,
    known: Folder | None,
    keep: float = DEFAULT_KEEP,
    confidence: float | None = None,
    *,
    options: ReadOptions | None = None,
    skipped: Skipped | None = None,
    **backend: Any,
) -> Recalibration:
    """Set the threshold from `known`, flat or in class folders, or else from the stored scores.

    Chips with the same pixels count once: a copy adds no evidence, and would overstate the promise.
    """
    chips_needed(keep, confidence)  # refuses a rate outside 0 to 1 before any chip is read
    file = open_model(model)
    description = file.description
    accuracy, uncertainty, duplicates, invalid = None, None, 0, []
    if known is None:
        scores = np.array(description.threshold.scores)
        labels = np.full(len(scores), "unlabelled")
    else:
        files = known_set(known, description.classes, (), skipped, allow_flat=True)
        (answers,) = run_sets(file, [files], (), options, **backend)
        rows = list({chip.digest: row for row, chip in enumerate(answers.chips)}.values())
        duplicates, invalid = len(answers.chips) - len(rows), answers.invalid
        scores = answers.column("score")[rows]
        labels = answers.best_classes(description.classes)[rows]
        if "" not in files.files:
            accuracy = Rate.of(labels == answers.labels[rows])
            labels = answers.labels[rows]
        if description.evidential:
            uncertainty = answers.column("uncertainty")[rows].astype(np.float32)
    threshold = set_threshold(scores, labels.tolist(), keep, confidence, uncertainty)
    return Recalibration(
        stamp(file.content, dataclasses.replace(description, threshold=threshold)),
        Rate.of(scores >= description.threshold.value),
        Rate.of(scores >= threshold.value),
        accuracy,
        duplicates,
        invalid,
    )
