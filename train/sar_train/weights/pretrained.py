"""Start a network from a file's weights."""

import logging
from collections.abc import Collection, Sequence
from pathlib import Path

import torch
from torch import Tensor

from sar_calib.fit.network import Network
from sar_calib.fit.normalise import GreyLevels
from sar_runtime.description import ChipSpec
from sar_runtime.errors import ModelError, option
from sar_train.backbones.networks import build_network
from sar_train.checkpoint import Checkpoint, is_ours
from sar_train.weights.finding import find_network
from sar_train.weights.matching import MisfitError, ends, match, say_left_out
from sar_train.weights.reading import load_any

_log = logging.getLogger(__name__)


class _OtherBackboneError(ModelError):
    pass


def build_pretrained(
    archs: Sequence[str], spec: ChipSpec, path: Path, classes: Collection[str]
) -> tuple[str, Network, Checkpoint | None]:
    """The first of these backbones that the file fits, with what `load_pretrained` returns."""
    misfits = []
    for arch in archs:
        network = build_network(arch, len(classes), spec)
        try:
            return arch, network, load_pretrained(network, path, classes)
        except _OtherBackboneError as misfit:
            misfits.append(misfit)
    raise misfits[0]


def load_pretrained(
    network: Network, path: Path, classes: Collection[str] = ()
) -> Checkpoint | None:
    """Take all of a file's weights but those of the last layer, whose classes are others.

    Returns the file's checkpoint if sar-train wrote it. `classes` are the new network's.
    """
    content = load_any(path)
    ours = Checkpoint.from_content(content, path) if is_ours(content) else None
    found = find_network(ours.network.backbone if ours else content, path)
    try:
        matched = match(network.backbone, found, path)
    except MisfitError as misfit:
        raise _OtherBackboneError(f"{path} does not fit this backbone: {misfit}") from None
    stem = f"{ends(network.backbone)[0]}.weight"
    weights = matched.body | network.head.state_dict(prefix=f"{network.head_path}.")
    channels = network.backbone.get_parameter(stem).shape[1]
    if weights[stem].shape[1] != channels:
        weights[stem] = weights[stem].float().sum(1, keepdim=True) * _shares(network, channels)
    network.backbone.load_state_dict(weights)
    deep_head = matched.head if len(matched.head) > 2 else {}
    say_left_out(path, found, matched, deep_head)
    if ours and (dropped := [name for name in ours.description.classes if name not in classes]):
        _log.warning(
            f"the new model will not know {', '.join(dropped)}: to keep the classes of {path} "
            f"and add to them, give it as {option('from')} in place of {option('pretrained')} "
            "(in Python, call teach)"
        )
    return ours


def _shares(network: Network, channels: int) -> Tensor:
    """1×C×1×1 factors under which the input's channels add up to one normalised channel.

    Σ (s_c / Σs) (x − m_c) / s_c = (x − mean m) / mean s.
    """
    normalise = network.normalise
    std = normalise.std if isinstance(normalise, GreyLevels) else torch.ones(1, channels, 1, 1)
    return std / std.sum()
