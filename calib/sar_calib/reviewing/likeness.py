"""A description of a chip that depends little on the way that its target faces."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from sar_runtime.chips import Floats
from sar_runtime.recognizer import Recognizer

EMBEDDING = "embedding"


class Likeness:
    """The mean embedding of a chip's turned and mirrored views.

    A model that is older than that output has its pooled feature map in its place.
    """

    def __init__(self, recognizer: Recognizer) -> None:
        from scipy.ndimage import rotate

        self._recognizer = recognizer
        description = recognizer.description
        self._output = EMBEDDING if EMBEDDING in description.outputs else "feature_map"
        places = np.arange(description.chip.size**2).reshape(description.chip.size, -1)
        turns = range(0, 90 if description.chip.any_turn else 360, 45)
        # Whole pixels, since interpolating would smooth the speckle.
        turned = [rotate(places, turn, reshape=False, order=0, mode="reflect") for turn in turns]
        self._views: NDArray[np.intp] = np.array([*turned, *(view[:, ::-1] for view in turned)])

    def of(self, chips: Sequence[Floats]) -> Floats:
        """N×D, for one batch of fitted chips."""
        pixels = np.array(chips).reshape(len(chips), self._recognizer.description.chip.bands, -1)
        # Not `fetch`, which leaves a core to reading: here the graph has far more to do.
        backend, each = self._recognizer.backend, []
        for view in self._views:
            (found,) = backend.run(np.take(pixels, view, -1), [self._output])
            each.append(unit(found.reshape(*found.shape[:2], -1).mean(2)))
        mean: Floats = np.mean(each, 0)
        return mean


def unit(rows: Floats) -> Floats:
    scaled: Floats = rows / (np.linalg.norm(rows, axis=1, keepdims=True) + 1e-12)
    return scaled
