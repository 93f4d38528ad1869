"""Teach a trained model from a few chips: what sar-train --from does."""

import logging
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

from torch import distributed

from sar_runtime.errors import SarError, choose, option
from sar_runtime.model.weaknesses import log_weaknesses
from sar_runtime.progress import Progress
from sar_runtime.writing.outputs import CHECKPOINT, MODEL, Output
from sar_train.checkpoint import Checkpoint, Lesson
from sar_train.learning.workers import start_worker
from sar_train.recipes import RECIPES, Recipe, Settings
from sar_train.teaching.folds import halves
from sar_train.teaching.material import lesson_files, new_chips
from sar_train.teaching.offsets import cross_validate, settle
from sar_train.teaching.tutor import EPOCHS, Tutor
from sar_train.training import own_outliers

_log = logging.getLogger(__name__)
DEFAULT_OUTPUT = Path("taught.pt")
_FOLD_SHARE = 0.3
"""Of the epochs, for each of the two networks that cross-validation trains."""
_REFUSED = {
    ("recipe", "arch", "loss", "pretrained"): "keeps its network: train a new one to change that",
    ("crop", "binning", "brightness"): "keeps its input: train a new one to change that",
    ("augment",): "keeps the augmentation that suits its first chips",
    ("keep", "confidence"): "keeps its promise: give this to sar-export",
    ("clutter", "finder_steps"): "keeps its finder: give this to sar-export",
}


def teach(
    new: str | PathLike[str],
    parent: str | PathLike[str],
    output: str | PathLike[str] | None = None,
    data: str | PathLike[str] | None = None,
    **changes: Any,
) -> Checkpoint:
    """Teach the class folders in `new` to the checkpoint `parent`, write the result and return it.

    Without an `output` it writes taught.pt, if that is new. `data` holds the parent's chips, if
    they have moved. `changes` are `epochs`, `seed`, `exclude`, `group`, `outliers` and `device`
    as in `Settings`, and the fields of `ReadOptions`, which apply to `new` and `outliers`.
    """
    new, parent = Path(new), Path(parent)
    settings = _settings(changes)
    target = Output(Path(output or DEFAULT_OUTPUT), CHECKPOINT, [parent], named=output is not None)
    if MODEL.matches(parent):
        raise SarError(f"{parent} is an export, which cannot learn: give the .pt that it came from")
    old = Checkpoint.load(parent)
    made, recipe = old.description, _recipe(old)
    settings.read.require_fit_for(spec := made.chip)
    margin = recipe.margin_for(spec)
    chips = new_chips(lesson_files(new, made.classes, settings.exclude), old, settings.read, margin)
    second = halves(chips, len(made.classes), settings.group)
    try:
        known, record = old.locate(Path(data) if data else None, margin)
    except SarError as error:
        raise SarError(
            f"{error}. Without them the model would forget, and could set no threshold. You can "
            f"still train on new chips of every class that you need, with this model as "
            f"{option('pretrained')}, or fit its export to field chips with sar-calib threshold"
        ) from error
    outliers = own_outliers(settings, spec, chips)
    if outliers and (shared := sum(map(outliers.shared_with, (known.training, known.held)))):
        raise SarError(f"{shared} chips in {settings.outliers} are known chips of this model")

    epochs = settings.epochs or EPOCHS
    brief = max(1, round(_FOLD_SHARE * epochs))
    with (
        start_worker(settings.device) as worker,
        Progress("teaching", epochs + 2 * brief, long=True) as progress,
    ):
        tutor = Tutor(known, recipe, outliers, worker, settings.seed, made.score, progress)
        trial = cross_validate(tutor, chips, second, brief, made)
        calibrator, losses = tutor.teach(chips, epochs)
    calibrator = settle(calibrator, chips, trial, old)
    promise = made.threshold.keep, made.threshold.confidence
    calibrated = calibrator.calibrate(*promise, made.score, made.block)

    lesson = Lesson(str(new.resolve()), settings.read, calibrator.topics[len(known.topics) :])
    record = replace(
        record,
        training=calibrator.training.labels_by_hash(),
        calibration=calibrator.held.labels_by_hash(),
        replaced=(),
        lessons=(*record.lessons, lesson),
    )
    description = replace(calibrated.description, losses=tuple(losses))
    taught = Checkpoint(calibrated.network, description, calibrated.score_state, record, old.finder)
    taught = taught.save(target)
    _compare(old, taught)
    log_weaknesses(description)
    return taught


def _settings(changes: dict[str, Any]) -> Settings:
    for names, reason in _REFUSED.items():
        if given := [name for name in names if changes.get(name) is not None]:
            raise SarError(f"{option(given[0])} cannot apply, since a taught model {reason}")
    if distributed.is_torchelastic_launched():
        raise SarError("teaching is short and runs in one process: start it without torchrun")
    return Settings().changed(**changes)


def _recipe(model: Checkpoint) -> Recipe:
    """The one that it was trained with."""
    recipe, augment = choose("recipe", model.description.recipe, RECIPES), model.provenance.augment
    if augment == "fitted":  # format 1 had no choice
        augment = "targets" if recipe.augment == "fitted" else recipe.augment
    return replace(recipe, augment=augment, loss=model.description.loss)


def _compare(old: Checkpoint, taught: Checkpoint) -> None:
    """Say what the lesson cost the chips that both models held out."""
    before, after = old.description, taught.description
    first = {before.classes[label] for label in old.provenance.calibration.values()}
    if before.held_out and before.unknowns:
        was, now = (sum(each.held_out[name].right for name in first) for each in (before, after))
        _log.info(
            f"before the lesson it was right on {was} held-out chips (now {now}), and accepted "
            f"{before.unknowns.text(before.threshold.value)}"
        )
