"""From a calibrated checkpoint to a verified ONNX file: what sar-export does."""

from dataclasses import dataclass, replace
from importlib.metadata import version
from pathlib import Path

import numpy as np
import torch

from sar_calib.fit.scores import CHEAP_SCORES, SCORES, Score
from sar_calib.stamp import stamp
from sar_export.graph import Graph
from sar_export.tracing import to_onnx
from sar_export.verify import compare
from sar_runtime.atomic import require_writable, write_atomically
from sar_runtime.backends import open_backend
from sar_runtime.console import say
from sar_runtime.description import Precision
from sar_runtime.model_file import ModelFile
from sar_runtime.probes import make_probes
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


def export(
    checkpoint: Checkpoint,
    output: Path,
    options: ExportOptions | None = None,
    data: Path | None = None,
) -> ModelFile:
    """Export what sar-train made. Only options that need the chips read them, from `data` or
    from where training found them."""
    options = options or ExportOptions()
    require_writable(output)
    stored = checkpoint.description
    keep = options.keep or stored.threshold.keep
    confidence = options.confidence or stored.threshold.confidence
    score, block = options.score or stored.score, options.block or stored.block
    changed = (score, block) != (stored.score, stored.block)
    calibrator = None
    if changed or options.all_scores or options.precision != "fp32":
        calibrator = Calibrator.reopen(checkpoint, data)
    if calibrator and changed:
        checkpoint = calibrator.checkpoint(keep, confidence, score, block)
    else:
        threshold = stored.threshold.moved(keep, confidence)
        checkpoint = replace(checkpoint, description=replace(stored, threshold=threshold))
    return write_model(checkpoint, calibrator, output, options)


def write_model(
    checkpoint: Checkpoint, calibrator: Calibrator | None, output: Path, options: ExportOptions
) -> ModelFile:
    """Trace, compare with PyTorch, convert, add the probes, and only then write."""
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
    with open_backend(model, "cpu") as backend:
        probes = make_probes(simulated[:_PROBES], backend.run)
    model = stamp(model.content, replace(model.description, probes=probes))
    write_atomically(output, model.content)
    return model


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
