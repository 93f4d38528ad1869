"""Tell from their names which chips show one target, or come from one scene."""

import os
import re

from sar_runtime.errors import SarError, option

FILE, FOLDER = "file", "folder"
_PLACE_IN_FILE = re.compile(r"(\[[^\[\]]*\])+$")


class Grouping:
    """Names a chip's group: its file, its folder, or what a pattern finds in its file's name."""

    def __init__(self, rule: str, given_as: str = "looks") -> None:
        """`given_as` is the option that an error names."""
        self.rule = rule
        try:
            self._pattern = re.compile(rule)
        except re.error as error:
            raise SarError(
                f"{option(given_as)} takes {FOLDER}, {FILE} or a regular expression, and {rule} "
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
