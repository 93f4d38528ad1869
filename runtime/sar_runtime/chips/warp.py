"""Flip, turn and resample an image about its centre."""

import math
from typing import NamedTuple

import numpy as np

from sar_runtime.chips.amplitude import Floats
from sar_runtime.chips.layout import Pixels

Shape = tuple[int, int]
_LOBES = 3
"""Of the Lanczos kernel: the pixels that it reaches, at the coarser of the two spacings."""
_DENSE = 2
"""Pillow turns with a cubic kernel, which would smooth speckle that is not oversampled."""


class Warp(NamedTuple):
    """A left-right flip, clockwise quarter turns, then the rest of the turn and a new spacing."""

    flip: bool = False
    quarters: int = 0
    rest: float = 0.0
    """Degrees clockwise, from -45 to 45."""
    theirs: tuple[float, float] = (1.0, 1.0)
    """The image's spacing between rows and between columns, after the quarter turns."""
    ours: tuple[float, float] = (1.0, 1.0)

    def __str__(self) -> str:
        sizes = "×".join(dict.fromkeys(f"{1 / zoom:.3g}" for zoom in self.zooms))
        steps = {
            "mirrored": self.flip,
            f"turned {self.degrees:.3g}° clockwise": self.degrees,
            f"resampled to {sizes} times their size": self.theirs != self.ours,
        }
        return " and ".join(step for step, taken in steps.items() if taken)

    @property
    def degrees(self) -> float:
        return (90 * self.quarters + self.rest) % 360

    @property
    def zooms(self) -> tuple[float, float]:
        """The image's pixels for one of the model's, along rows and along columns."""
        return self.ours[0] / self.theirs[0], self.ours[1] / self.theirs[1]

    @property
    def resamples(self) -> bool:
        return bool(self.rest) or self.theirs != self.ours

    def orient(self, pixels: Pixels) -> Pixels:
        """The flip and the quarter turns, as a view, so with no loss and no copy."""
        return np.rot90(pixels[:, ::-1] if self.flip else pixels, -self.quarters)

    def extent(self, shape: Shape) -> Shape:
        """How many rows and columns of the oriented image `resample` reads for this output."""
        rows, columns = (
            math.ceil((reach + 2 * (_LOBES + bool(self.rest))) * zoom + 2 * _LOBES)
            for reach, zoom in zip(self._upright(shape), self.zooms, strict=True)
        )
        return rows, columns

    def resample(self, window: Floats, shape: Shape) -> Floats:
        """An output with the same centre as `window`, which is oriented and at least `extent`."""
        from PIL import Image

        def scaled(image: Image.Image, shape: Shape, steps: tuple[float, float]) -> Image.Image:
            height, width = shape[0] * steps[0], shape[1] * steps[1]
            top, left = (image.height - height) / 2, (image.width - width) / 2
            box = left, top, left + width, top + height
            return image.resize(shape[::-1], Image.Resampling.LANCZOS, box)

        image = Image.fromarray(np.ascontiguousarray(window))
        if not self.rest:
            image = scaled(image, shape, self.zooms)
        else:
            rows, columns = (math.ceil(reach) + 2 for reach in self._upright(shape))
            zooms = self.zooms
            if max(zooms) > 1:  # Detail that is too fine for the output would alias in it.
                image, zooms = scaled(image, (rows + _LOBES, columns + _LOBES), zooms), (1.0, 1.0)
            dense = scaled(
                image, (_DENSE * rows, _DENSE * columns), (zooms[0] / _DENSE, zooms[1] / _DENSE)
            )
            (yy, yx), (xy, xx) = _DENSE * self.matrix
            x = (dense.width - xx * shape[1] - xy * shape[0]) / 2
            y = (dense.height - yx * shape[1] - yy * shape[0]) / 2
            terms = xx, xy, x, yx, yy, y
            image = dense.transform(
                shape[::-1], Image.Transform.AFFINE, terms, Image.Resampling.BICUBIC
            )
        # The kernels ring below zero beside a bright scatterer.
        return np.asarray(image, np.float32).clip(0)

    @property
    def matrix(self) -> "np.typing.NDArray[np.float64]":
        """From a step (row, column) in the output to the same step before the rest of the turn."""
        cos, sin = math.cos(math.radians(self.rest)), math.sin(math.radians(self.rest))
        aspect = self.ours[1] / self.ours[0]
        return np.array([[cos, -sin * aspect], [sin / aspect, cos]])

    @property
    def steps(self) -> "np.typing.NDArray[np.float64]":
        """From a step (row, column) in the output to the same step in the image as it came."""
        turns = np.linalg.matrix_power(np.array([[0.0, -1.0], [1.0, 0.0]]), self.quarters)
        steps: np.typing.NDArray[np.float64] = turns @ np.diag(self.zooms) @ self.matrix
        return steps * [[1], [-1 if self.flip else 1]]

    def _upright(self, shape: Shape) -> list[float]:
        """The sides of the box around the turned output, in the model's pixels."""
        sides: list[float] = (np.abs(self.matrix) @ shape).tolist()
        return sides


UNMOVED = Warp()
