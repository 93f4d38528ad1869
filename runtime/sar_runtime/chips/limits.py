"""The sizes that are refused, so that a reader can do it from a header, before allocating."""

from sar_runtime.chips.options import ReadOptions
from sar_runtime.errors import InvalidChipError, option

MAX_BYTES = 256 << 20
"""The most that is decoded at once, whatever `max_side` says."""


def check_image(height: int, width: int, options: ReadOptions, pixel_bytes: int = 0) -> None:
    """Refuse an empty image or a scene. `pixel_bytes` is one pixel's size over all its bands."""
    if height < 1 or width < 1:
        raise InvalidChipError(f"the image is empty ({height}×{width} px)")
    if height > options.max_side or width > options.max_side:
        raise InvalidChipError(
            f"{height}×{width} px is a scene, not a chip: the limit is {options.max_side} px "
            f"a side ({scene_advice()})"
        )
    check_bytes(height * width * pixel_bytes, "the image")


def scene_advice() -> str:
    return (
        "sar-runtime scan or Recognizer.scan finds its targets; "
        f"raise {option('max_side')} to judge only its centre"
    )


def check_bytes(size: int, what: str) -> None:
    if size > MAX_BYTES:
        raise InvalidChipError(
            f"{what} takes {-(-size >> 20):,} MiB, and the limit is {MAX_BYTES >> 20} MiB at a time"
        )
