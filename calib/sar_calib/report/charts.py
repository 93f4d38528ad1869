"""The report's charts, as SVG data addresses.

They hold no name of a user's. The page sets legends as HTML, where a `$` starts no formula and
the browser has a font for any script.
"""

import base64
import io
from collections.abc import Sequence
from dataclasses import astuple
from itertools import cycle, islice

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter, ScalarFormatter

from sar_calib.evaluation import Evaluation, brightness_scores
from sar_calib.evaluation.scenes import SceneEvaluation
from sar_calib.metrics import roc_curve

_INK, _RULE = "#1d2733", "#dde3ea"
# Okabe and Ito's colours, which colour-blind readers can tell apart.
_KNOWN = "#0072b2"
_UNKNOWN = ("#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#555555")


def colours(evaluation: Evaluation) -> list[str]:
    """One for each of `evaluation.answers`."""
    return [_KNOWN, *islice(cycle(_UNKNOWN), len(evaluation.unknown))]


def histogram(evaluation: Evaluation) -> str:
    figure, axes = _chart("score (higher is more familiar)", "share of the set", width=6.6)
    scores = [each.column("score") for each in evaluation.answers]
    threshold = evaluation.threshold
    # A few far chips would squeeze the rest into one bar, so they join the outer bars.
    ends = np.append([np.quantile(values, [0.01, 0.99]) for values in scores], threshold)
    step = float(np.ptp(ends)) / 50 or 1.0
    low, high = (ends.min() - threshold) // step, (ends.max() - threshold) // step
    edges = threshold + step * np.arange(low - 1, high + 2)
    for values, colour in zip(scores, colours(evaluation), strict=True):
        shares = np.histogram(values.clip(edges[0], edges[-1]), edges)[0] / len(values)
        axes.stairs(shares, edges, color=colour, fill=True, alpha=0.25)
        axes.stairs(shares, edges, color=colour, linewidth=1.2)
    axes.yaxis.set_major_formatter(PercentFormatter(1))  # flat ones have ticks under 1% apart
    axes.axvline(threshold, color=_INK, linestyle="--", linewidth=1.2)
    axes.text(threshold, 1.02, "threshold", transform=axes.get_xaxis_transform(), ha="center")
    return _address(figure)


def roc(evaluation: Evaluation) -> str:
    figure, axes = _chart("unknown accepted", "known kept", square=True)
    known, *unknown = (each.column("score") for each in evaluation.answers)
    known_baseline, *baselines = brightness_scores(evaluation.answers)
    sets = zip(
        unknown, baselines, evaluation.unknown.values(), colours(evaluation)[1:], strict=True
    )
    for scores, baseline, rates, colour in sets:
        axes.plot(*roc_curve(known_baseline, baseline), ":", color=colour, linewidth=1.1)
        axes.plot(*roc_curve(known, scores), color=colour, linewidth=1.8)
        point = rates.accepted.value, evaluation.known.kept.value
        axes.plot(*point, "o", color=colour, markeredgecolor="white", zorder=3, clip_on=False)
    return _address(figure)


def reliability(evaluation: Evaluation) -> str:
    figure, axes = _chart("confidence", "accuracy", square=True)
    bins = evaluation.reliability
    counts, x, y = np.array([(each.count, each.confidence, each.accuracy) for each in bins]).T
    axes.plot(x, y, color=_KNOWN, linewidth=1)
    axes.scatter(x, y, s=12 + 220 * counts / counts.max(), c=_KNOWN, alpha=0.7, clip_on=False)
    return _address(figure)


def history(losses: Sequence[float]) -> str:
    figure, axes = _chart("epoch", "training loss", width=6.6)
    marker = "o" if len(losses) < 30 else ""
    axes.plot(range(1, len(losses) + 1), losses, color=_KNOWN, marker=marker, markersize=3)
    axes.xaxis.set_major_locator(MaxNLocator(6, integer=True, min_n_ticks=1))
    axes.yaxis.set_major_formatter(ScalarFormatter(useOffset=False))
    axes.set_ylim(bottom=min(0, *losses))
    return _address(figure)


def finding(result: SceneEvaluation, unit: str) -> str:
    figure, axes = _chart(f"false objects a {unit}", "targets found", width=6.6)
    levels, found, false = np.array([astuple(point) for point in result.curve]).T
    axes.plot(false, found, color=_KNOWN, linewidth=1.8, drawstyle="steps-post", clip_on=False)
    axes.spines["left"].set_zorder(1)
    used = levels == result.objectness
    axes.plot(false[used], found[used], "o", color=_INK, markeredgecolor="white", clip_on=False)
    # Linear up to the first false object, so that none at all has a place.
    first = 10 ** np.floor(np.log10(1 / result.area))
    axes.set_xscale("symlog", linthresh=first, linscale=0.4)
    axes.set(xlim=(0, max(1.2 * false.max(), 10 * first)), ylim=(0, 1.03))
    axes.xaxis.set_major_formatter("{x:,g}")
    return _address(figure)


def _chart(x: str, y: str, width: float = 3.8, square: bool = False) -> tuple[Figure, Axes]:
    figure = Figure(figsize=(width, 3.2), layout="constrained")
    axes = figure.add_subplot(xlabel=x, ylabel=y, axisbelow=True)
    axes.spines[["top", "right"]].set_visible(False)
    axes.spines[["left", "bottom"]].set_color(_RULE)
    axes.tick_params(length=0, labelsize=9)
    axes.grid(color=_RULE, linewidth=0.5)
    axes.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    if square:
        axes.set(xlim=(-0.02, 1.02), ylim=(-0.02, 1.05))
        axes.xaxis.set_major_formatter(PercentFormatter(1))
        axes.plot([0, 1], [0, 1], color="#aab4c0", linewidth=0.8)
    return figure, axes


def _address(figure: Figure) -> str:
    content = io.BytesIO()
    figure.savefig(content, format="svg", metadata={"Date": None})
    return f"data:image/svg+xml;base64,{base64.b64encode(content.getvalue()).decode()}"
