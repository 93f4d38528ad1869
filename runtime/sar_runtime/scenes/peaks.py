"""From the finder's maps to one point for each object."""

import math
from collections import defaultdict
from itertools import product
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sar_runtime.chips import Floats
from sar_runtime.description import FinderSpec
from sar_runtime.scenes.tiles import Tile

_APART = 3
"""Cells. Finds that are closer are one object."""
_DOWN, _ACROSS = np.indices((3, 3)).reshape(2, -1, 1) - 1


class Find(NamedTuple):
    """On the grid of tiles."""

    row: float
    column: float
    objectness: float


class Places:
    """The finds so far, by their neighbourhood."""

    def __init__(self, finder: FinderSpec) -> None:
        self._radius = _APART * finder.stride
        self._cells: defaultdict[tuple[int, int], list[Find]] = defaultdict(list)

    def claim(self, find: Find) -> Find:
        """The earlier find of the same object, or else this one, which is now entered."""
        row, column = int(find.row // self._radius), int(find.column // self._radius)
        for cell in product(range(row - 1, row + 2), range(column - 1, column + 2)):
            for other in self._cells.get(cell, ()):
                if math.dist(find[:2], other[:2]) < self._radius:
                    return other
        self._cells[row, column].append(find)
        return find


def slack(finder: FinderSpec) -> int:
    """How far outside a tile's own part one of its finds may lie."""
    return (_APART + 1) * finder.stride


def finds_in(
    objectness: Floats,
    offset: Floats,
    usable: NDArray[np.bool_],
    tile: Tile,
    finder: FinderSpec,
    threshold: float,
) -> list[Find]:
    """The strongest peak of each object that has a peak in or beside the tile's own part.

    So both tiles at a seam report an object on it, and neither leaves it to the other.
    """
    rows, columns = np.nonzero(objectness >= threshold)
    values, (height, width) = objectness[rows, columns], objectness.shape
    around = objectness[(rows + _DOWN).clip(0, height - 1), (columns + _ACROSS).clip(0, width - 1)]
    peak = (values >= around).all(0)
    rows, columns, values = rows[peak], columns[peak], values[peak]
    centres = (np.array([rows, columns]) + 0.5) * finder.stride + offset[:, rows, columns]
    places, finds = Places(finder), set()
    for index in np.argsort(-values, kind="stable"):
        find = Find(float(centres[0, index]), float(centres[1, index]), float(values[index]))
        if not all(0 <= at < finder.tile for at in find[:2]):
            continue
        # One lost pixel in the middle of a target does not hide it.
        if usable[tuple(slice(max(int(at) - 1, 0), int(at) + 2) for at in find[:2])].any():
            strongest = places.claim(find)
            if all(
                span.start - finder.stride <= at < span.stop + finder.stride
                for span, at in zip(tile.own, find, strict=False)
            ):
                finds.add(strongest)
    top, left = tile.corner
    return [Find(row + top, column + left, value) for row, column, value in sorted(finds)]
