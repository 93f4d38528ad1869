"""How an image lies against a model's input: its turn, its handedness and its size of pixel."""

import functools
import logging
from typing import NamedTuple

from sar_runtime.chips.options import ReadOptions
from sar_runtime.chips.warp import UNMOVED, Warp
from sar_runtime.description import ChipSpec, spacing_pair, spacing_text
from sar_runtime.errors import InvalidChipError, option

_log = logging.getLogger(__name__)
COARSEST = 2.0
"""Times the model's spacing. Past this the detail that tells the classes apart is gone."""
FINEST = 16.0
_SAME_ANGLE, _SAME_SIZE = 2.0, 1.03
"""Within these a model answers as well without resampling."""
_ROUGHLY = 1.25
"""The same for a model that cannot use resampling, or whose own chips were not resampled."""
_said: set[object] = set()


class Stated(NamedTuple):
    """What a file says of its geometry. The fields are those of `Raster`."""

    spacing: tuple[float, float] | None = None
    direction: float | None = None
    mirrored: bool | None = None
    north: float | None = None


@functools.lru_cache(256)
def warp_for(stated: Stated, spec: ChipSpec, options: ReadOptions) -> Warp:
    """An option beats the file, and the file beats the model's assumption."""
    turn, flip = _orientation(stated, spec, options)
    quarters = round(turn / 90)
    rest = turn - 90 * quarters
    rest = rest if abs(rest) > _SAME_ANGLE else 0.0
    ours = spacing_pair(spec.pixel_spacing or 1.0)
    theirs = ours[0] / (options.zoom or 1), ours[1] / (options.zoom or 1)
    if (
        (given := options.pixel_spacing or stated.spacing)
        and spec.pixel_spacing
        and not options.zoom
    ):
        rows, columns = spacing_pair(given)
        theirs = (columns, rows) if quarters % 2 else (rows, columns)
    zooms = [wanted / had for wanted, had in zip(ours, theirs, strict=True)]
    off = max(*zooms, *(1 / zoom for zoom in zooms))
    told = options.pixel_spacing or options.zoom
    sizes = f"its pixel spacing is {spacing_text(theirs)} and the model's is {spacing_text(ours)}"
    sizes = f"its zoom is {options.zoom:g}" if options.zoom else sizes
    if spec.fit == "resize":
        if off > _ROUGHLY and not options.zoom:
            raise InvalidChipError(
                f"{sizes}: this model resizes whole chips, so it cannot resample"
            )
        theirs = ours
    elif off <= (_ROUGHLY if spec.range_direction is None and not told else _SAME_SIZE):
        theirs = ours
    elif 1 / min(zooms) > COARSEST * _SAME_SIZE:
        raise InvalidChipError(
            f"{sizes}. Past {COARSEST:g} times as coarse, the detail that tells the classes apart "
            "is gone: train a model on such data"
        )
    elif max(zooms) > FINEST:
        raise InvalidChipError(f"{sizes}: over {FINEST:g} times as fine is taken for a mistake")
    return (
        Warp(flip, quarters % 4, rest, theirs, ours)
        if flip or quarters % 4 or rest or theirs != ours
        else UNMOVED
    )


def say_once(warp: Warp, stated: Stated, spec: ChipSpec, options: ReadOptions) -> None:
    """Log the first of each kind of change, and a statement that the model cannot use."""
    idle_spacing = bool(stated.spacing and not spec.pixel_spacing and not options.zoom)
    idle_direction = spec.range_direction is None and options.range_direction is None
    idle_direction &= bool(stated.direction or stated.mirrored or stated.north)
    turned, resampled = bool(warp.degrees), warp.theirs != warp.ours
    kind = (spec, options, warp.flip, turned, resampled, idle_spacing, idle_direction)
    if kind in _said:
        return
    _said.add(kind)
    if warp is not UNMOVED:
        _log.info(f"to fit the model, chips are {warp}")
    if idle_spacing:
        _log.warning(
            f"files state a pixel spacing ({spacing_text(stated.spacing or 0)}) and the model does "
            f"not, so they are taken at their size: {option('zoom')} changes that"
        )
    if idle_direction:
        _log.warning(
            "files state how they lie and the model does not, so they are taken as they are: "
            f"{option('range_direction')} turns them"
        )


def _orientation(stated: Stated, spec: ChipSpec, options: ReadOptions) -> tuple[float, bool]:
    """The clockwise turn to make after a left-right flip, and whether to make that flip."""
    if spec.range_direction is None:  # The model's own files may have said the same.
        stated = Stated()
    mirrored = next(m for m in (options.mirrored, stated.mirrored, spec.mirrored) if m is not None)
    flip = mirrored != spec.mirrored
    if isinstance(spec.range_direction, str):
        return 0.0, flip
    assumed, wanted = spec.range_direction or 0.0, spec.input_direction or 0.0
    if isinstance(options.range_direction, str):
        theirs = wanted
    elif options.range_direction is not None:
        theirs = options.range_direction
    elif stated.direction is not None:
        theirs = stated.direction
    else:
        theirs = assumed + (stated.north or 0.0) * spec.north_up
    return wanted - (-theirs if flip else theirs), flip
