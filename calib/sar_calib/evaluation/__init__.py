"""Measure an exported model on known and unknown chips."""

import dataclasses
import json
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from sar_calib.evaluation.candidates import CandidateRates, candidates_of
from sar_calib.metrics import (
    ConfidenceBin,
    Doubles,
    Rate,
    Separation,
    Share,
    mean_rate,
    reliability,
    separation,
)
from sar_calib.sets.folders import Folder, Skipped, known_set, unknown_sets
from sar_calib.sets.scoring import Invalid, ScoredSet, open_model, reuse_warnings, run_sets
from sar_runtime.chips import ReadOptions
from sar_runtime.description import LOGITS, Description
from sar_runtime.model.file import ModelFile
from sar_runtime.model.threshold import is_known
from sar_runtime.model.weaknesses import weaknesses
from sar_runtime.text import MOSTLY_UNKNOWN


@dataclass(frozen=True)
class KnownRates:
    """Shares of the valid chips of one class, or of all, at the file's own threshold."""

    accuracy: Rate
    """The best class is right, whether the chip is kept or not."""
    kept: Rate
    wrong_accepted: Rate


@dataclass(frozen=True)
class UnknownRates:
    """What the file's own threshold lets through of one unknown set."""

    folder: str
    accepted: Rate
    by_folder: dict[str, Rate]
    """`accepted` for each subfolder."""
    accepted_as: dict[str, int]
    """How many accepted chips were given each class."""


@dataclass(frozen=True)
class ScoreResult:
    sets: dict[str, Separation]
    mean: Separation


@dataclass(frozen=True)
class Evaluation:
    """Without unknown sets, `unknown` and `scores` are empty and `brightness` is None."""

    model: str
    backend: str
    score: str
    """The name of the score that decides."""
    threshold: float
    keep: float
    coverage: float | None
    """The share of known chips whose candidates should hold their class. None if not calibrated."""
    known: KnownRates
    classes: dict[str, KnownRates]
    balanced_accuracy: Share
    """The plain mean of the classes' accuracies."""
    commonest_class: str
    commonest_accuracy: Rate
    """Of always naming the class that has the most of these known chips."""
    candidates: CandidateRates
    candidates_by_class: dict[str, CandidateRates]
    unknown: dict[str, UnknownRates]
    scores: dict[str, ScoreResult]
    brightness: ScoreResult | None
    confusion: dict[str, dict[str, int]]
    """Known chips by true class, then by best class."""
    reliability: list[ConfidenceBin]
    ece: float
    invalid: list[Invalid]
    """Chips that could not be judged. They are in none of the figures."""
    warnings: list[str]
    description: Description = field(repr=False, compare=False)
    answers: list[ScoredSet] = field(repr=False, compare=False)
    """The outputs for each chip: the known set first, then the unknown ones."""

    def to_json(self) -> str:
        """The figures, without `description` and `answers`."""
        return as_json(self)


def as_json(figures: object) -> str:
    """Dataclasses as JSON, without the fields that their repr leaves out."""

    def shown(value: Any) -> dict[str, Any]:
        return {f.name: getattr(value, f.name) for f in dataclasses.fields(value) if f.repr}

    return json.dumps(figures, default=shown, indent=2, allow_nan=False)


