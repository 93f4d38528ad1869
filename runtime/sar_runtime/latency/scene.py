"""The scene to time: the user's, or a made-up one."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from sar_runtime.description import FinderSpec

_SIDE, _PIECE = 4096, 512


@contextmanager
def scene_file(path: str | None, finder: FinderSpec) -> Iterator[str]:
    """The user's file, or else an array of speckle with an object and its shadow in each piece."""
    if path:
        yield path
        return
    amplitude = np.random.default_rng(0).rayleigh(25, (_PIECE, _PIECE, finder.bands))
    middle, reach = _PIECE // 2, max(4, min(finder.chip_side // 6, _PIECE // 8))
    columns = slice(middle - reach, middle + reach)
    amplitude[middle : middle + max(reach, 8), columns] *= 8
    amplitude[middle - 2 * reach : middle, columns] /= 4
    piece = amplitude.clip(1, 255).astype(np.uint8)
    with TemporaryDirectory() as folder:
        path = str(Path(folder, "scene.npy"))
        np.save(path, np.tile(piece, (_SIDE // _PIECE, _SIDE // _PIECE, 1)))
        yield path
