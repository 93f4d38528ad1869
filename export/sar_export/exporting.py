"""From a calibrated checkpoint to a verified ONNX file: what sar-export does."""

import logging
from collections.abc import Sequence
from dataclasses import astuple, dataclass, replace
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any, get_args

import numpy as np
import torch

from sar_calib.fit.calibrator import Calibrated, Calibrator
from sar_calib.fit.scores import CHEAP_SCORES, SCORES, Score
from sar_calib.fit.topics import with_topics
from sar_calib.stamp import stamp
from sar_calib.thresholds.made_up import score_in_graph
from sar_export.finder import make_finder, with_finder
from sar_export.graph.module import Graph
from sar_export.graph.tracing import to_onnx
from sar_export.graph.verify import compare
from sar_export.precision import convert
from sar_runtime.backends import open_backend
from sar_runtime.description import Description, Precision
from sar_runtime.errors import SarError, choose, option
from sar_runtime.model.file import ModelFile
from sar_runtime.model.probes import make_probes
from sar_runtime.model.threshold import DEFAULT_KEEP, chips_needed
from sar_runtime.model.weaknesses import log_weaknesses
from sar_runtime.progress import Progress
from sar_runtime.versions import versions
from sar_runtime.writing.outputs import MODEL, Output
from sar_train.checkpoint import Checkpoint
from sar_train.finder import require_steps
from sar_train.finder.making import Finder
from sar_train.simulator import probe_chips

_PROBES, _COMPARED = 4, 16

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class ExportOptions:
    """None keeps what the checkpoint has."""

    precision: Precision = "fp32"
    score: str | None = None
    block: str | None = None
    keep: float | None = None
    confidence: float | None = None
    all_scores: bool = False
    batch: int | None = None
    clutter: Path | None = None
    """The user's own empty scenes. With these or with `finder_steps`, a new finder is made."""
    finder_steps: int | None = None
    """0 leaves the finder out."""
    named: bool = True
    """False if the user did not choose the output's name. A model that is there is then replaced
    only if it is an export, plain or with these options, of this checkpoint or of one that this
    checkpoint was written over."""

    def __post_init__(self) -> None:
        choose("precision", self.precision, dict.fromkeys(get_args(Precision)))
        chips_needed(DEFAULT_KEEP if self.keep is None else self.keep, self.confidence)
        require_steps(self.finder_steps)
        if self.batch is not None and self.batch < 1:
            raise SarError(f"{option('batch')} must be 1 or more, and is {self.batch}")
        if self.clutter is not None:
            object.__setattr__(self, "clutter", Path(self.clutter))

    def mark(self, lineage: str) -> str:
        """The lineage of an export with these options, which a plain one must not replace."""
        chosen = replace(self, named=True)
        # The file holds no local path.
        values = tuple(isinstance(value, Path) or value for value in astuple(chosen))
        return lineage if chosen == ExportOptions() else f"{lineage} {values}"


def export(
    checkpoint: Checkpoint | str | PathLike[str],
    output: str | PathLike[str] | None = None,
    options: ExportOptions | None = None,
    data: str | PathLike[str] | None = None,
    **changes: Any,
) -> ModelFile:
    """Export what sar-train made, by default beside its file. `changes` are fields of `options`.

    The chips are read only for options that need them or for a missing finder: from `data`, or
    from where training found them.
    """
    options = replace(options or ExportOptions(), **changes)
    if not isinstance(checkpoint, Checkpoint):
        if output is None:
            output, options = Path(checkpoint).with_suffix(".onnx"), replace(options, named=False)
        checkpoint = Checkpoint.load(checkpoint)
    if output is None:
        raise SarError("a checkpoint in memory needs the name of an output")
    stored = checkpoint.description
    target = model_output(output, options, stored.lineage, *checkpoint.provenance.replaced)
    keep = options.keep or stored.threshold.keep
    confidence = options.confidence or stored.threshold.confidence
    score, block = options.score or stored.score, options.block or stored.block
    changed = (score, block) != (stored.score, stored.block)
    # Format 1 has no made-up unknowns and no figures by class. The chips give them again.
    incomplete = stored.unknowns is None
    model: Calibrated = checkpoint
    calibrator, folder = None, Path(data) if data else None
    if changed or options.all_scores or options.precision != "fp32" or (incomplete and data):
        calibrator = checkpoint.reopen(folder)
    if calibrator and calibrator.topics and score != stored.score:
        _log.warning(
            f"the taught chips were cross-validated with the score {stored.score}, so with "
            f"{score} they have no scale of their own, and nothing is promised for their like"
        )
    if calibrator and (changed or incomplete):
        # A higher rate comes as a move afterwards, which is refused if it ruins rejection.
        first = min(keep, stored.threshold.keep)
        state = None if changed else checkpoint.score_state
        model = calibrator.calibrate(first, stored.threshold.confidence, score, block, state)
    description = replace(
        model.description.moved(keep, confidence), lineage=options.mark(stored.lineage)
    )
    finder = checkpoint.finder
    if finder is None or options.clutter or options.finder_steps is not None:
        files = partial(checkpoint.chip_files, folder)
        usual = checkpoint.provenance.finder_steps
        finder = make_finder(files, options.clutter, options.finder_steps, usual)
    return write_model(replace(model, description=description), calibrator, target, options, finder)


