"""Make unknown chips from known ones, and record how a model scores them.

Training's outliers would not do as a gauge: the network was taught to reject those, they need
PyTorch, and they suit only the default recipe's input.
"""

from collections.abc import Callable, Sequence
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from sar_runtime.backends import open_backend
from sar_runtime.chips import Floats
from sar_runtime.model.file import ModelFile
from sar_runtime.model.unknowns import UnknownScores

CHIPS = 200
"""Made of each kind, and so the most known chips that are used."""
_BATCH = 20
_QUANTILES = 100


def score_unknowns(
    chips: Floats, labels: Sequence[str], score: Callable[[Floats], Floats], threshold: float
) -> UnknownScores:
    """From N×C×H×W known chips with their classes. `score` gives N scores for such chips."""
    rng = np.random.default_rng(0)
    picks = np.linspace(0, len(chips) - 1, CHIPS).round().astype(int)
    chips, names = chips[picks], np.asarray(labels)[picks]

    def quantiles(*kinds: Callable[[int], Floats]) -> list[float]:
        batches = (
            np.stack([make(row) for row in range(start, start + _BATCH)])
            for make in kinds
            for start in range(0, CHIPS, _BATCH)
        )
        scores = np.concatenate(list(map(score, batches)))
        # NaN is never known, and JSON has no infinity.
        lowest = float(np.finfo(np.float32).min)
        ordered = np.sort(np.nan_to_num(scores, nan=lowest))
        step = len(ordered) // _QUANTILES
        values: list[float] = ordered[step // 2 :: step].tolist()
        return values

    partners = _partners(chips.mean(1), names)
    distorted = quantiles(
        lambda row: _enlarged(chips[row], rng.uniform(1.35, 1.7)),
        lambda row: np.roll(chips[row], chips.shape[-1] // 2, 1 + int(rng.integers(2))),
        lambda row: _shuffled(chips[row], rng),
    )
    look_alikes = quantiles(lambda row: _joined(chips[row], chips[partners[row]]))
    return UnknownScores.of(distorted, look_alikes, threshold)


def score_in_graph(
    model: ModelFile,
    chips: Floats,
    labels: Sequence[str],
    threshold: float,
    backend: str = "cpu",
) -> UnknownScores:
    """`score_unknowns` with an exported graph."""
    with open_backend(model, backend) as runner:
        return score_unknowns(chips, labels, lambda made: runner.run(made, ["score"])[0], threshold)


def look_alikes_of(chips: Floats, labels: Sequence[str], count: int) -> Floats:
    """The first `count` chips, each joined both ways round with its like in another class."""
    pairs = zip(chips[:count], chips[_partners(chips.mean(1), np.asarray(labels))], strict=False)
    return np.stack([_joined(*pair[::order]) for pair in pairs for order in (1, -1)])


def _enlarged(chip: Floats, factor: float) -> Floats:
    side = chip.shape[-1]
    index = ((np.arange(side) + 0.5 - side / 2) / factor + side / 2).astype(int)
    enlarged: Floats = chip.take(index, 1).take(index, 2)
    return enlarged


def _shuffled(chip: Floats, rng: np.random.Generator) -> Floats:
    """Its four strips in another order, along each axis."""
    for axis in (1, 2):
        strips = np.array_split(chip, 4, axis)
        order = rng.permutation(4)
        while any(after == before + 1 for before, after in pairwise(order)):
            order = rng.permutation(4)
        chip = np.concatenate([strips[place] for place in order], axis)
    return chip


def _joined(left: Floats, right: Floats) -> Floats:
    """Half of each, at the level of the first, so that no step in gain gives the join away."""
    half = left.shape[-1] // 2
    gain = left.mean() / right.mean()
    return np.concatenate([left[..., :half], right[..., half:] * gain], -1)


def _partners(chips: Floats, names: NDArray[np.str_]) -> NDArray[np.intp]:
    """For each chip the most alike of another class, which is at about the same aspect."""
    cell = max(1, chips.shape[-1] // 16)
    cells = chips.shape[-1] // cell
    inside = np.sqrt(chips[:, : cells * cell, : cells * cell].clip(0))
    coarse = inside.reshape(-1, cells, cell, cells, cell).mean((2, 4)).reshape(len(chips), -1)
    coarse -= coarse.mean(1, keepdims=True)
    coarse /= np.linalg.norm(coarse, axis=1, keepdims=True) + 1e-30
    # With one class, the least alike chip has to do.
    likeness = coarse @ coarse.T
    partners: NDArray[np.intp] = np.where(names[:, None] != names, likeness, -3 - likeness).argmax(
        1
    )
    return partners
