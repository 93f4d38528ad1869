"""The training loop, which can stop after any epoch and go on with the same result."""

import logging
import math
from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from sar_runtime.errors import CheckError, ModelError
from sar_runtime.progress import Progress
from sar_train.learning.objective import Objective
from sar_train.learning.optimisers import Optimisers
from sar_train.learning.workers import Worker
from sar_train.recipes import Recipe
from sar_train.weights.storage import load_tensors, save_tensors

_log = logging.getLogger(__name__)
_MOST_EPOCHS = 500


def epoch_indices(labels: Tensor, recipe: Recipe) -> Tensor:
    """The chips of one epoch. Balancing repeats a class up to at least a third of the median."""
    indices = torch.arange(len(labels))
    if not recipe.balance:
        return indices
    sizes = labels.bincount()
    return indices.repeat_interleave(
        (sizes.double().quantile(0.5) / 3 / sizes).ceil().long()[labels]
    )


def descend(
    losses: Iterable[Tensor], steps: int, optimisers: Optimisers, epoch: int, epochs: int
) -> float:
    """One epoch, counted from 1, and its mean loss. Each loss is made after the step before it."""
    seen = []
    for step, loss in enumerate(losses):
        seen.append(loss.detach())  # read once an epoch, as each reading waits for the device
        loss.backward()
        optimisers.step((epoch - 1 + step / steps) / epochs)
    if not math.isfinite(mean := torch.stack(seen).mean().item()):
        raise CheckError(f"the loss turned {mean} in epoch {epoch}, so training stopped")
    return mean


def fit(
    objective: Objective,
    batches: Callable[[Tensor], Tensor],
    labels: Tensor,
    epochs: int | None,
    seed: int,
    worker: Worker,
    resume: Path,
) -> list[float]:
    """Train on `batches(indices)`, and return each epoch's mean loss.

    The state goes to `resume` after each epoch.

    The workers share each batch, so the recipe means the same on any number of them.
    """
    recipe, bf16 = objective.recipe, worker.bf16
    indices = epoch_indices(labels, recipe)
    if 0 < 2 * recipe.min_steps * recipe.batch <= len(indices) * (epochs or recipe.epochs):
        recipe = replace(recipe, batch=2 * recipe.batch, rate=recipe.rate * math.sqrt(2))
    batch = max(2, min(recipe.batch, len(indices)) // worker.count) * worker.count
    steps = len(indices) // batch
    epochs = epochs or max(recipe.epochs, min(_MOST_EPOCHS, math.ceil(recipe.min_steps / steps)))
    objective.to(worker.device, memory_format=torch.channels_last).train()  # type: ignore[call-overload]
    optimisers = Optimisers(objective, recipe, bf16)
    losses: list[float] = []
    if resume.exists():
        try:
            state = load_tensors(resume)
        except ModelError as error:
            raise ModelError(f"{error}; delete it to start the run again") from error
        objective.load_state_dict(state["weights"])
        optimisers.restore(state["optimisers"])
        losses = state["losses"]
    done, labels = len(losses), labels.to(worker.device)
    module: nn.Module = DistributedDataParallel(objective) if worker.count > 1 else objective
    if worker.rank == 0:
        precision = "bfloat16" if bf16 else "float32"
        _log.info(
            f"training for {epochs} epochs on {worker.count} × {worker.device.type} in {precision}"
        )
        if done:
            _log.info(f"resuming after epoch {done} from {resume}")
        else:
            _log.info("if it is interrupted, the same run goes on from the last epoch")

    def run(epoch: int) -> float:
        """One epoch, and its mean loss."""
        # Each epoch's randomness comes from its number alone, which is what lets a run resume.
        order = np.random.default_rng([seed, epoch]).permutation(len(indices))[: steps * batch]
        torch.manual_seed(
            int(np.random.default_rng([seed, epoch, worker.rank + 1]).integers(2**63))
        )
        own = indices[order].view(steps, worker.count, -1)[:, worker.rank].to(worker.device)
        values = (module(batches(picks), labels[picks], picks, epoch, bf16) for picks in own)
        return descend(values, steps, optimisers, epoch, epochs)

    with Progress("epoch", epochs, done, long=True) as progress:
        for epoch in range(done + 1, epochs + 1):
            losses.append(run(epoch))
            if worker.rank == 0:
                state = {"weights": objective.state_dict(), "optimisers": optimisers.state()}
                save_tensors(state | {"losses": losses}, resume)
                progress.advance(note=f"loss {losses[-1]:.4f}")
    return losses
