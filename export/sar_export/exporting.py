"""From a calibrated checkpoint to a verified ONNX file: what sar-export does."""

from dataclasses import dataclass, replace
from importlib.metadata import version
from pathlib import Path

import numpy as np
import torch

from sar_calib.fit.scores import CHEAP_SCORES, SCORES, Score
from sar_calib.made_up import score_in_graph
from sar_calib.stamp import stamp
from sar_export.graph import Graph
from sar_export.tracing import to_onnx
from sar_export.verify import compare
from sar_runtime.backends import open_backend
from sar_runtime.console import say
from sar_runtime.description import Precision
from sar_runtime.model_file import ModelFile
from sar_runtime.outputs import MODEL, Output
from sar_runtime.probes import make_probes
from sar_runtime.weaknesses import weaknesses
from sar_train.calibration import Calibrator
from sar_train.checkpoint import Checkpoint
from sar_train.simulator import probe_chips

_PROBES, _COMPARED = 4, 16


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
    named: bool = True
    """False if the user did not choose the output's name. A model that is there is then replaced
    only if it is an export of this checkpoint, or of one that this checkpoint was written over."""


def export(
    checkpoint: Checkpoint,
    output: Path,
    options: ExportOptions | None = None,
    data: Path | None = None,
) -> ModelFile:
    """Export what sar-train made. Only options that need the chips read them, from `data` or
    from where training found them."""
    options = options or ExportOptions()
    _open_output(output, checkpoint, options)  # fails now, if it will fail
    stored = checkpoint.description
    keep = options.keep or stored.threshold.keep
    confidence = options.confidence or stored.threshold.confidence
    score, block = options.score or stored.score, options.block or stored.block
    changed = (score, block) != (stored.score, stored.block)
    # Format 1 has no made-up unknowns and no figures by class. The chips give them again.
    incomplete = stored.unknowns is None
    calibrator = None
    if changed or options.all_scores or options.precision != "fp32" or (incomplete and data):
        calibrator = Calibrator.reopen(checkpoint, data)
    if calibrator and (changed or incomplete):
        # A higher rate comes as a move afterwards, which is refused if it ruins rejection.
        fresh = calibrator.checkpoint(
            min(keep, stored.threshold.keep), stored.threshold.confidence, score, block
        )
        description = replace(fresh.description, origin=stored.origin)
        checkpoint = replace(checkpoint, description=description, score_state=fresh.score_state)
    checkpoint = replace(checkpoint, description=checkpoint.description.moved(keep, confidence))
    return write_model(checkpoint, calibrator, output, options)


def write_model(
    checkpoint: Checkpoint, calibrator: Calibrator | None, output: Path, options: ExportOptions
) -> ModelFile:
    """Trace, compare with PyTorch, convert, add the probes, and only then write."""
    target = _open_output(output, checkpoint, options)
    description = checkpoint.description
    others = _other_scores(checkpoint, calibrator if options.all_scores else None)
    graph = Graph(checkpoint, others, blocks=options.all_scores)
    simulated = probe_chips(_COMPARED, description.chip.size)
    chips = simulated[:, None].astype(np.float32)
    if calibrator:
        step = -(-len(calibrator.training) // _COMPARED)
        chips = np.concatenate([chips, calibrator.training.chips[::step].numpy()])
    with torch.no_grad():
        outputs = tuple(graph(torch.from_numpy(chips[:1])))
    description = replace(
        description,
        scores={description.score: "score"} | {name: name for name in others},
        outputs=outputs,
        batch=options.batch,
        derived=(
            "the network's weights",
            "the score of each calibration chip",
            "a 32-bit hash of each training and calibration chip",
            *["each class's counts of held-out chips"] * bool(description.held_out),
            *["the scores of unknowns made up from training chips"] * bool(description.unknowns),
            *filter(None, (SCORES[name].derived for name in (description.score, *others))),
        ),
        versions=description.versions | {name: version(name) for name in ("sar-edge", "onnx")},
    )
    model = stamp(to_onnx(graph, outputs, options.batch), description)
    with open_backend(model, "cpu") as backend:
        difference = compare(graph, backend, chips)
    say(
        f"the graph matches PyTorch on {len(chips)} chips (largest relative error {difference:.0e})"
    )
    if options.precision != "fp32":
        from sar_export.precision import convert

        assert calibrator
        model = convert(model, options.precision, calibrator.training, calibrator.held)
        made = model.description
        unknowns = score_in_graph(model, *calibrator.sample, made.threshold.value)
        if made.unknowns:
            unknowns = replace(unknowns, limit=made.unknowns.limit)
        model = replace(model, description=replace(made, unknowns=unknowns))
    with open_backend(model, "cpu") as backend:
        probes = make_probes(simulated[:_PROBES], backend.run)
    model = stamp(model.content, replace(model.description, probes=probes))
    target.write(model.content)
    say(model.description.unknowns_accepted)
    for weakness in weaknesses(model.description):
        say(f"warning: {weakness}")
    return model


def _open_output(path: Path, checkpoint: Checkpoint, options: ExportOptions) -> Output:
    origins = {checkpoint.description.origin, *checkpoint.source.replaced}
    return Output(
        path,
        MODEL,
        named=options.named,
        expendable=lambda earlier: ModelFile.open(earlier).description.origin in origins,
    )


def _other_scores(checkpoint: Checkpoint, calibrator: Calibrator | None) -> dict[str, Score]:
    """The cheap scores, or with a calibrator to fit them every score that the model can have."""
    context = checkpoint.context
    return {
        name: kind(context, calibrator.fit_score(name, context.block) if calibrator else None)
        for name, kind in SCORES.items()
        if name != checkpoint.description.score
        and (calibrator or name in CHEAP_SCORES)
        and (context.evidential or not kind.needs_evidence)
    }
