"""Give each taught class the offset that keeps its chips, as far as unknowns stay out.

A few chips cover few aspects, so a new one lies further from its nearest prototype than the old
classes' chips do from theirs. Cross-validation says how much further.
"""

import logging
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from sar_calib.fit.calibrator import Calibrated, Calibrator
from sar_calib.fit.chip_set import ChipSet
from sar_calib.fit.network import Readout
from sar_calib.fit.scores import SCORES, ModelParts
from sar_calib.fit.topics import with_mirror_images
from sar_calib.thresholds.made_up import CHIPS, look_alikes_of
from sar_runtime.description import ClassFigures, Description
from sar_runtime.model.class_sets import ClassSets
from sar_runtime.model.threshold import Threshold, chips_needed, is_known
from sar_train.teaching.tutor import Tutor

_log = logging.getLogger(__name__)
_OFFSETS = [step / 20 for step in range(-10, 31)]
_MORE_ACCEPTED = 0.1
"""Of the taught chips' look-alikes. On MSTAR, vehicles that are still unknown gain about half."""
_OF_A_NEW_CLASS = 0.48
"""The share of its look-alikes that may pass in any case, since the parent did not know their one
half. On MSTAR that lets in about as many more vehicles."""
_ROUNDS = 4
"""Of look-alikes, each with other old chips as partners."""

_Judge = Callable[[dict[str, float]], Tensor]
"""From an offset for each class of the lesson to a mask of the chips that are known."""


@dataclass(frozen=True)
class Trial:
    """How each chip of a lesson fared with a network that had not seen it."""

    logits: Tensor
    known: _Judge


def cross_validate(
    tutor: Tutor, chips: ChipSet, second: Tensor, epochs: int, made: Description
) -> Trial:
    """`second` masks one half of the chips."""

    def test(tested: Tensor) -> tuple[_Judge, Tensor]:
        """A student holds a copy of every old chip, and is gone before the next."""
        student, _ = tutor.teach(chips.select(~tested), epochs)
        readout = student.network.read(chips.chips[tested])
        return _judge(student, len(tutor.parent.topics), readout, made), readout.logits

    tests = test(~second), test(second)
    order = second.long().argsort(stable=True).argsort()
    return Trial(
        torch.cat([logits for _, logits in tests])[order],
        lambda offsets: torch.cat([judge(offsets) for judge, _ in tests])[order],
    )


def settle(taught: Calibrator, chips: ChipSet, trial: Trial, parent: Calibrated) -> Calibrator:
    """With the offsets and the figures of its last topics, which are those of `chips`."""
    made, names = parent.description, dict.fromkeys(chips.names)
    earlier = len(taught.topics) - len(names)
    own = {name: chips.labels == chips.classes.index(name) for name in names}
    wanted = offsets = dict.fromkeys(names, 0.0)
    if SCORES[made.score].takes_offsets:
        tried = [x for x in _OFFSETS if x >= 0]
        kept = torch.stack([trial.known(dict.fromkeys(names, x)) for x in tried])
        wanted = {name: _enough(tried, kept[:, own[name]], made.threshold) for name in names}
        offsets = _allowed(wanted, taught, earlier, chips, parent)
    else:
        _log.warning(f"the score {made.score} cannot give the taught chips a scale of their own")
    known, right = trial.known(offsets), trial.logits.argmax(1) == chips.labels
    topics = list(taught.topics[:earlier])
    for topic in taught.topics[earlier:]:
        rows, offset = own[topic.name], offsets[topic.name]
        figures = ClassFigures(*(int(mask[rows].sum()) for mask in (rows, right, known)))
        gaps = ClassSets.calibrate(trial.logits[rows].numpy(), chips.labels[rows].numpy()).gaps
        shortfall = wanted[topic.name] - offset
        topics.append(
            replace(topic, offset=offset, shortfall=shortfall, figures=figures, gaps=gaps)
        )
    return replace(taught, topics=tuple(topics))


