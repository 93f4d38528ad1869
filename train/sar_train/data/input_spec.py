"""Work out what a model's input is, from the options, the files and the chips."""

import logging
import math
import statistics
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from sar_runtime.chips import ReadOptions, fit_raster
from sar_runtime.chips.readers import Raster
from sar_runtime.description import ChipSpec, Direction, Spacing, direction_text, spacing_text
from sar_runtime.errors import InvalidChipError, SarError, option
from sar_train.data.bands import count_bands
from sar_train.data.sample import Sample
from sar_train.data.shadows import find_shadows

_log = logging.getLogger(__name__)
_TOLD, _STATED, _SHADOWS = "as given", "from the files", "from the chips' shadows"
_ALIKE = 0.02


def describe_input(
    spec: ChipSpec, sample: Sample, read: ReadOptions, *, may_turn: bool = True
) -> ChipSpec:
    """`spec` with all that inference must know of these files. Logs what it took.

    Without `may_turn` the network exists already, so a slanted direction is left as it is, and
    several bands are taken only if they are as many as `spec.bands`.
    """
    if read.zoom:
        raise SarError(f"training sets the size, so give {option('pixel_spacing')}, not a zoom")
    bands = 1
    if not read.band and (may_turn or spec.bands > 1):
        bands = count_bands(sample, read)
    bands = bands if may_turn or bands == spec.bands else 1
    rasters = [each.raster for each in sample.read(read.with_bands(bands))]
    scales = [raster.scale for raster in rasters if raster.scale]
    mirrors = [raster.mirrored for raster in rasters if raster.mirrored is not None]
    spacing, spacing_source = _spacing(read.pixel_spacing or spec.pixel_spacing, rasters)
    spec = replace(
        spec,
        scale=read.scale
        or (statistics.mode(scales) if len(scales) == len(rasters) > 0 else spec.scale),
        band=read.band,
        bands=bands,
        iq=read.iq,
        variable=read.variable,
        max_side=read.max_side,
        db_range=read.db_range,
        pixel_spacing=spacing,
        mirrored=statistics.mode(mirrors or [False]) if read.mirrored is None else read.mirrored,
    )
    direction, north_up, source = _direction(spec, rasters, read)
    if not may_turn and not isinstance(direction, str) and direction % 90:
        if read.range_direction is not None:
            raise SarError(f"for an imported network, {option('range_direction')} lies on an axis")
        direction = "unknown"
    source += "" if north_up else ", in turned map grids as they are stored"
    band = f", band {spec.band}" if spec.band else ""
    if bands > 1:
        band = f", all {bands} bands in their stored order ({option('band')} picks one)"
    _log.info(
        f"input: {spec.scale}{band}{', mirrored' * spec.mirrored}; "
        f"range direction {direction_text(direction)} ({source}); "
        f"pixel spacing {spacing_text(spacing) if spacing else 'unknown'} ({spacing_source})"
    )
    return replace(spec, range_direction=direction, north_up=north_up)


def _spacing(told: Spacing | None, rasters: Sequence[Raster]) -> tuple[Spacing | None, str]:
    if told:
        return told, _TOLD
    if not (stated := [raster.spacing for raster in rasters if raster.spacing]):
        return None, f"give {option('pixel_spacing')} to have other files resampled"
    rows, columns = (float(f"{metres:.3g}") for metres in np.median(stated, 0))
    return (rows if math.isclose(rows, columns, rel_tol=0.02) else (rows, columns)), _STATED


def _direction(
    spec: ChipSpec, rasters: Sequence[Raster], read: ReadOptions
) -> tuple[Direction, bool, str]:
    """The direction, whether it holds for a turned map grid's north-up view, and its source."""
    silent = [raster for raster in rasters if raster.direction is None]
    turned_grids = any(raster.north for raster in silent)
    if (told := read.range_direction) is not None:
        return "unknown" if isinstance(told, str) else told, not turned_grids, _TOLD
    views = {}
    for north_up in (True, False)[: 1 + turned_grids]:
        upright = replace(spec, range_direction=0.0, north_up=north_up)
        chips = []
        for raster in silent:
            with suppress(InvalidChipError):
                chips.append(fit_raster(raster, upright, read, quiet=True))
        if chips and (shadows := find_shadows(np.stack(chips))):
            views[north_up] = shadows
    # Grids that were turned to follow the radar have their shadows along an axis, as stored.
    stored, mapped = views.get(False), views.get(True)
    along_an_axis = stored and not stored.degrees % 90
    if stored and (not mapped or (along_an_axis and stored.agreement > mapped.agreement - _ALIKE)):
        return stored.degrees, False, _SHADOWS
    if mapped:
        return mapped.degrees, True, _SHADOWS
    stated = [raster.direction for raster in rasters if raster.direction is not None]
    if len(stated) > len(silent):
        return statistics.mode(stated), True, _STATED
    return "unknown", True, "the chips' shadows show no one way"
