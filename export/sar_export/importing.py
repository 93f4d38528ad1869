"""Add rejection to a classifier that was trained elsewhere, and export it."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain
from os import PathLike
from pathlib import Path
from typing import Any

import torch
from torch import nn

from sar_calib.fit.calibrator import IMPORTED, Calibrator
from sar_calib.fit.chip_set import ChipSet
from sar_calib.fit.network import Network
from sar_calib.fit.normalise import GreyLevels
from sar_calib.fit.scores import DEFAULT_SCORE
from sar_export.exporting import ExportOptions, model_output, write_model
from sar_export.finder import make_finder
from sar_runtime.chips import ReadOptions
from sar_runtime.description import ChipSpec
from sar_runtime.errors import CheckError, SarError, choose, option
from sar_runtime.model.file import ModelFile
from sar_runtime.model.threshold import DEFAULT_KEEP
from sar_train.backbones import BACKBONES
from sar_train.data.input_spec import describe_input
from sar_train.data.loading import class_files, files_of, load_set
from sar_train.data.sample import Sample
from sar_train.finder.chips import ChipFiles
from sar_train.learning import LOSSES
from sar_train.weights.rebuilding import rebuild

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Origin:
    """How a classifier was trained, which its weights cannot say."""

    data: Path
    """The class folders that it was trained on."""
    known: Path
    """Class folders of chips that it never saw, for the threshold."""
    loss: str
    classes: Sequence[str] = ()
    """In the order of the logits. By default the folders' names, sorted."""
    min_accuracy: float = 0.9
    """On `known`. Below it the class order or the pre-processing is taken to be wrong."""
    read: ReadOptions = field(default_factory=ReadOptions)


def export_module(
    module: nn.Module,
    blocks: Mapping[str, str] | Sequence[str],
    spec: ChipSpec,
    normalise: nn.Module,
    origin: Origin,
    output: str | PathLike[str],
    options: ExportOptions | None = None,
    arch: str | None = None,
) -> ModelFile:
    """Calibrate and export any classifier whose last nn.Linear gives the logits.

    `blocks` are submodule paths in the order in which they run, or names mapped to such paths.
    `normalise` turns N×C×H×W pixels, fitted as `spec` says, into the module's input. The module
    is left on the CPU, in evaluation mode.
    """
    options = options or ExportOptions()
    loss = choose("loss", origin.loss, LOSSES)
    model_output(output, replace(options, named=True))  # fails now, if it will fail
    named = blocks if isinstance(blocks, Mapping) else {path: path for path in blocks}
    network = Network(normalise, module, named).cpu().eval()
    spec, training, held, paths = _chips(origin, spec, network.head.out_features)
    _check_accuracy(network, held, origin)
    arch = arch or type(module).__name__
    calibrator = Calibrator(
        network, training, held, spec, IMPORTED, arch, origin.loss, loss.evidential
    )
    model = calibrator.calibrate(
        options.keep or DEFAULT_KEEP,
        options.confidence,
        options.score or DEFAULT_SCORE,
        options.block,
    )
    network.to(memory_format=torch.contiguous_format)
    target = model_output(output, options, model.description.lineage)
    marked = replace(model.description, lineage=options.mark(model.description.lineage))
    files = ChipFiles(paths, spec, origin.read, {*training.hashes}, {*held.hashes})
    finder = make_finder(lambda: files, options.clutter, options.finder_steps)
    return write_model(replace(model, description=marked), calibrator, target, options, finder)


def export_weights(
    content: Any,
    path: Path,
    arch: str | None,
    spec: ChipSpec,
    levels: tuple[Sequence[float], Sequence[float]],
    origin: Origin,
    output: Path,
    options: ExportOptions,
) -> ModelFile:
    """Export the state dict or torchvision model in `content`, which was loaded from `path`.

    `levels` are the mean and deviation that its training gave to torchvision's Normalize.
    """
    theirs = rebuild(content, path, arch)
    mean, std = levels
    if theirs.channels == 1 and (len(mean), len(std)) != (1, 1):
        raise SarError(
            f"{path} takes one channel, so give {option('mean')} and {option('std')} one value "
            f"each, not {len(mean)} and {len(std)} (the paper's recipe has ImageNet's three)"
        )
    blocks = BACKBONES[theirs.arch].blocks(theirs.module)
    normalise = GreyLevels(mean, std, theirs.channels)
    spec = replace(spec, bands=theirs.channels)  # if the chips have as many, and else one
    # Faster for the passes over the chips. A user's own module may not work in that layout.
    theirs.module.to(memory_format=torch.channels_last)
    return export_module(
        theirs.module, blocks, spec, normalise, origin, output, options, theirs.arch
    )


def _chips(
    origin: Origin, spec: ChipSpec, logits: int
) -> tuple[ChipSpec, ChipSet, ChipSet, list[str]]:
    """The input, the training and the held-out chips, and the files of both."""
    data = files_of(origin.classes, origin.data) if origin.classes else class_files(origin.data)
    classes = list(data)
    if len(classes) != logits:
        raise SarError(
            f"the network has {logits} outputs, and there are {len(classes)} classes "
            f"({', '.join(classes)}): name its classes in order with {option('classes')}"
        )
    paths = [path for files in data.values() for path in files]
    told = origin.read
    if told.range_direction is None:
        told = replace(told, range_direction=spec.range_direction)
    spec = describe_input(spec, Sample(data), told, may_turn=False)
    known = files_of(classes, origin.known, None)
    training, held = (load_set(files, spec, origin.read) for files in (data, known))
    if shared := held.shared_with(training):
        raise SarError(
            f"{shared} chips of {origin.known} are also in {origin.data}: the threshold needs "
            "chips that the network never saw"
        )
    return spec, training, held, [*paths, *chain.from_iterable(known.values())]


def _check_accuracy(network: Network, held: ChipSet, origin: Origin) -> None:
    try:
        answers = network.read(held.chips).logits.argmax(1)
    except RuntimeError as error:
        raise SarError(f"the network cannot take these chips: {error}") from error
    # Two swapped classes out of many would pass a check of the accuracy alone.
    usual = [int(answers[held.labels == k].mode().values) for k in range(len(held.classes))]
    swapped = [k for k, answer in enumerate(usual) if answer != k]
    if swapped and len(set(usual)) == len(usual):
        order = [held.classes[usual.index(k)] for k in range(len(usual))]
        raise CheckError(
            f"the network's classes seem to be in another order: try {option('classes', order)}"
        )
    accuracy = float((answers == held.labels).float().mean())
    if accuracy < origin.min_accuracy:
        raise CheckError(
            f"the network is right on only {accuracy:.1%} of {origin.known}, so the class order, "
            "input size or scaling is probably not what it was trained with; if it really is no "
            f"better, lower {option('min_accuracy')} from {origin.min_accuracy:g}"
        )
    _log.info(f"accuracy on {len(held)} known chips: {accuracy:.1%}")
