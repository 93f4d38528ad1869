"""What a model's own held-out chips and made-up unknowns say against it, in words."""

import logging
from collections.abc import Sequence

from sar_runtime.description import Description

_log = logging.getLogger(__name__)
_FEWEST = 5
"""The fewest chips whose perfect record a coin would match less than once in twenty."""
_LEAST_RIGHT, _LEAST_KEPT = 0.8, 0.5
_MOST_ERRORS = 0.8
"""As a share of those made by always naming the commonest class."""
_MOST_DISTORTED = 0.5
_SHOWN = 10
GUESSING = "the model is little or no better than a guess"


def weaknesses(description: Description) -> list[str]:
    """One sentence for each kind of weakness. Empty if there is none, or nothing is recorded."""
    found = []
    figures = description.held_out
    if total := sum(each.chips for each in figures.values()):
        right = sum(each.right for each in figures.values())
        commonest = max(figures, key=lambda name: figures[name].chips)
        if total - right > _MOST_ERRORS * (total - figures[commonest].chips):
            found.append(
                f"{GUESSING}: it is right on {right} of {total} "
                f"held-out chips, and always saying {commonest} gets {figures[commonest].chips}"
            )
    weak, unchecked = [], []
    for name, each in figures.items():
        # One chip's fate says little about its class.
        if each.right < min(_LEAST_RIGHT * each.chips, each.chips - 1):
            weak.append(f"{name} ({each.right} of {each.chips} right)")
        elif each.kept < min(_LEAST_KEPT * each.chips, each.chips - 1):
            weak.append(f"{name} ({each.kept} of {each.chips} kept)")
        elif each.chips < _FEWEST:
            unchecked.append(f"{name} ({each.right} of {each.chips} right)")
    if weak:
        found.append(f"weak classes, on held-out chips: {_some(weak)}")
    if unchecked:
        found.append(f"too few held-out chips to know how good it is on {_some(unchecked)}")
    unknowns, threshold = description.unknowns, description.threshold.value
    if unknowns and unknowns.accepted(threshold)[0] > _MOST_DISTORTED:
        found.append(f"it rejects little: it accepts {unknowns.text(threshold)}")
    return found


def log_weaknesses(description: Description) -> None:
    for weakness in weaknesses(description):
        _log.warning(weakness)


def _some(names: Sequence[str]) -> str:
    more = len(names) - _SHOWN
    return ", ".join(names[:_SHOWN]) + (f" and {more} more" if more > 0 else "")