def model_output(path: str | PathLike[str], options: ExportOptions, *lineages: str) -> Output:
    """Where to write. Under a name that the user did not choose, only these lineages may go."""
    lineages = (*lineages, *map(options.mark, lineages))
    return Output(
        Path(path),
        MODEL,
        named=options.named,
        expendable=lambda earlier: ModelFile.open(earlier).description.lineage in lineages,
    )


def write_model(
    calibrated: Calibrated,
    calibrator: Calibrator | None,
    output: Output,
    options: ExportOptions,
    finder: Finder | None = None,
) -> ModelFile:
    """Trace, compare with PyTorch, convert, add the probes and the finder, and only then write."""
    spec = calibrated.description.chip
    simulated = probe_chips(_COMPARED, spec.size, spec.bands)
    chips = simulated.reshape(-1, *spec.shape).astype(np.float32)
    if calibrator:
        step = -(-len(calibrator.training) // _COMPARED)
        chips = np.concatenate([chips, calibrator.training.chips[::step].numpy()])
    with Progress("exporting", 3 + (options.precision != "fp32"), long=True) as progress:
        others = _other_scores(calibrated, calibrator if options.all_scores else None)
        graph = Graph(calibrated, others, blocks=options.all_scores)
        with torch.no_grad():
            outputs = tuple(graph(torch.from_numpy(chips[:1])))
        description = _described(calibrated.description, list(others), outputs, options.batch)
        progress.advance()
        model = stamp(to_onnx(graph, spec.shape, outputs, options.batch), description)
        progress.advance()
        with open_backend(model, "cpu") as backend:
            difference = compare(graph, backend, chips)
        _log.info(
            f"the graph matches PyTorch on {len(chips)} chips "
            f"(largest relative error {difference:.0e})"
        )
        progress.advance()
        if options.precision != "fp32":
            assert calibrator
            model = _converted(model, options.precision, calibrator)
    with open_backend(model, "cpu") as backend:
        probes = make_probes(simulated[:_PROBES], backend.run)
    model = stamp(model.content, replace(model.description, probes=probes))
    if finder:
        model = with_finder(model, finder)
    output.write(model.content)
    _log.info(model.description.unknowns_accepted)
    log_weaknesses(model.description)
    return model


def _described(
    description: Description, others: Sequence[str], outputs: tuple[str, ...], batch: int | None
) -> Description:
    """With what only the graph has: its `others` scores, its outputs and its batch."""
    return replace(
        description,
        scores={description.score: "score"} | {name: name for name in others},
        outputs=outputs,
        batch=batch,
        derived=(
            "the network's weights",
            "the score of each calibration chip",
            "a 32-bit hash of each training and calibration chip",
            *["each class's counts of held-out chips"] * bool(description.held_out),
            *["the logit gaps of misnamed calibration chips"] * bool(description.class_sets),
            *["a feature vector for each taught chip"]
            * (bool(description.taught) and SCORES[description.score].takes_offsets),
            *["the scores of unknowns made up from training chips"] * bool(description.unknowns),
            *filter(None, (SCORES[name].derived for name in (description.score, *others))),
        ),
        versions=description.versions | versions("sar-edge", "onnx"),
    )


def _converted(model: ModelFile, precision: Precision, calibrator: Calibrator) -> ModelFile:
    """In a lower precision, with the made-up unknowns as that graph scores them."""
    model = convert(model, precision, calibrator.training, calibrator.held)
    made = model.description
    unknowns = score_in_graph(model, *calibrator.sample, made.threshold.value)
    if made.unknowns:
        unknowns = replace(unknowns, limit=made.unknowns.limit)
    sets = made.class_sets and with_topics(made.class_sets, calibrator.topics)
    return replace(model, description=replace(made, unknowns=unknowns, class_sets=sets))


def _other_scores(model: Calibrated, calibrator: Calibrator | None) -> dict[str, Score]:
    """The cheap scores, or with a calibrator to fit them every score that the model can have."""
    parts = model.parts
    return {
        name: kind(parts, calibrator.fit_score(name, parts.block) if calibrator else None)
        for name, kind in SCORES.items()
        if name != model.description.score
        and (calibrator or name in CHEAP_SCORES)
        and (parts.evidential or not kind.needs_evidence)
    }
