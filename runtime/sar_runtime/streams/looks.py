"""Group chips by the target that they show, and answer once for each target."""

import logging
import os
import re
from collections.abc import Iterable, Iterator
from itertools import chain

from sar_runtime.chips import Loaded
from sar_runtime.errors import SarError, option
from sar_runtime.recognizer import Look, Recognizer
from sar_runtime.result import FusedResult

_log = logging.getLogger(__name__)
FILE, FOLDER = "file", "folder"
_PLACE_IN_FILE = re.compile(r"(\[[^\[\]]*\])+$")


class Grouping:
    """Names a chip's target: its file, its folder, or what a pattern finds in its file's name."""

    def __init__(self, rule: str) -> None:
        self.rule = rule
        try:
            self._pattern = re.compile(rule)
        except re.error as error:
            raise SarError(
                f"{option('looks')} takes {FOLDER}, {FILE} or a regular expression, and {rule} "
                f"is none: {error}"
            ) from error

    def target(self, name: str) -> str | None:
        """None if the pattern finds nothing."""
        path = _PLACE_IN_FILE.sub("", name)
        if path != name and os.path.lexists(name):
            path = name
        # A folder that holds no chips comes as one invalid chip, and is no look of its parent's.
        if self.rule == FILE or (self.rule == FOLDER and os.path.isdir(path)):  # noqa: PTH112
            return path
        folder, file = os.path.split(path)
        if self.rule == FOLDER:
            return folder or os.curdir
        found = self._pattern.search(path.replace(os.sep, "/") if "/" in self.rule else file)
        return (found and "/".join(filter(None, found.groups() or [found[0]]))) or None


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
