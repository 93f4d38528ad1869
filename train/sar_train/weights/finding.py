"""Find the network among a loaded file's entries."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from torch import Tensor, nn

from sar_runtime.errors import ModelError
from sar_train.weights.reading import CONVERT
from sar_train.weights.stand_ins import StandIn, stood_in_for

_USUAL_KEYS = ("state_dict", "model_state_dict", "model", "net", "network", "model_state")

Place = tuple[Any, ...]
"""The keys that lead to an entry."""


@dataclass(frozen=True)
class Found:
    weights: dict[str, Tensor]
    module: nn.Module | None
    """The pickled model, which shows the layers without weights too."""
    left_out: list[str]
    """The names of the file's other entries."""


def find_network(content: Any, path: Path) -> Found:
    """The state dict or model under the first of the usual keys, or else the only one."""
    networks = {place: value for place, value in _walk(content, _is_model) if _is_network(value)}
    if not networks:
        if name := stood_in_for(content):
            raise _needs_code(path, name)
        raise ModelError(f"cannot use {path}: it holds no state dict of a convolutional network")
    usual = ([place for place in networks if place[:1] == (key,)] for key in _USUAL_KEYS)
    place, *rivals = next(filter(None, usual), list(networks))
    if name := _code_in(networks[place]):
        raise _needs_code(path, name)
    weights = _tensors(networks[place])
    copies = [
        other
        for other, value in networks.items()
        if not _code_in(value) and same_weights(weights, _tensors(value))
    ]
    if rivals := [rival for rival in rivals if rival not in copies]:
        raise several_networks(path, map(_spell, [place, *rivals]))
    module = next((networks[c] for c in copies if isinstance(networks[c], nn.Module)), None)
    left_out = []
    for other in _beside(content, place):
        held = (inner for inner in networks if inner[: len(other)] == other)
        different = any(inner not in copies for inner in held)
        left_out.append(_spell(other) + (" (another network)" if different else ""))
    return Found(weights, module, left_out)


def same_weights(one: Mapping[str, Tensor], other: Mapping[str, Tensor]) -> bool:
    return one is other or (
        one.keys() == other.keys()
        and all(value is other[key] or value.equal(other[key]) for key, value in one.items())
    )


def several_networks(path: Path, names: Iterable[str]) -> ModelError:
    listed = ", ".join(name or "the top level" for name in names)
    return ModelError(
        f"cannot use {path}: it holds more than one network ({listed}); torch.save the state dict "
        "of the one that you want, alone"
    )


def _needs_code(path: Path, name: str) -> ModelError:
    return ModelError(f"cannot use {path}: loading it would run {name}; {CONVERT}")


def _entries(value: Any) -> Mapping[Any, Any]:
    if isinstance(value, nn.Module):
        return vars(value)
    if isinstance(value, StandIn) and isinstance(value.state, Mapping):
        return value.state
    if isinstance(value, list | tuple):
        return dict(enumerate(value))
    return value if isinstance(value, Mapping) else {}


def _walk(
    content: Any, closed: Callable[[Any], bool] = lambda _: False
) -> Iterator[tuple[Place, Any]]:
    """Every entry, the outer ones first. Each is opened once, since it may contain itself."""
    waiting: deque[tuple[Place, Any]] = deque([((), content)])
    opened = set()
    while waiting:
        place, value = waiting.popleft()
        yield place, value
        if id(value) not in opened and not closed(value) and (entries := _entries(value)):
            opened.add(id(value))
            waiting.extend(((*place, key), inner) for key, inner in entries.items())


def _is_model(value: Any) -> bool:
    return isinstance(value, nn.Module | StandIn) and "_modules" in _entries(value)


def _is_network(value: Any) -> bool:
    """Whether it holds a convolution, as no loss does. An optimiser has other names for them."""
    if _is_model(value):
        return any(_is_network(part) for _, part in _walk(value) if isinstance(part, Mapping))
    return isinstance(value, Mapping) and any(
        key.endswith("weight") and tensor.ndim == 4 for key, tensor in _tensors(value).items()
    )


def _code_in(network: Any) -> str | None:
    """A class, hook or method that a pickled model runs, and that was not loaded."""
    if not isinstance(network, nn.Module):
        return stood_in_for(network)
    active = [
        value
        for _, layer in _walk(network)
        if isinstance(layer, nn.Module)
        for name, value in vars(layer).items()
        if name == "_modules" or name.endswith("_hooks") or hasattr(type(layer), name)
    ]
    parts = (part for _, part in _walk(active, _is_model))
    return next(filter(None, map(stood_in_for, parts)), None)


def _tensors(network: Any) -> dict[str, Tensor]:
    entries = network.state_dict() if isinstance(network, nn.Module) else network
    return {k: v for k, v in entries.items() if isinstance(k, str) and isinstance(v, Tensor)}


def _beside(content: Any, place: Place) -> Iterator[Place]:
    """What lies beside the way to a network, and what its state dict holds that is no weight."""
    for depth, step in enumerate(place):
        yield from ((*place[:depth], key) for key in _entries(content) if key != step)
        content = _entries(content)[step]
    if isinstance(content, Mapping):
        weights = _tensors(content)
        yield from ((*place, key) for key in content if key not in weights)


def _spell(place: Place) -> str:
    return "/".join(stood_in_for(key) or str(key) for key in place)
