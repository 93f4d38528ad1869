"""A review as one HTML page that needs no other file, no network and no script."""

import shlex
from pathlib import Path

import numpy as np

from sar_calib.report import templates
from sar_calib.report.mistakes import thumbnail
from sar_calib.reviewing.result import Review, counted
from sar_calib.reviewing.unknowns import Unknown
from sar_runtime.chips import Floats

THUMBNAILS = 5000
"""The most on a page. Each takes about 5 kB."""
_FIRST, _INVALID_SHOWN = 12, 1000


def next_step(folder: Path, model: str) -> str:
    """For the checkpoint that bears the name of this model's file."""
    stem = Path(model).stem
    taught = "taught.pt" if stem == "model" else f"{stem}-taught.pt"
    return shlex.join(["sar-train", str(folder), "--from", f"{stem}.pt", "-o", taught])


class Page:
    def __init__(self, review: Review) -> None:
        self._review = review
        self._shown: dict[Path, list[Unknown]] = {}
        room = THUMBNAILS
        # From the smallest, so that the room which it does not need goes to the larger ones.
        for left in range(len(review.groups), 0, -1):
            group = review.groups[left - 1]
            self._shown[group.folder] = _spread(group.chips, room // left)
            room -= len(self._shown[group.folder])
        self._pictures = {chip.digest: "" for chips in self._shown.values() for chip in chips}

    def draw(self, chip: Unknown, pixels: Floats) -> None:
        """Take the H×W or C×H×W pixels of a chip, if it is among those shown."""
        if chip.digest in self._pictures:
            self._pictures[chip.digest] = thumbnail(pixels)

    def render(self, title: str) -> str:
        review, environment = self._review, templates(__package__)
        environment.filters |= {"counted": counted, "name": lambda path: Path(path).name}
        galleries = []
        for group in review.groups:
            first = _spread(shown := self._shown[group.folder], _FIRST)
            galleries.append((group, first, [chip for chip in shown if chip not in first]))
        return environment.get_template("page.html").render(
            title=title,
            review=review,
            galleries=galleries,
            pictures=self._pictures,
            invalid=review.invalid[:_INVALID_SHOWN],
            next_step=next_step(review.page.parent, title),
        )


def _spread(chips: list[Unknown], most: int) -> list[Unknown]:
    """From the most typical to the least, since the typical alone make any group look pure."""
    return [chips[round(at)] for at in np.linspace(0, len(chips) - 1, min(most, len(chips)))]
