"""Give a state dict's tensors a backbone's names, and tell which of the rest may be left out."""

import logging
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

from torch import Tensor, nn

from sar_train.weights.finding import Found, same_weights, several_networks

_log = logging.getLogger(__name__)
_NOT_IN_THE_NETWORK = re.compile(r"loss|criteri|metric", re.IGNORECASE)


class MisfitError(Exception):
    """The first way in which weights do not fit a backbone."""

    def __init__(self, reason: str, share: float = 1.0) -> None:
        super().__init__(reason)
        self.share = share
        """Of the backbone's tensors, those that do fit."""


@dataclass(frozen=True)
class Match:
    body: dict[str, Tensor]
    """All of the backbone but its last layer. The stem may take one channel or three."""
    head: dict[str, Tensor]
    """What is in the last layer's place, by the file's names."""
    around: dict[str, Tensor]
    """What is not the backbone's: layers outside its prefix, and tensors of no layer."""
    prefix: str
    copies: list[str]
    """Prefixes under which the file has the very same weights again."""


def ends(backbone: nn.Module) -> tuple[str, str]:
    """The paths of the first convolution and of the last linear layer."""
    paths = [name for name, m in backbone.named_modules() if isinstance(m, nn.Conv2d | nn.Linear)]
    return paths[0], paths[-1]


def match(backbone: nn.Module, found: Found, path: Path) -> Match:
    """Raises MisfitError, unless the file holds this backbone with nothing added inside it."""
    stem, head = ends(backbone)
    own = {k: v for k, v in backbone.state_dict().items() if not k.startswith(f"{head}.")}
    needed = [key for key in own if not key.endswith("num_batches_tracked")]  # older files lack it
    # torchvision's published DenseNet weights spell norm1 as norm.1.
    weights = {
        re.sub(r"(denselayer\d+\.\w+)\.([12])\.", r"\1\2.", k): v for k, v in found.weights.items()
    }
    prefix, *copies = _prefixes(weights, needed, path)
    weights = {key: value for key, value in weights.items() if not key.startswith(tuple(copies))}
    inside = _under(prefix, weights)
    faults = [fault for key in needed if (fault := _fault(key, own[key], inside.get(key), stem))]
    if faults:
        raise MisfitError(faults[0], 1 - len(faults) / len(needed))

    body = {key: inside[key] for key in own if key in inside}
    taken = set(body)
    if f"{stem}.bias" in inside and (mean := _mean_after(backbone, stem)):
        # A new nn.Conv2d has a bias by default. Batch norm subtracts its mean from the sum.
        body[mean] = body[mean].float() - inside[f"{stem}.bias"].float()
        taken.add(f"{stem}.bias")
    last = {prefix + key: value for key, value in inside.items() if key.startswith(f"{head}.")}
    parts = {name for name, _ in backbone.named_children()}
    for key, value in inside.items():
        added = key.partition(".")[0] in parts or is_layer(key, value, last)
        if added and key not in taken and prefix + key not in last:
            raise MisfitError(f"it has an extra {prefix}{key}")
    used = {prefix + key for key in taken} | set(last)
    around = {key: value for key, value in weights.items() if key not in used}
    return Match(body, last, around, prefix, copies)


def is_layer(key: str, value: Tensor, head: Mapping[str, Tensor]) -> bool:
    """Whether a tensor looks like a layer's, and not like class weights, a count or a mean."""
    if _NOT_IN_THE_NETWORK.search(key) or not value.is_floating_point():
        return False
    name = key.rpartition(".")[2]
    if name == "weight":
        return value.ndim != 1 or all(value.shape != own.shape[:1] for own in head.values())
    return name in ("bias", "running_mean", "running_var") or value.squeeze().ndim > 1


def say_left_out(path: Path, found: Found, matched: Match, also: Iterable[str] = ()) -> None:
    """Name what is not used. A module of several tensors is named once."""
    modules: dict[str, list[str]] = {}
    for key in (*also, *matched.around):
        start = matched.prefix if key.startswith(matched.prefix) else ""
        modules.setdefault(start + key.removeprefix(start).partition(".")[0], []).append(key)
    names = [f"{module}.*" if keys[1:] else keys[0] for module, keys in modules.items()]
    names += [f"{copy}* (a copy)" for copy in matched.copies] + found.left_out
    if names:
        _log.info(f"left out of {path}: {', '.join(names)}")


def _prefixes(weights: Mapping[str, Tensor], needed: list[str], path: Path) -> list[str]:
    """The prefix under which most of the names are found, then those of exact copies."""
    starts = [key.removesuffix(needed[0]) for key in weights if key.endswith(needed[0])]
    counts = {start: sum(start + key in weights for key in needed) for start in starts}
    whole = sorted((start for start, count in counts.items() if count == len(needed)), key=len)
    rest, networks = dict(weights), []
    for start in reversed(whole):  # one may lie inside another, as ema. does inside no prefix
        networks.append(_under(start, rest))
        rest = {key: value for key, value in rest.items() if not key.startswith(start)}
    if not all(same_weights(networks[0], other) for other in networks[1:]):
        raise several_networks(path, whole)
    return whole or [max(counts, key=counts.__getitem__, default="")]


def _under(prefix: str, weights: Mapping[str, Tensor]) -> dict[str, Tensor]:
    return {k.removeprefix(prefix): v for k, v in weights.items() if k.startswith(prefix)}


def _fault(key: str, own: Tensor, theirs: Tensor | None, stem: str) -> str | None:
    if theirs is None:
        return f"it lacks {key}"
    shapes = [tuple(own.shape)]
    if key == f"{stem}.weight":
        shapes += [(len(own), channels, *own.shape[2:]) for channels in (1, 3)]
    if tuple(theirs.shape) in shapes:
        return None
    return f"its {key} has shape {tuple(theirs.shape)}, not {shapes[0]}"


def _mean_after(backbone: nn.Module, stem: str) -> str | None:
    """The key of the running mean, if batch norm follows the stem directly."""
    parent = stem.rpartition(".")[0]
    name, after = list(backbone.get_submodule(parent).named_children())[1]
    return (
        f"{parent}.{name}.running_mean".lstrip(".") if isinstance(after, nn.BatchNorm2d) else None
    )
