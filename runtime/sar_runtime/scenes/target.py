"""The answer for one object in a scene."""

from dataclasses import dataclass, field, fields
from typing import Any

from sar_runtime.chips import Floats
from sar_runtime.result import Result


@dataclass(slots=True)
class Target(Result):
    """A `Result` with its place. `path` names the scene, and an invalid scene has no place."""

    row: float | None = None
    """Of its centre in the scene's own pixels, where the first pixel's middle is at 0."""
    column: float | None = None
    objectness: float | None = None
    """How sure the finder is that something is there, from 0 to 1. None for a user's own point."""
    longitude: float | None = None
    """In degrees, WGS 84. None without georeferencing."""
    latitude: float | None = None
    chip_file: str | None = None
    """Where its chip was saved."""
    chip: Floats | None = field(default=None, repr=False, compare=False)
    """If asked for: the amplitude that was judged, as the model's input lies, with a margin."""

    def to_dict(self) -> dict[str, Any]:
        """Every field but `chip`, in plain values that `json.dumps` takes."""
        return {each.name: getattr(self, each.name) for each in fields(self) if each.name != "chip"}


@dataclass(slots=True)
class SceneSummary:
    """What was searched of one scene."""

    path: str
    shape: tuple[int, int] = (0, 0)
    pixels: int = 0
    """Those that hold data and are not masked. Within a rim of one pixel if it was resampled."""
    km2: float | None = None
    """Their area, if an option, the file or else the model gives a spacing."""
    targets: int = 0
    error: str | None = None
    """Why it was given up, perhaps after some targets."""
