"""A scene reduced to a bounded size, gathered from the windows that a scan reads anyway."""

import math
import threading

import numpy as np
from numpy.typing import NDArray

from sar_runtime.chips.amplitude import Floats
from sar_runtime.chips.layout import Pixels

_BLACK, _WHITE = 0.5, 99.9
"""Percentiles."""
_MEDIAN_GREY = 0.3
"""Dark enough for targets and marks to stand out, and light enough to show shadows."""


class Overview:
    """Each of its pixels is the mean of `step`×`step` of the scene's, which also calms speckle."""

    def __init__(self, shape: tuple[int, int], max_side: int) -> None:
        self.step = -(-max(shape) // max_side)
        reduced = tuple(-(-side // self.step) for side in shape)
        self._sums, self._counts = np.zeros((2, *reduced), np.float32)
        self._lock = threading.Lock()

    def add(self, top: int, left: int, pixels: Pixels) -> None:
        """See `Picture.add`."""
        band = pixels[..., 0] if pixels.ndim == 3 else pixels
        values = np.ma.getdata(band)
        values = np.abs(values) if values.dtype.kind == "c" else values
        with np.errstate(all="ignore"):
            sums = self._blocks(values, top, left)
            if np.ma.is_masked(band) or not np.isfinite(sums).all():
                seen = np.isfinite(values) & ~np.ma.getmaskarray(band)
                sums = self._blocks(np.where(seen, values, 0), top, left)
                counts = self._blocks(seen, top, left)
            else:
                heights, widths = (
                    np.diff(self._starts(at, size), append=size)
                    for at, size in zip((top, left), values.shape, strict=True)
                )
                counts = np.outer(heights.astype(np.float32), widths.astype(np.float32))
            row, column = top // self.step, left // self.step
            window = np.s_[row : row + sums.shape[0], column : column + sums.shape[1]]
            with self._lock:
                self._sums[window] += sums
                self._counts[window] += counts

    def greys(self) -> NDArray[np.uint8]:
        """Stretched by its own percentiles, so amplitude, power and decibels all show well."""
        with np.errstate(all="ignore"):
            means = self._sums / self._counts
            # Zero is a border far more often than a measurement.
            seen = np.isfinite(means) & (means != 0)
            if not seen.any():
                return np.zeros(means.shape, np.uint8)
            black, median, white = np.percentile(means[seen], (_BLACK, 50, _WHITE)).tolist()
            span = white - black or 1.0
            middle = min(max((median - black) / span, 1e-3), 0.9)
            gamma = math.log(_MEDIAN_GREY) / math.log(middle)
            levels = np.clip((means - black) / span, 0, 1) ** gamma
        return np.where(seen, 255 * levels + 0.5, 0).astype(np.uint8)

    def _starts(self, at: int, size: int) -> NDArray[np.intp]:
        """Where each block starts in a window that starts at `at` in the scene."""
        return np.arange(-(at % self.step), size, self.step).clip(0)

    def _blocks(self, values: Pixels, top: int, left: int) -> Floats:
        return self._rows(self._rows(values, top).T, left).T

    def _rows(self, values: Pixels, at: int) -> Floats:
        """Sums of rows. These few strided additions are much quicker than `np.add.reduceat`."""
        shape = len(self._starts(at, len(values))), values.shape[1]
        sums = np.zeros_like(values, np.float32, shape=shape)
        for offset in range(min(self.step, len(values))):
            rows, first = values[offset :: self.step], (at % self.step + offset) // self.step
            sums[first : first + len(rows)] += rows
        return sums
