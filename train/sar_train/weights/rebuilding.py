"""Make the built-in backbone that answers as a file's network does."""

import logging
from dataclasses import dataclass
from itertools import zip_longest
from pathlib import Path
from typing import Any

import torch
from torch import nn

from sar_runtime.errors import ModelError, choose, option
from sar_train.backbones import BACKBONES
from sar_train.weights.finding import Found, find_network
from sar_train.weights.matching import Match, MisfitError, ends, is_layer, match, say_left_out

_log = logging.getLogger(__name__)
_WAY_OUT = "from Python, export_module takes any network"
# What changes a layer's answers and no weight's shape.
_SETTINGS = (
    *("kernel_size", "stride", "padding", "padding_mode", "dilation"),
    *("ceil_mode", "output_size", "eps"),
)
# Dropout passes its input on in evaluation, and a loss is no step of the forward pass.
_IDLE = (nn.Identity, nn.modules.dropout._DropoutNd, nn.modules.loss._Loss)


@dataclass(frozen=True)
class Rebuilt:
    arch: str
    module: nn.Module
    channels: int
    """Of its input: one or three."""


def rebuild(content: Any, path: Path, arch: str | None = None) -> Rebuilt:
    """The network in `content`, loaded from `path`, as the named backbone or the one that fits."""
    found = find_network(content, path)
    arch, matched, last = _identify(found, path, arch)
    module = BACKBONES[arch].build(len(matched.head[f"{last}.weight"]))
    stem, head = ends(module)
    first = module.get_submodule(stem)
    assert isinstance(first, nn.Conv2d)
    first.weight = nn.Parameter(torch.empty(matched.body[f"{stem}.weight"].shape))
    first.in_channels = first.weight.shape[1]
    renamed = {head + key.removeprefix(last): value for key, value in matched.head.items()}
    module.load_state_dict(matched.body | renamed)
    if found.module is not None:
        _require_same_layers(found.module, module, path, arch)
    elif last != matched.prefix + head:
        _log.info(
            f"{path} does not show what comes before {last} in the head: taking it to be dropout"
        )
    say_left_out(path, found, matched)
    return Rebuilt(arch, module.eval(), first.in_channels)


def _identify(found: Found, path: Path, arch: str | None) -> tuple[str, Match, str]:
    """The backbone's name, its weights, and the file's name for its last layer."""
    misfits = {}
    for name in [arch] if arch else BACKBONES:
        with torch.device("meta"):
            backbone = choose("backbone", name, BACKBONES).build(2)
        try:
            matched = match(backbone, found, path)
            last = _last_layer(backbone, matched)
            for key, value in matched.around.items():
                if is_layer(key, value, matched.head):
                    raise MisfitError(f"it has an extra {key}")
            return name, matched, last
        except MisfitError as misfit:
            misfits[name] = misfit
    nearest = max(misfits, key=lambda name: misfits[name].share)
    cause = f"is no {nearest}: {misfits[nearest]}"
    if not arch:
        near = misfits[nearest].share > 0.5
        cause = f"it {cause}" if near else f"{option('arch')} says why not"
        cause = f"fits no built-in backbone ({cause})"
    raise ModelError(f"{path} {cause}; {_WAY_OUT}")


def _last_layer(backbone: nn.Module, matched: Match) -> str:
    """Its name in the file: fc, or fc.1 in a Sequential that starts with dropout."""
    head = ends(backbone)[1]
    layers = sorted({key.rpartition(".")[0] for key in matched.head}) or [matched.prefix + head]
    if len(layers) > 1:
        raise MisfitError(f"its head is more than one linear layer ({', '.join(layers)})")
    keys = [f"{layers[0]}.weight", f"{layers[0]}.bias"]
    if key := max(set(keys) ^ set(matched.head), default=None):
        raise MisfitError(f"it lacks {key}" if key in keys else f"it has an extra {key}")
    weight, bias = (matched.head[key] for key in keys)
    shape = (bias.numel(), backbone.get_parameter(f"{head}.weight").shape[1])
    if weight.shape != shape or bias.ndim != 1:
        raise MisfitError(f"its {keys[0]} has shape {tuple(weight.shape)}, not {shape}")
    return layers[0]


def _require_same_layers(theirs: nn.Module, ours: nn.Module, path: Path, arch: str) -> None:
    """A changed stride or a removed pooling layer leaves every weight's shape as it was."""
    for their, our in zip_longest(_leaves(theirs), _leaves(ours)):
        if their is None or our is None or _settings(their) != _settings(our):
            raise ModelError(
                f"{path} has other layers than {arch}: {their or 'nothing'} in place of "
                f"{our or 'nothing'}; {_WAY_OUT}"
            )


def _leaves(model: nn.Module) -> list[nn.Module]:
    layers = (layer for _, layer in model.named_modules(remove_duplicate=False))
    return [m for m in layers if not list(m.children()) and not isinstance(m, _IDLE)]


def _settings(layer: nn.Module) -> list[Any]:
    values = (getattr(layer, name, None) for name in _SETTINGS)
    return [type(layer), *((value, value) if isinstance(value, int) else value for value in values)]
