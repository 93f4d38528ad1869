"""Know a chip again by the pixels that the model sees, whatever its file's name or format."""

import base64
import hashlib
from collections.abc import Iterable

from sar_runtime.chips.amplitude import Floats
from sar_runtime.errors import ModelError

_BYTES = 4
"""Kept of each hash in a filter. Among n chips, a stranger matches with probability n / 2³²."""


def chip_hash(chip: Floats) -> str:
    """Of a fitted chip, without a margin."""
    return hashlib.sha256(chip.tobytes()).hexdigest()[:16]


class HashFilter:
    """A set of chip hashes, short enough to travel in a description as `text`."""

    def __init__(self, text: str | None = None, hashes: Iterable[str] = ()) -> None:
        """Those in an earlier filter's `text`, and `hashes`."""
        try:
            packed = base64.b64decode(text or "")
        except ValueError as error:
            raise ModelError(f"the model's record of its chips is damaged ({error})") from error
        self._starts = {packed[at : at + _BYTES] for at in range(0, len(packed), _BYTES)}
        self._starts.update(map(_start, hashes))

    def __contains__(self, digest: str) -> bool:
        return _start(digest) in self._starts

    def __len__(self) -> int:
        return len(self._starts)

    @property
    def text(self) -> str:
        return base64.b64encode(b"".join(sorted(self._starts))).decode()


def _start(digest: str) -> bytes:
    return bytes.fromhex(digest)[:_BYTES]
