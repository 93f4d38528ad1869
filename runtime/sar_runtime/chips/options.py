"""What a user may say about files, besides what the files say themselves."""

from dataclasses import dataclass
from typing import get_args

from sar_runtime.description import Scale
from sar_runtime.errors import SarError


@dataclass(frozen=True)
class ReadOptions:
    """What a user may say about files that the files cannot say themselves."""

    scale: Scale | None = None
    """Overrides the scale that the model recorded."""
    band: int | None = None
    """The band to take, counted from 1. With `iq`, the pair of bands."""
    max_side: int = 1024
    """An image with a longer side, in pixels, is refused as a scene."""
    iq: bool = False
    """Whether each pair of real bands is the I and Q of one complex band."""
    variable: str | None = None
    """The array to take from a file that holds several by name."""

    def __post_init__(self) -> None:
        if self.scale not in (None, *get_args(Scale)):
            raise SarError(f"the scale is one of {', '.join(get_args(Scale))}, not {self.scale!r}")
        if self.band is not None and self.band < 1:
            raise SarError(f"bands are counted from 1, so there is no band {self.band}")
        if self.max_side < 1:
            raise SarError(f"the longest side must be positive, not {self.max_side}")
