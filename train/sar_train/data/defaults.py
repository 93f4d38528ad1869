"""Choose the crop, the binning, the brightness and the augmentation that suit the chips."""

import logging
import math
from dataclasses import replace

import numpy as np

from sar_runtime.description import ChipSpec
from sar_runtime.errors import SarError, option
from sar_train.data.measures import Measures
from sar_train.recipes import Augment, Recipe, Settings

_log = logging.getLogger(__name__)
_ROOM = 1.25
"""The crop over the extent of a large target, so that it may lie off the centre."""
_WITH_TARGETS = 0.8
_FILLED = 0.7
"""Of a chip's side. Then it is a target's own box, or a piece of ground."""
_VARIED = 2.2
"""The upper quartile of the targets' extents over the lower one."""
_SMALLEST = 8
_HIGH_CEILING = 8.0
"""Ships, aircraft and buildings stand 25 dB and more above their ground."""


def fit_defaults(
    spec: ChipSpec, recipe: Recipe, settings: Settings, measures: Measures
) -> tuple[ChipSpec, Recipe]:
    """What the options leave open. Logs what it chose."""
    found = _content(measures, spec)
    if recipe.augment == "fitted":
        recipe = replace(recipe, augment=found)
    if spec.eight_bit:  # the papers' recipes stay as they are published
        if given := [name for name in ("binning", "brightness") if getattr(settings, name)]:
            raise SarError(f"{option(given[0])} is not for a recipe that takes 8-bit levels")
        if recipe.margin:
            raise SarError(
                f"{option('augment', recipe.augment)} is not for a recipe that takes 8-bit levels: "
                "choose flips or none"
            )
        if settings.crop and found != "ground":
            _require_coverage(settings.crop, measures)
        return spec, recipe
    if not len(measures.sides):  # loading will say why
        return spec, recipe
    if spec.fit == "crop":
        spec = _crop(spec, settings, measures, found)
    calibrated = found == "ground" and measures.level_tells_class
    if settings.brightness:
        calibrated = settings.brightness == "keep"
    undirected = spec.range_direction == "unknown"
    axis = undirected and measures.have_an_axis and settings.read.range_direction is None
    spec = replace(spec, calibrated=calibrated, any_turn=undirected and not axis)
    if recipe.augment in ("varied", "ground"):
        spec = replace(spec, ceiling=_HIGH_CEILING)
    _log.info(f"found {_found_text(found, measures)}")
    if axis:
        _log.info(
            "their grain runs one way, so the model expects chips that lie as these do; "
            f"{option('range_direction', 'unknown')} makes one for any turn"
        )
    _log.info(f"chose {_chosen_text(spec, recipe)}")
    return spec, recipe


def _content(measures: Measures, spec: ChipSpec) -> Augment:
    extents = measures.extents
    if not len(extents):
        return "ground" if spec.range_direction == "unknown" else "targets"
    low, middle, high = np.quantile(extents, [0.25, 0.5, 0.75])
    if spec.range_direction == "unknown" and middle >= _FILLED * np.median(measures.sides):
        return "varied" if len(extents) >= _WITH_TARGETS * len(measures.sides) else "ground"
    return "varied" if high > _VARIED * low else "targets"


def _crop(spec: ChipSpec, settings: Settings, measures: Measures, found: Augment) -> ChipSpec:
    usual = spec.size
    if settings.crop:
        size, binning = settings.crop, settings.binning or 1
        if found != "ground":
            _require_coverage(size, measures)
    else:
        needed = float(np.quantile(measures.sides, 0.9))
        if found != "ground" and len(measures.extents):
            needed = min(needed, _ROOM * float(np.quantile(measures.extents, 0.75)))
        else:
            needed = min(needed, usual)
        times = max(1, math.ceil(needed / usual - 0.15))
        size, binning = usual * times, settings.binning or times
        if np.median(measures.sides) < 0.75 * usual:  # the rest would be padding
            size = min(size, max(usual // 2, 16 * math.ceil(needed / 16)))
        size += -size % binning
    if size % binning:
        raise SarError(f"{option('crop', size)} is no multiple of {option('binning', binning)}")
    return replace(spec, size=size, binning=binning, least_side=_least_side(size, measures, found))


def _least_side(size: int, measures: Measures, found: Augment) -> int | None:
    """Well under the small chips, since the sample misses the smallest.

    A crop that suits large targets is mostly ground about a small one, which needs little of it.
    """
    small = float(np.quantile(measures.extents if found == "varied" else measures.sides, 0.1))
    return None if small >= size else max(_SMALLEST, int(small / 2.5))


def _require_coverage(size: int, measures: Measures) -> None:
    if not len(measures.energy):
        return
    typical = np.median(measures.energy, axis=0)
    if (inside := float(typical[size // 2])) < 0.5:
        enough = 16 * math.ceil(2 * int(np.argmax(typical >= 0.9)) / 16)
        raise SarError(
            f"only {inside:.0%} of a typical target's energy lies inside the {size} px centre "
            f"crop: use {option('crop', enough)}, which holds 90%, or leave the crop to training"
        )


def _found_text(found: Augment, measures: Measures) -> str:
    sides = f"chips of {_span(measures.sides)} px"
    if found == "ground" or not len(measures.extents):
        return f"{sides} with no one bright target"
    return f"{sides} with targets of {_span(measures.extents)} px"


def _span(values: np.typing.NDArray[np.float64]) -> str:
    """The middle four fifths."""
    return " to ".join(dict.fromkeys(f"{end:.0f}" for end in np.quantile(values, [0.1, 0.9])))


def _chosen_text(spec: ChipSpec, recipe: Recipe) -> str:
    chosen = {
        "crop": spec.size if spec.fit == "crop" else None,
        "binning": spec.binning,
        "brightness": "keep" if spec.calibrated else "ignore",
        "augment": recipe.augment,
    }
    turns = "; it answers alike to every quarter turn" * spec.any_turn
    return ", ".join(option(name, value) for name, value in chosen.items() if value) + turns
