"""Read the user's own empty scenes, in pieces that lie as the model's input does."""

import logging
import math
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice, product
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import avg_pool2d

from sar_runtime.chips import ReadOptions, find_files, fit_raster, read_rasters
from sar_runtime.chips.geometry import Stated, warp_for
from sar_runtime.chips.options import as_trained
from sar_runtime.chips.readers import Raster
from sar_runtime.description import ChipSpec
from sar_runtime.errors import InvalidChipError, SarError
from sar_runtime.progress import track
from sar_train.finder.backgrounds import SIDE
from sar_train.finder.chips import crop_spec
from sar_train.finder.network import mixed

_log = logging.getLogger(__name__)
_PIECE = SIDE + SIDE // 4
_MOST_PIECES = 1000
_ANY_SIDE = 1 << 20


def read_clutter(
    folder: Path, spec: ChipSpec, read: ReadOptions, pool: int, mix: Tensor | None = None
) -> list[Tensor]:
    """Pooled amplitude with mean 1, spread over the scenes. They are read as the chips were."""
    paths = list(find_files(folder))
    crop = replace(crop_spec(spec, _PIECE * pool), least_side=None)
    read = replace(read, max_side=_ANY_SIDE)
    rng = np.random.default_rng(0)
    pieces: list[Tensor] = []
    faults = []
    for path in track("clutter", paths):
        try:
            quota = math.ceil(_MOST_PIECES / len(paths))
            for bands in islice(_pieces(path, crop, read, rng), quota):
                piece = mixed(bands.view(crop.shape), mix)
                pieces.append(avg_pool2d(piece / piece.mean(), pool)[0])
        except InvalidChipError as error:
            faults.append(f"{path}: {error}")
    if not pieces:
        cause = f" ({faults[0]})" if faults else ""
        raise SarError(f"{folder} holds no scene that can serve as clutter{cause}")
    if faults:
        _log.warning(f"left out {len(faults)} of the clutter files, such as {faults[0]}")
    return pieces


def _pieces(
    path: str, crop: ChipSpec, read: ReadOptions, rng: np.random.Generator
) -> Iterator[Tensor]:
    """In a random order. Raises the last fault if the file gives none."""
    fault, found = InvalidChipError("it is empty"), False
    for _, raster in read_rasters(path, as_trained(read, crop)):
        if not isinstance(raster, Raster):
            fault = raster
            continue
        for part in _parts(raster, crop, read, rng):
            try:
                piece = torch.from_numpy(fit_raster(part, crop, read, quiet=True))
            except InvalidChipError as error:
                fault = error
            else:
                found = True
                yield piece
    if not found:
        raise fault


def _parts(
    raster: Raster, crop: ChipSpec, read: ReadOptions, rng: np.random.Generator
) -> Iterator[Raster]:
    """Squares that overlap by half or more, each enough for one crop."""
    stated = Stated(raster.spacing, raster.direction, raster.mirrored, raster.north)
    warp = warp_for(stated, crop, read)
    side = max(warp.extent((crop.size, crop.size))) if warp.resamples else crop.size
    spare = [max(0, length - side) for length in raster.pixels.shape[:2]]
    starts = [np.linspace(0, each, math.ceil(2 * each / side) + 1, dtype=int) for each in spare]
    for top, left in rng.permutation(list(product(*starts))):
        yield raster._replace(pixels=raster.pixels[top : top + side, left : left + side])
