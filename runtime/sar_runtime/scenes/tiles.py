"""The grid of the finder's tiles over a scene, which lies as the model's input does."""

import math
from itertools import product
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sar_runtime.chips import Floats
from sar_runtime.chips.layout import Pixels
from sar_runtime.chips.warp import Shape, Warp
from sar_runtime.description import FinderSpec
from sar_runtime.scenes.sampling import coarsely, copied

Points = NDArray[np.float64]
"""N×2 rows and columns, where pixel i covers i to i + 1."""
Window = tuple[slice, slice]
_WIDEST = 1280
"""Scene pixels across one tile. A tile of a finer scene is only partly filled, to save memory."""


class Tile(NamedTuple):
    corner: Shape
    """On the grid."""
    own: Window
    """The part of it that no other tile answers for."""
    window: Window
    """What it needs of the scene."""


class Grid:
    """The scene, turned and resampled, in pixels from the corner of the box around it."""

    def __init__(self, shape: Shape, warp: Warp, finder: FinderSpec) -> None:
        self._scene, self._warp, self.finder = shape, warp, finder
        self._steps = warp.steps
        corners = _corners((0, 0), shape) @ np.linalg.inv(self._steps).T
        self._origin = self._steps @ corners.min(0)
        self._shape = np.ceil(np.ptp(corners, axis=0) - 1e-6).astype(int).tolist()
        fitting = int(_WIDEST / np.abs(self._steps).sum(1).max()) // finder.stride * finder.stride
        self.side = min(finder.tile, max(fitting, 4 * finder.margin))
        """Of its tiles, up to the finder's own."""
        self.pixel_area = math.prod(warp.zooms)
        """Of one of its pixels, in the scene's."""

    def to_scene(self, points: Points) -> Points:
        placed: Points = points @ self._steps.T + self._origin
        return placed

    def tiles(self, slack: int, reach: Shape) -> list[Tile]:
        """Their windows hold `reach` scene pixels about any point within `slack` of their own."""
        tiles = []
        for (top, rows), (left, columns) in product(*map(self._spans, self._shape)):
            corner = np.array([top, left])
            start, stop = np.array([[rows.start, columns.start], [rows.stop, columns.stop]])
            if not self._touches(corner + start, corner + stop):
                continue
            seen = self.to_scene(_corners(corner, corner + self.side))
            judged = self.to_scene(_corners(corner + start - slack, corner + stop + slack))
            low = np.floor(np.minimum(seen.min(0), judged.min(0) - reach)).clip(0)
            high = np.ceil(np.maximum(seen.max(0), judged.max(0) + reach)).clip(None, self._scene)
            down, across = (slice(int(a), int(b)) for a, b in zip(low, high, strict=True))
            tiles.append(Tile((top, left), (rows, columns), (down, across)))
        return tiles

    def seen(self, tile: Tile) -> Window:
        """The part of the scene that the finder is shown."""
        corners = self.to_scene(_corners(tile.corner, np.add(tile.corner, self.side)))
        low, high = np.floor(corners.min(0)).clip(0), np.ceil(corners.max(0))
        high = high.clip(None, self._scene)
        return slice(int(low[0]), int(high[0])), slice(int(low[1]), int(high[1]))

    def orient(self, pixels: Pixels) -> Pixels:
        """The pixels of `seen` as they lie on the grid, unless that is left to `resample`."""
        if self._warp.resamples or not (self._warp.flip or self._warp.quarters):
            return pixels
        return copied(self._warp.orient(pixels))

    def resample(self, amplitude: Floats, tile: Tile) -> Floats:
        """What `orient` gave, from the tile's corner on, with NaN where there are no pixels."""
        if not self._warp.resamples:
            return amplitude
        start = [span.start for span in self.seen(tile)]
        corner = self.to_scene(np.array([tile.corner], float))[0] - start
        return coarsely(amplitude, self._steps, corner, self.side)

    def _spans(self, length: int) -> list[tuple[int, slice]]:
        """Along one axis: where each tile starts, and its own part. The ends need no margin."""
        side, margin = self.side, self.finder.margin
        starts = range(0, max(1, length - 2 * margin), side - 2 * margin)
        return [
            (at, slice(margin if at else 0, length - at if at == starts[-1] else side - margin))
            for at in starts
        ]

    def _touches(self, start: NDArray[np.int64], stop: NDArray[np.int64]) -> bool:
        corners = self.to_scene(_corners(start, stop))
        return bool((corners.max(0) > 0).all() and (corners.min(0) < self._scene).all())


def _corners(start: "Shape | NDArray[np.int64]", stop: "Shape | NDArray[np.int64]") -> Points:
    return np.array(list(product(*zip(start, stop, strict=True))), float)
