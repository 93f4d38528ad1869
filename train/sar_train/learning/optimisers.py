"""A recipe's optimisers and learning-rate schedule."""

import math
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim import SGD, Adam, AdamW, Optimizer

from sar_train.recipes import Recipe

_MUON_RATE = 5
"""Muon's rate over AdamW's. Its steps have unit singular values, not unit entries."""
_WARM_UP = 0.15
_FOR_THE_REST: dict[str, Callable[..., Optimizer]] = {
    "adam": Adam,
    "adamw": AdamW,
    "muon": AdamW,
    "sgd": partial(SGD, momentum=0.9),
}


class Muon(Optimizer):
    """Nesterov momentum, orthogonalised before each step (Jordan et al. 2024).

    PyTorch's own takes no convolutions, and uses bfloat16 on processors that only emulate it.
    """

    def __init__(self, weights: Iterable[Tensor], lr: float, weight_decay: float, bf16: bool):
        super().__init__(weights, {"lr": lr, "weight_decay": weight_decay})
        self._dtype = torch.bfloat16 if bf16 else torch.float32

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        for group in self.param_groups:
            for weight in group["params"]:
                state = self.state[weight]
                if not state:
                    state["momentum"] = torch.zeros_like(weight)
                state["momentum"].lerp_(weight.grad, 0.1)
                direction = weight.grad.lerp(state["momentum"], 0.9).permute(0, 2, 3, 1)
                update = _orthogonal(direction.flatten(1).to(self._dtype)).reshape(direction.shape)
                weight.mul_(1 - group["lr"] * group["weight_decay"])
                weight.sub_(update.permute(0, 3, 1, 2), alpha=group["lr"])


def _orthogonal(matrix: Tensor) -> Tensor:
    """Newton-Schulz steps that bring every singular value near 1."""
    if matrix.shape[0] > matrix.shape[1]:
        return _orthogonal(matrix.T).T
    x: Tensor = matrix / (matrix.norm() + 1e-7)
    for _ in range(4):
        gram = x @ x.T
        x = torch.addmm(x, torch.addmm(gram, gram, gram, beta=-4.775, alpha=2.0315), x, beta=3.4445)
    return x


class Optimisers:
    """All of a recipe's optimisers, stepped as one."""

    def __init__(self, module: nn.Module, recipe: Recipe, bf16: bool) -> None:
        self._one_cycle, self._drops = recipe.one_cycle, recipe.drops
        weights = list(module.parameters())
        self._parts: list[Optimizer] = []
        if recipe.optimiser == "muon":
            # Muon takes the convolutions that mix channels: neither the stem nor depthwise ones.
            _stem, *later = (w for w in weights if w.ndim == 4)
            mixing = [w for w in later if w.shape[1] > 1]
            weights = [w for w in weights if not any(w is taken for taken in mixing)]
            self._parts.append(Muon(mixing, _MUON_RATE * recipe.rate, recipe.weight_decay, bf16))
        rest = _FOR_THE_REST[recipe.optimiser]
        self._parts.append(rest(weights, recipe.rate, weight_decay=recipe.weight_decay, fused=True))

    def step(self, progress: float) -> None:
        """Apply and clear the gradients, at the rate for this share of the run."""
        factor = _one_cycle(progress) if self._one_cycle else 1.0
        factor *= 0.1 ** sum(progress >= drop for drop in self._drops)
        for part in self._parts:
            part.param_groups[0]["lr"] = factor * part.defaults["lr"]
            part.step()
            part.zero_grad()

    def state(self) -> list[dict[str, Any]]:
        return [part.state_dict() for part in self._parts]

    def restore(self, states: list[dict[str, Any]]) -> None:
        for part, state in zip(self._parts, states, strict=True):
            part.load_state_dict(state)


def _one_cycle(progress: float) -> float:
    if progress < _WARM_UP:
        return 0.52 - 0.48 * math.cos(math.pi * progress / _WARM_UP)
    return 0.5 + 0.5 * math.cos(math.pi * (progress - _WARM_UP) / (1 - _WARM_UP))
