"""How well a score separates known chips from unknown ones, with 95% intervals.

A higher score means more familiar, and known chips are the positive class. NaN ranks lowest.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from sar_runtime.errors import SarError

Doubles = NDArray[np.float64]

_KEPT = 0.95
_DRAWS = 1000
_Z = 1.959964  # the normal quantile of a two-sided 95% interval


@dataclass(frozen=True)
class Estimate:
    """A figure and its 95% interval."""

    value: float
    low: float
    high: float


@dataclass(frozen=True)
class Share(Estimate):
    """One that is shown in per cent."""


@dataclass(frozen=True)
class Rate(Share):
    """`count` out of `total`, with Wilson's interval."""

    count: int
    total: int

    @classmethod
    def of(cls, flags: NDArray[np.bool_]) -> "Rate":
        """The share of one or more flags that are set."""
        count, total = int(flags.sum()), len(flags)
        centre = (count + _Z**2 / 2) / (total + _Z**2)
        half = _Z * math.sqrt(count * (total - count) / total + _Z**2 / 4) / (total + _Z**2)
        value = count / total
        return cls(value, *_around(value, centre - half, centre + half), count, total)


@dataclass(frozen=True)
class Density(Estimate):
    """`count` over an area, with the score interval of a Poisson count."""

    count: int

    @classmethod
    def of(cls, count: int, area: float) -> "Density":
        centre, half = count + _Z**2 / 2, _Z * math.sqrt(count + _Z**2 / 4)
        low = (centre - half) / area if count else 0.0
        return cls(count / area, low, (centre + half) / area, count)


@dataclass(frozen=True)
class Separation:
    auroc: Estimate
    fpr95: Estimate
    aupr: Estimate


@dataclass(frozen=True)
class ConfidenceBin:
    """The chips of one range of confidence: their number, mean confidence and accuracy."""

    count: int
    confidence: float
    accuracy: float


def auroc(known: ArrayLike, unknown: ArrayLike) -> float:
    """The chance that a known chip outscores an unknown one. A tie counts half."""
    return float(_measure(*_exact_counts(known, unknown))[0])


def fpr95(known: ArrayLike, unknown: ArrayLike) -> float:
    """The share of unknown chips accepted at the highest threshold that keeps 95% of known."""
    return float(_measure(*_exact_counts(known, unknown))[1])


def aupr(known: ArrayLike, unknown: ArrayLike) -> float:
    """The average precision of accepting known chips (AUPR-In)."""
    return float(_measure(*_exact_counts(known, unknown))[2])


def roc_curve(known: ArrayLike, unknown: ArrayLike) -> tuple[Doubles, Doubles]:
    """The shares of unknown chips accepted and of known chips kept, as the threshold falls."""
    kept, accepted = (np.r_[0, c.cumsum()] / c.sum() for c in _exact_counts(known, unknown))
    return accepted, kept


def separation(
    known: ArrayLike, unknown_sets: Sequence[ArrayLike]
) -> tuple[list[Separation], Separation]:
    """AUROC, FPR95 and AUPR against each of one or more unknown sets, and their plain mean.

    The intervals are percentiles of a seeded Bayesian bootstrap (Rubin 1981). One draw of the
    known chips serves all sets, so the mean's interval allows for their sharing those chips.
    """
    rng = np.random.default_rng(0)
    ordered = _sorted(known)
    edges = _coarse_edges(ordered)
    known_counts = _counts(ordered, edges)
    known_draws = _reweigh(known_counts, rng)
    values, draws = [], []
    for unknown in unknown_sets:
        counts = _counts(_sorted(unknown), edges)
        values.append(_measure(*_exact_counts(ordered, unknown)))
        binning_error = _measure(known_counts, counts) - values[-1]
        # Reversed, so that the half chips both help in one case and both harm in the other.
        cases = _measure(known_draws, _reweigh(counts, rng)[::-1])
        draws.append(cases - binning_error[:, None, None])
    each = [_summarise(*pair) for pair in zip(values, draws, strict=True)]
    return each, _summarise(np.mean(values, axis=0), np.mean(draws, axis=0))


def mean_rate(rates: Sequence[Rate]) -> Share:
    """The plain mean of independent rates, such as the classes' accuracies.

    Their intervals add as deviations do, each side apart (Zou and Donner's MOVER).
    """
    values, lows, highs = np.array([(r.value, r.low, r.high) for r in rates]).T
    below, above = (math.hypot(*(ends - values)) / len(rates) for ends in (lows, highs))
    value = float(values.mean())
    return Share(value, *_around(value, value - below, value + above))