def evaluate(
    model: Folder | ModelFile,
    known: Folder,
    unknown: Folder | Sequence[Folder] = (),
    *,
    options: ReadOptions | None = None,
    skipped: Skipped | None = None,
    **backend: Any,
) -> Evaluation:
    """Judge a folder of class folders, and any number of folders of unknown chips.

    `skipped` hears of files that are not chips. `backend` takes `backend`, `threads` and the other
    settings of `Recognizer`.
    """
    file = open_model(model)
    description = file.description
    classes, threshold = description.classes, description.threshold
    others = unknown_sets(unknown, skipped)
    sets = [known_set(known, classes, others, skipped), *others]
    outputs = {description.score: "score", **description.scores} if others else {}
    fetched = [*outputs.values(), *[LOGITS] * bool(description.class_sets)]
    answers = run_sets(file, sets, fetched, options, **backend)
    ours, *theirs = answers

    def separate(scores: Sequence[ArrayLike]) -> ScoreResult:
        each, mean = separation(scores[0], scores[1:])
        return ScoreResult({a.name: s for a, s in zip(theirs, each, strict=True)}, mean)

    labels, best = ours.labels, ours.best_classes(classes)
    right, kept = labels == best, is_known(ours.column("score"), threshold.value)
    present = {name: labels == name for name in classes if name in labels}
    bins, ece = reliability(ours.column("confidence"), right)
    listed = candidates_of(ours, description)
    covered = np.array([label in names for label, names in zip(labels, listed, strict=True)])
    sizes = np.array([len(names) for names in listed])
    by_class = {name: _known_rates(right[rows], kept[rows]) for name, rows in present.items()}
    commonest = max(present, key=lambda name: by_class[name].kept.total)
    return Evaluation(
        model=file.hash,
        backend=ours.backend,
        score=description.score,
        threshold=threshold.value,
        keep=threshold.keep,
        coverage=description.class_sets.coverage if description.class_sets else None,
        known=_known_rates(right, kept),
        classes=by_class,
        balanced_accuracy=mean_rate([each.accuracy for each in by_class.values()]),
        commonest_class=commonest,
        commonest_accuracy=Rate.of(present[commonest]),
        candidates=CandidateRates.of(covered, sizes, kept),
        candidates_by_class={
            name: CandidateRates.of(covered[rows], sizes[rows], kept[rows])
            for name, rows in present.items()
        },
        unknown={each.name: _unknown_rates(each, description) for each in theirs},
        scores={name: separate([a.outputs[out] for a in answers]) for name, out in outputs.items()},
        brightness=separate(brightness_scores(answers)) if theirs else None,
        confusion={name: _tally(best[rows], classes) for name, rows in present.items()},
        reliability=bins,
        ece=ece,
        invalid=[chip for each in answers for chip in each.invalid],
        warnings=[
            *weaknesses(description),
            *[MOSTLY_UNKNOWN] * bool(kept.mean() < 0.5),
            *reuse_warnings(description, answers),
            *_warnings(ours, theirs, classes),
        ],
        description=description,
        answers=answers,
    )


def brightness_scores(answers: Sequence[ScoredSet]) -> list[Doubles]:
    """-|log mean amplitude - its median over the first set|: a score that needs no network."""
    logs = [np.log(np.maximum([c.brightness for c in each.chips], 1e-300)) for each in answers]
    return [-np.abs(values - np.median(logs[0])) for values in logs]


def _known_rates(right: NDArray[np.bool_], kept: NDArray[np.bool_]) -> KnownRates:
    return KnownRates(Rate.of(right), Rate.of(kept), Rate.of(kept & ~right))


def _unknown_rates(answers: ScoredSet, description: Description) -> UnknownRates:
    accepted, labels = (
        is_known(answers.column("score"), description.threshold.value),
        answers.labels,
    )
    return UnknownRates(
        str(answers.folder),
        Rate.of(accepted),
        {name: Rate.of(accepted[labels == name]) for name in np.unique(labels).tolist() if name},
        _tally(answers.best_classes(description.classes)[accepted], description.classes),
    )


def _tally(names: NDArray[np.str_], classes: Sequence[str]) -> dict[str, int]:
    counts = Counter(names.tolist())
    return {name: counts[name] for name in classes}


def _warnings(known: ScoredSet, unknown: Sequence[ScoredSet], classes: Sequence[str]) -> list[str]:
    warnings = []
    if absent := sorted(set(classes) - {chip.label for chip in known.chips}):
        warnings.append(f"no known chips of {', '.join(absent)}: the figures leave them out")
    digests = {chip.digest for chip in known.chips}
    for each in unknown:
        if shared := sum(chip.digest in digests for chip in each.chips):
            warnings.append(f"{shared} chips of the unknown set {each.name} are also known chips")
        elif named := sorted({each.folder.name, *each.labels.tolist()}.intersection(classes)):
            warnings.append(f"the unknown set {each.name} names known classes: {', '.join(named)}")
    return warnings