def _enough(offsets: Sequence[float], known: Tensor, promise: Threshold) -> float:
    """The conformal quantile of the least offset that keeps each chip. `known` is offsets×N."""
    needs = [offsets[min(int(misses), len(offsets) - 1)] for misses in (~known).sum(0)]
    if len(needs) < chips_needed(promise.keep, promise.confidence):
        return max(needs)
    return abs(Threshold.calibrate((-x for x in needs), promise.keep, promise.confidence).value)


def _allowed(
    wanted: dict[str, float], taught: Calibrator, earlier: int, chips: ChipSet, parent: Calibrated
) -> dict[str, float]:
    """The wanted offsets, under the highest ceilings that keep look-alikes out.

    Old classes share one ceiling and new ones another, since one class makes too few look-alikes.
    """
    made, offsets = parent.description, dict.fromkeys(wanted, 0.0)
    new = chips.labels >= len(made.classes)
    for rows, least in ((~new, 0.0), (new, _OF_A_NEW_CLASS)):
        if not len(some := chips.select(rows)):
            continue
        unknowns = _look_alikes(taught, some)
        before = is_known(parent.score(parent.network.read(unknowns)), made.threshold.value)
        limit = max(least, float(before.float().mean()) + _MORE_ACCEPTED)
        judge = _judge(taught, earlier, taught.network.read(unknowns), made)
        for ceiling in reversed(_OFFSETS):
            offsets |= {name: min(wanted[name], ceiling) for name in some.names}
            if (accepted := judge(offsets).float().mean()) <= limit:
                break
        else:
            _log.warning(
                f"it accepts {accepted:.0%} of made-up look-alikes of the taught chips, where "
                f"{limit:.0%} is sound: measure what else it accepts with sar-calib evaluate"
            )
    return offsets


def _look_alikes(taught: Calibrator, chips: ChipSet) -> Tensor:
    """Halves of taught chips joined to those of other classes."""
    step = -(-2 * len(chips) // CHIPS)
    views = with_mirror_images(chips.chips[::step], taught.spec)
    training, names = taught.training, taught.training.names
    stride = max(_ROUNDS, len(training) // CHIPS)
    rounds = [
        look_alikes_of(
            torch.cat([views, training.chips[start::stride]]).numpy(),
            chips.names[::step] * 2 + names[start::stride],
            len(views),
        )
        for start in range(_ROUNDS)
    ]
    return torch.from_numpy(np.concatenate(rounds))


def _judge(model: Calibrator, earlier: int, readout: Readout, made: Description) -> _Judge:
    """For the chips of `readout`. The first `earlier` topics keep their offsets."""
    parts = ModelParts(model.network.head, made.block, made.evidential)
    kind, held, promise = SCORES[made.score], model.network.read(model.held.chips), made.threshold
    taught, names = model.reference.taught, [topic.name for topic in model.topics[earlier:]]
    fixed = [0.0, *(each.offset for each in taught[:earlier])]
    # An offset changes only `scales`, so one fit will do. In it each topic's scale differs from
    # its neighbours', which shows whose each prototype is: 0 for the first training's.
    marked = tuple(replace(each, offset=1 + place % 2) for place, each in enumerate(taught))
    state = kind.fit(parts, replace(model.reference, taught=marked))
    owners = state["scales"].unique_consecutive(return_inverse=True)[1] if "scales" in state else 0

    @torch.no_grad()
    def known(offsets: dict[str, float]) -> Tensor:
        scales = torch.tensor([math.exp(-x) for x in (*fixed, *map(offsets.__getitem__, names))])
        score = kind(parts, state | {"scales": scales[owners]} if kind.takes_offsets else state)
        threshold = Threshold.calibrate(score(held).tolist(), promise.keep, promise.confidence)
        mask: Tensor = is_known(score(readout), threshold.value)
        return mask

    return known
