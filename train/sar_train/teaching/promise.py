"""What cross-validation lets a taught model promise, in words."""

import numpy as np

from sar_calib.fit.topics import Topic
from sar_calib.metrics import Rate
from sar_runtime.model.threshold import chips_needed

_GAIN = 0.25
"""In score, for twice the chips: what two MSTAR vehicles gained between 20 chips and 80."""
_MOST_TIMES = 8
"""Beyond this many times the chips, the rule says nothing."""


def promise(topic: Topic, keep: float) -> str:
    """A sentence on how many of this topic's like are kept, and what more chips would do."""
    chips, share = topic.figures.chips, f"{keep * 100:g}%"
    kept = Rate.of(np.arange(chips) < topic.figures.kept)
    least = max(0, chips_needed(keep) - chips)
    if not (least or topic.shortfall) and kept.value >= keep:
        return f"{topic.name}: about {share} of chips like these are kept, as of the others"
    times = 2 ** (topic.shortfall / _GAIN)
    # The cross-validated networks had half of the chips, so one doubling is made already.
    more = max(least, round(chips * max(1, min(times / 2, _MOST_TIMES) - 1)))
    reach = "would help" if times / 2 > _MOST_TIMES else f"may reach {share}"
    why = ", since a higher offset would let unknowns in" * bool(topic.shortfall)
    return (
        f"{topic.name}: expect at least {kept.low:.0%} of chips like these to be kept; {share} is "
        f"not promised{why}. About {more} more, from other aspects, {reach}"
    )