def reliability(
    confidence: ArrayLike, correct: NDArray[np.bool_], bins: int = 15
) -> tuple[list[ConfidenceBin], float]:
    """The filled ones of `bins` equal ranges of confidence, and the expected calibration error."""
    values = np.asarray(confidence, np.float64)
    index = np.ceil(values * bins).clip(1, bins)
    filled = [
        ConfidenceBin(
            int(inside.sum()), float(values[inside].mean()), float(correct[inside].mean())
        )
        for inside in (index == number for number in np.unique(index))
    ]
    return filled, sum(b.count * abs(b.accuracy - b.confidence) for b in filled) / len(values)


def _sorted(scores: ArrayLike) -> Doubles:
    values = np.asarray(scores, np.float64).ravel()
    if not values.size:
        raise SarError("a metric needs at least one known and one unknown score")
    return np.sort(np.where(np.isnan(values), -np.inf, values))


def _counts(scores: Doubles, edges: Doubles) -> Doubles:
    """How many scores lie above, on and between the edges: 2E + 1 bins, highest first."""
    index = np.searchsorted(edges, scores, "left") + np.searchsorted(edges, scores, "right")
    return np.bincount(index, minlength=2 * len(edges) + 1)[::-1].astype(np.float64)


def _exact_counts(known: ArrayLike, unknown: ArrayLike) -> tuple[Doubles, Doubles]:
    """With an edge at every known score, binning changes none of the metrics."""
    ordered = _sorted(known)
    edges = np.unique(ordered)
    return _counts(ordered, edges), _counts(_sorted(unknown), edges)


def _coarse_edges(ordered: Doubles) -> Doubles:
    """At most 150 known scores, so that a draw costs the same for any number of chips.

    They lie closest where the metrics are decided: the lowest scores, and FPR95's threshold.
    """
    n = len(ordered)
    threshold = (1 - _KEPT) * n + np.linspace(-4, 4, 50) * math.sqrt(n * _KEPT * (1 - _KEPT))
    ranks = np.r_[np.linspace(0, n - 1, 60), np.geomspace(1, n, 40) - 1, threshold]
    return np.unique(ordered[np.rint(ranks).astype(int).clip(0, n - 1)])


def _reweigh(counts: Doubles, rng: np.random.Generator) -> Doubles:
    """2×draws×bins Dirichlet weights with the same total as `counts`.

    The first has half a chip more at the highest score and the second at the lowest. That keeps a
    perfect result from claiming certainty, as Jeffreys' prior does for a rate.
    """
    weights = np.tile(rng.standard_gamma(counts, (_DRAWS, len(counts))), (2, 1, 1))
    weights[[0, 1], :, [0, -1]] += rng.standard_gamma(0.5, _DRAWS)
    scaled: Doubles = weights * (counts.sum() / weights.sum(axis=-1, keepdims=True))
    return scaled


def _measure(known: Doubles, unknown: Doubles) -> Doubles:
    """AUROC, FPR95 and AUPR, stacked, from …×bins counts with the highest scores first."""
    kept, accepted = known.cumsum(axis=-1), unknown.cumsum(axis=-1)
    positives, negatives = kept[..., -1], accepted[..., -1]
    area = (unknown * (kept - known / 2)).sum(axis=-1) / (positives * negatives)
    cut = (kept >= _KEPT * kept[..., -1:] - 1e-9).argmax(axis=-1)
    false = np.take_along_axis(accepted, cut[..., None], axis=-1)[..., 0] / negatives
    precision = kept / np.maximum(kept + accepted, 1e-300)
    return np.stack([area, false, (known * precision).sum(axis=-1) / positives])


def _summarise(values: Doubles, draws: Doubles) -> Separation:
    """Each figure with the wider of its two cases' percentiles. `draws` is 3×2×draws."""
    low, high = np.quantile(draws, [0.025, 0.975], axis=-1)
    rows = np.column_stack([values, low.min(axis=1), high.max(axis=1)]).tolist()
    return Separation(*(Estimate(value, *_around(value, *ends)) for value, *ends in rows))


def _around(value: float, low: float, high: float) -> tuple[float, float]:
    """An interval that holds its value and stays within 0 to 1."""
    return max(0.0, min(low, value)), min(1.0, max(high, value))
