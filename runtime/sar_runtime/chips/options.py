"""What a user may say about files, besides what the files say themselves."""

import functools
import math
from dataclasses import dataclass, replace
from typing import Any, get_args

from sar_runtime.description import DIRECTIONS, MAX_SIDE, ChipSpec, Scale, Spacing
from sar_runtime.errors import SarError, option


@dataclass(frozen=True)
class ReadOptions:
    """None leaves it to the file, and if that says nothing, to what the model recorded."""

    scale: Scale | None = None
    """What real-valued pixels mean."""
    band: int | None = None
    """The band to take, counted from 1. With `iq`, the pair of bands."""
    max_side: int = MAX_SIDE
    """An image with a longer side, in pixels, is refused as a scene."""
    iq: bool = False
    """Whether each pair of real bands is the I and Q of one complex band."""
    variable: str | None = None
    """The array to take from a file that holds several by name."""
    db_range: float | None = None
    """The decibels from black to white in an 8-bit picture. It implies the scale `db`."""
    pixel_spacing: Spacing | None = None
    """Metres between pixels, or between rows and between columns."""
    zoom: float | None = None
    """How many times as large targets are, in pixels, as in training. It stands for a spacing."""
    range_direction: float | str | None = None
    """The way that shadows fall: degrees clockwise from up, a key of DIRECTIONS or `unknown`."""
    mirrored: bool | None = None
    """Whether left and right are swapped, once the chip is turned so that shadows fall up."""

    def __post_init__(self) -> None:
        if self.scale not in (None, *get_args(Scale)):
            raise SarError(f"the scale is one of {', '.join(get_args(Scale))}, not {self.scale!r}")
        if self.band is not None and self.band < 1:
            raise SarError(f"bands are counted from 1, so there is no band {self.band}")
        if self.max_side < 1:
            raise SarError(f"the longest side must be positive, not {self.max_side}")
        if self.db_range is not None and self.scale not in (None, "db"):
            raise SarError(f"{option('db_range')} is for decibels, not for {self.scale}")
        if self.zoom is not None and self.pixel_spacing is not None:
            raise SarError(f"give {option('zoom')} or {option('pixel_spacing')}, not both")
        # In one plain form, so that equal options compare and hash alike.
        plain = {
            "scale": self.scale if self.db_range is None else "db",
            "db_range": _positive("db_range", self.db_range),
            "zoom": _positive("zoom", self.zoom),
            "pixel_spacing": _spacing(self.pixel_spacing),
            "range_direction": _direction(self.range_direction),
        }
        for name, value in plain.items():
            object.__setattr__(self, name, value)

    @property
    def bands(self) -> int:
        """How many the model takes, once `as_trained` has said. With several, C×H×W is one chip."""
        return 1

    def with_bands(self, bands: int) -> "ReadOptions":
        return self if bands == self.bands else replace(_WithBands(**vars(self)), bands=bands)

    def require_fit_for(self, spec: ChipSpec) -> None:
        """Refuse what this model could only ignore."""
        if self.pixel_spacing and not spec.pixel_spacing:
            raise SarError(
                f"the model records no pixel spacing to compare with: give {option('zoom')}, the "
                "training chips' spacing divided by these chips'"
            )
        if spec.range_direction == "unknown" and self.range_direction not in (None, "unknown"):
            raise SarError(
                f"the model was trained with no range direction, so leave out "
                f"{option('range_direction')}, or give it to training"
            )
        if self.band and spec.bands > 1:
            raise SarError(f"the model takes all {spec.bands} bands, so leave out {option('band')}")
        if self.zoom and spec.fit == "resize":
            raise SarError(f"the model resizes whole chips, so {option('zoom')} changes nothing")


@dataclass(frozen=True)
class _WithBands(ReadOptions):
    """Their number is the model's, and so no option of the user's."""

    bands: int = 1


@functools.lru_cache(64)
def as_trained(options: ReadOptions, spec: ChipSpec) -> ReadOptions:
    """With what training was told about the layout of its files, where the user says nothing."""
    return replace(
        options.with_bands(spec.bands),
        band=options.band or spec.band,
        iq=options.iq or spec.iq,
        variable=options.variable or spec.variable,
        max_side=spec.max_side if options.max_side == MAX_SIDE else options.max_side,
    )


def _positive(name: str, value: Any) -> float | None:
    if value is not None and not 0 < _number(value) < 1e6:
        raise SarError(f"{option(name)} is a positive number, not {value!r}")
    return None if value is None else float(value)


def _spacing(value: Any) -> Any:
    parts = value.split(",") if isinstance(value, str) else value
    if not isinstance(parts, tuple | list):
        return _positive("pixel_spacing", parts)
    metres = tuple(_positive("pixel_spacing", part) for part in parts)
    if len(metres) not in (1, 2):
        raise SarError(f"{option('pixel_spacing')} is one number, or one for rows and for columns")
    return metres[0] if metres[0] == metres[-1] else metres


def _direction(value: Any) -> float | str | None:
    name = value.lower() if isinstance(value, str) else value
    if name is None or name == "unknown":
        return None if name is None else "unknown"
    if not math.isfinite(degrees := _number(DIRECTIONS.get(name, name))):
        raise SarError(
            f"{option('range_direction')} is {', '.join(DIRECTIONS)}, unknown or degrees, "
            f"not {value!r}"
        )
    return degrees % 360


def _number(value: Any) -> float:
    try:
        return float(value)
    except (TypeError, ValueError):
        return math.nan
