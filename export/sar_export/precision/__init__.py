"""Convert a verified FP32 model to FP16 or INT8, and check that it still decides the same."""

import logging
import math
from dataclasses import replace

import numpy as np

from sar_calib.fit.chip_set import ChipSet
from sar_calib.stamp import stamp
from sar_calib.thresholds.setting import set_threshold
from sar_export.precision.fp16 import to_fp16
from sar_export.precision.int8 import to_int8
from sar_export.precision.trunk import Trunk, run
from sar_runtime.chips import Floats
from sar_runtime.description import LOGITS, SUMMARY, SUMMARY_COLUMNS, Precision
from sar_runtime.errors import CheckError
from sar_runtime.model.class_sets import ClassSets
from sar_runtime.model.file import ModelFile
from sar_runtime.model.precision import BUDGETS
from sar_runtime.model.threshold import is_known

_log = logging.getLogger(__name__)
_CONVERTERS = {"fp16": to_fp16, "int8": to_int8}
_RANGE_CHIPS = 512


def convert(model: ModelFile, precision: Precision, training: ChipSet, held: ChipSet) -> ModelFile:
    """The model with its trunk in `precision`: ranges from `training`, threshold from `held`."""
    model = replace(model, description=replace(model.description, probes=None))
    trunk = Trunk(model)
    step = math.ceil(len(training) / _RANGE_CHIPS)
    _CONVERTERS[precision](trunk, training.chips[::step].contiguous().numpy())
    converted = replace(model, content=trunk.serialise())

    (before, _), (after, logits) = (_answers(file, held) for file in (model, converted))
    if not np.isfinite(list(after.values())).all():
        raise CheckError(f"in {precision} the network gives no finite answer: use fp32")
    old = model.description.threshold
    try:
        new = set_threshold(
            after["score"], held.names, old.keep, old.confidence, after.get("uncertainty")
        )
    except CheckError as error:
        raise CheckError(
            f"in {precision} the scores can no longer carry a threshold: use a higher precision"
        ) from error
    # The stored threshold is PyTorch's score for one of these chips, which rounding could reject.
    was_known = is_known(
        before["score"], old.calibrate(before["score"], old.keep, old.confidence).value
    )
    now_known = is_known(after["score"], new.value)
    classes = int((before["best_class"] != after["best_class"]).sum())
    decisions = int((was_known != now_known).sum())
    allowed = allowed_changes(precision, len(held))
    _log.info(
        f"{precision} against fp32 on {len(held)} calibration chips: {classes} class changes and "
        f"{decisions} decision changes (at most {allowed} of each pass); keeps "
        f"{now_known.mean():.1%} against {was_known.mean():.1%}, with the threshold moved from "
        f"{old.value:.4g} to {new.value:.4g}"
    )
    if max(classes, decisions) > allowed:
        raise CheckError(
            f"{precision} changes more than its budget of {BUDGETS[precision].against_fp32:.1%} "
            "of the answers, so nothing was written: use a higher precision"
        )
    sets = ClassSets.calibrate(logits, held.labels.numpy())
    changed = replace(model.description, precision=precision, threshold=new, class_sets=sets)
    return stamp(converted.content, changed)


def allowed_changes(precision: Precision, chips: int) -> int:
    """The budget's share of the chips, plus what chance adds in so small a sample.

    The count is about Poisson. Both thresholds keep equally many chips, so decisions change in
    pairs: 4√mean is nearly three deviations, and one pair always passes.
    """
    mean = BUDGETS[precision].against_fp32 * chips
    return max(2, math.floor(mean + 4 * math.sqrt(mean) + 1.5))


def _answers(model: ModelFile, chips: ChipSet) -> tuple[dict[str, Floats], Floats]:
    """The summary's columns, and the logits."""
    batches = run(model, chips.chips.contiguous().numpy(), [SUMMARY, LOGITS])
    summary, logits = map(np.concatenate, zip(*batches, strict=True))
    return dict(zip(SUMMARY_COLUMNS, summary.T, strict=False)), logits
