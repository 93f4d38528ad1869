"""Answer once for each target, from all the chips that show it."""

import logging
from collections.abc import Iterable, Iterator
from itertools import chain

from sar_runtime.chips import Loaded
from sar_runtime.chips.grouping import Grouping
from sar_runtime.recognizer import Look, Recognizer
from sar_runtime.result import FusedResult

_log = logging.getLogger(__name__)


class LooksJudge:
    """Answers for the targets among some chips, in the order in which they first appear."""

    def __init__(self, recognizer: Recognizer, grouping: Grouping) -> None:
        self._recognizer, self._grouping = recognizer, grouping
        self.left_out = 0
        """How many looks were invalid so far."""

    def predict_loaded(self, loaded: Iterable[Loaded]) -> Iterator[list[FusedResult]]:
        """A target's last look may come last of all, so no answer comes before the chips end."""
        recognizer = self._recognizer
        targets: dict[str, list[Look]] = {}
        unmatched = []
        for name, row in chain.from_iterable(recognizer.pipeline(recognizer.look, loaded)):
            if (target := self._grouping.target(name)) is None:
                unmatched.append(name)
            targets.setdefault(target or name, []).append((name, row))
        if unmatched:
            _log.warning(
                f"the pattern finds nothing in {len(unmatched):,} of the names, such as "
                f"{unmatched[0]}: each is a target of its own"
            )
        for batch in recognizer.batches(targets.items()):
            yield [self._decide(*each) for each in batch]

    def _decide(self, target: str, looks: list[Look]) -> FusedResult:
        result = self._recognizer.decide_looks(looks)
        result.path = target
        self.left_out += len(result.left_out)
        for cause in result.left_out:
            _log.warning(f"left out of {target}: {cause}")
        return result
