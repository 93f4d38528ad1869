"""Add rejection to a classifier that was trained elsewhere, and export it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from torch import nn

from sar_calib.fit.network import Network
from sar_calib.fit.normalise import GreyLevels
from sar_calib.fit.scores import DEFAULT_SCORE
from sar_export.exporting import ExportOptions, write_model
from sar_runtime.chips import ReadOptions
from sar_runtime.conformal import DEFAULT_KEEP
from sar_runtime.console import say
from sar_runtime.description import ChipSpec
from sar_runtime.errors import CheckError, SarError, choose
from sar_runtime.model_file import ModelFile
from sar_runtime.outputs import MODEL, Output
from sar_train.backbones import BACKBONES
from sar_train.calibration import IMPORTED, Calibrator
from sar_train.dataset import ChipSet, class_files, files_of, load_set
from sar_train.foreign import rebuild
from sar_train.losses import LOSSES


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
    output: Path,
    options: ExportOptions | None = None,
    arch: str | None = None,
) -> ModelFile:
    """Calibrate and export any classifier whose last nn.Linear gives the logits.

    `blocks` are submodule paths in the order in which they run, or names mapped to such paths.
    `normalise` turns N×1×H×W pixels, fitted as `spec` says, into the module's input. The module
    is left on the CPU, in evaluation mode.
    """
    options = options or ExportOptions()
    choose("loss", origin.loss, LOSSES)
    Output(output, MODEL)  # fails now, if it will fail
    named = blocks if isinstance(blocks, Mapping) else {path: path for path in blocks}
    network = Network(normalise, module, named).cpu().eval()
    training, held = _chips(origin, spec, network.head.out_features)
    _check_accuracy(network, held, origin)
    arch = arch or type(module).__name__
    calibrator = Calibrator(
        network, training, held, spec, IMPORTED, arch, origin.loss, origin.data, origin.read
    )
    checkpoint = calibrator.checkpoint(
        options.keep or DEFAULT_KEEP,
        options.confidence,
        options.score or DEFAULT_SCORE,
        options.block,
    )
    return write_model(checkpoint, calibrator, output, options)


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
            f"{path} takes one channel, so give --mean and --std one value each, not {len(mean)} "
            f"and {len(std)} (--recipe paper alone means ImageNet's three)"
        )
    blocks = BACKBONES[theirs.arch].blocks(theirs.module)
    normalise = GreyLevels(mean, std, theirs.channels)
    return export_module(
        theirs.module, blocks, spec, normalise, origin, output, options, theirs.arch
    )


def _chips(origin: Origin, spec: ChipSpec, logits: int) -> tuple[ChipSet, ChipSet]:
    data = files_of(origin.classes, origin.data) if origin.classes else class_files(origin.data)
    classes = list(data)
    if len(classes) != logits:
        raise SarError(
            f"the network has {logits} outputs, and there are {len(classes)} classes "
            f"({', '.join(classes)}): name its classes in order with --classes"
        )
    known = files_of(classes, origin.known, None)
    training, held = (load_set(files, spec, origin.read) for files in (data, known))
    if shared := held.shared_with(training):
        raise SarError(
            f"{shared} chips of {origin.known} are also in {origin.data}: the threshold needs "
            "chips that the network never saw"
        )
    return training, held


def _check_accuracy(network: Network, held: ChipSet, origin: Origin) -> None:
    try:
        answers = network.read(held.chips).logits.argmax(1)
    except RuntimeError as error:
        raise SarError(f"the network cannot take these chips: {error}") from error
    # Two swapped classes out of many would pass a check of the accuracy alone.
    usual = [int(answers[held.labels == k].mode().values) for k in range(len(held.classes))]
    swapped = [k for k, answer in enumerate(usual) if answer != k]
    if swapped and len(set(usual)) == len(usual):
        order = ",".join(held.classes[usual.index(k)] for k in range(len(usual)))
        raise CheckError(
            f"the network's classes seem to be in another order: try --classes {order}"
        )
    accuracy = float((answers == held.labels).float().mean())
    if accuracy < origin.min_accuracy:
        raise CheckError(
            f"the network is right on only {accuracy:.1%} of {origin.known}, so the class order, "
            "input size or scaling is probably not what it was trained with; if it really is no "
            f"better, lower --min-accuracy from {origin.min_accuracy:g}"
        )
    say(f"accuracy on {len(held)} known chips: {accuracy:.1%}")
