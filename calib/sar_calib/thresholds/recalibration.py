"""Give an exported model a new threshold. The graph stays as it is."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import takewhile
from pathlib import Path
from typing import Any

import numpy as np

from sar_calib.metrics import Doubles, Rate
from sar_calib.sets.folders import FileSet, Folder, Skipped, known_set
from sar_calib.sets.scoring import Chip, Invalid, ScoredSet, open_model, reuse_warnings, run_sets
from sar_calib.stamp import stamp
from sar_calib.thresholds import made_up
from sar_calib.thresholds.setting import set_threshold
from sar_runtime.chips import ReadOptions, load_chips
from sar_runtime.chips.hashes import HashFilter
from sar_runtime.description import FORMAT_VERSION, Description
from sar_runtime.errors import CheckError, SarError
from sar_runtime.model.file import ModelFile
from sar_runtime.model.threshold import Threshold, chips_needed, is_known
from sar_runtime.model.unknowns import UnknownScores
from sar_runtime.model.weaknesses import weaknesses
from sar_runtime.text import MOSTLY_UNKNOWN
from sar_runtime.writing.outputs import MODEL, Output

_NAMED = 5
_GEOMETRY = "their pixel spacing, range direction and scale with sar-calib diagnose"
_FEWEST_KEPT = 0.15
"""Unknowns made from chips that the model hardly knows score too low to show any harm."""


@dataclass(frozen=True)
class Recalibration:
    model: ModelFile
    """The new file. Its bytes are `model.content`."""
    kept_before: Rate
    """The share of the calibration chips that the earlier threshold keeps."""
    kept_after: Rate
    accuracy: Rate | None = None
    """On the calibration chips, if they came in class folders."""
    wrong_accepted: Rate | None = None
    """The same, at the new threshold."""
    duplicates: int = 0
    invalid: list[Invalid] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


def recalibrate(
    model: Folder | ModelFile,
    known: Folder | None = None,
    keep: float | None = None,
    confidence: float | None = None,
    *,
    on_average: bool = False,
    output: Folder | None = None,
    options: ReadOptions | None = None,
    skipped: Skipped | None = None,
    **backend: Any,
) -> Recalibration:
    """Set the threshold from `known`, flat or in class folders, or else from the stored scores.

    `keep` and `confidence` are the model's unless given; `on_average` drops its confidence. Chips
    with the same pixels count once: a copy adds no evidence, and would overstate the promise.
    The new model is written to `output`, if that is given.
    """
    if on_average and confidence is not None:
        raise SarError("give a confidence or ask for the average, not both")
    inputs = [] if isinstance(model, ModelFile) else [Path(model)]
    target = None if output is None else Output(Path(output), MODEL, inputs)
    file = open_model(model)
    description, old = file.description, file.description.threshold
    keep = old.keep if keep is None else keep
    confidence = old.confidence if confidence is None and not on_average else confidence
    chips_needed(keep, confidence)  # refuses a rate outside 0 to 1 before any chip is read
    if known is None:
        result = _result(file, description.moved(keep, confidence))
    else:
        files = known_set(known, description.classes, (), skipped, allow_flat=True, part=None)
        result = _from_chips(file, files, keep, confidence, options, **backend)
    if target:
        target.write(result.model.content)
    return result


def _from_chips(
    file: ModelFile,
    files: FileSet,
    keep: float,
    confidence: float | None,
    options: ReadOptions | None,
    **backend: Any,
) -> Recalibration:
    description, old = file.description, file.description.threshold
    (answers,) = run_sets(file, [files], (), options, calibrating=True, **backend)
    rows = list({chip.digest: row for row, chip in enumerate(answers.chips)}.values())
    chips, scores = [answers.chips[row] for row in rows], answers.column("score")[rows]
    labelled = "" not in files.files
    best = answers.best_classes(description.classes)[rows]
    labels = answers.labels[rows] if labelled else best
    warnings = reuse_warnings(description, [answers])
    try:
        value = Threshold.calibrate(scores, keep, confidence).value
    except SarError as error:
        raise SarError("; ".join([str(error), *answers.left_out])) from None

    kept_before = Rate.of(is_known(scores, old.value)).value
    if description.unknowns is None and kept_before < _FEWEST_KEPT:
        raise CheckError(
            "this model records no made-up unknowns, and these chips are too far off to stand in: "
            f"export its checkpoint again with its training chips. {_cause(kept_before)}"
        )
    unknowns = description.unknowns or _unknowns_from(file, answers)
    if kept_before < 0.5:
        warnings.append(MOSTLY_UNKNOWN)
    strays = _strays(chips, scores, unknowns)
    if unknowns.ruined_by(value):
        cause = _cause(kept_before)
        raise CheckError(
            f"a threshold from these chips {unknowns.refusal(value)}. {strays}. {cause}"
        )
    uncertainty = answers.column("uncertainty")[rows] if description.evidential else None
    threshold = set_threshold(scores, labels.tolist(), keep, confidence, uncertainty)
    changed = dataclasses.replace(
        description,
        threshold=threshold,
        unknowns=unknowns,
        calibrated_on=HashFilter(hashes=(chip.digest for chip in chips)).text,
    )
    return _result(
        file,
        changed,
        accuracy=Rate.of(best == labels) if labelled else None,
        wrong_accepted=Rate.of((best != labels) & is_known(scores, value)) if labelled else None,
        duplicates=len(answers.chips) - len(rows),
        invalid=answers.invalid,
        warnings=warnings + [strays] * bool(strays),
    )


def _result(
    file: ModelFile, changed: Description, warnings: Sequence[str] = (), **facts: Any
) -> Recalibration:
    new = changed.threshold
    warnings = [*warnings, *weaknesses(changed)]
    if file.description.format_version < FORMAT_VERSION:
        warnings.append(f"the new file has format {FORMAT_VERSION}: upgrade sar-edge where it runs")
    scores = np.array(new.scores)
    return Recalibration(
        # No checkpoint can give this threshold again, so it is a lineage of its own.
        stamp(file.content, dataclasses.replace(changed, lineage=new.fingerprint)),
        Rate.of(is_known(scores, file.description.threshold.value)),
        Rate.of(is_known(scores, new.value)),
        warnings=warnings,
        **facts,
    )


def _strays(chips: list[Chip], scores: Doubles, unknowns: UnknownScores) -> str:
    """A sentence that names the chips too low to carry a threshold, or nothing if there is none."""
    low = list(takewhile(lambda row: unknowns.ruined_by(scores[row]), scores.argsort()))
    if not low:
        return ""
    names = ", ".join(chips[row].name for row in low[:_NAMED])
    return (
        f"{len(low)} of the {len(chips)} chips score as unknowns do, "
        f"at most {scores[low[-1]]:.4g}; lowest first: {names}{', ...' * (len(low) > _NAMED)}"
    )


def _cause(kept_before: float) -> str:
    if kept_before >= 0.5:
        return f"Take out those that are no known target, or check {_GEOMETRY}"
    return (
        f"The present threshold keeps only {kept_before:.0%}, so the set as a whole is unlike the "
        f"training chips: check {_GEOMETRY}, or train on such chips"
    )


def _unknowns_from(file: ModelFile, answers: ScoredSet) -> UnknownScores:
    """For a model that records none: made from these chips, since the training chips are gone."""
    description = file.description
    step = -(-len(answers.chips) // made_up.CHIPS)
    best = answers.best_classes(description.classes)[::step].tolist()
    wanted = {chip.name: name for chip, name in zip(answers.chips[::step], best, strict=True)}
    found = {
        name: pixels
        for path in dict.fromkeys(chip.file for chip in answers.chips[::step])
        for name, pixels in load_chips(path, description.chip, answers.options)
        if name in wanted and isinstance(pixels, np.ndarray)
    }
    chips = np.reshape(list(found.values()), (-1, *description.chip.shape))
    labels = [wanted[name] for name in found]
    # The file's own threshold may be a ruined one, which must not widen the limit.
    sound = max(description.threshold.value, float(np.quantile(description.threshold.scores, 0.2)))
    return made_up.score_in_graph(file, chips, labels, sound, answers.backend)
