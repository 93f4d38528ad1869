"""The answer for one object in a scene."""

from dataclasses import dataclass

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
