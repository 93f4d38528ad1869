"""Find the chips that made a model again, by their hashes."""

import logging
from collections.abc import Collection, Sequence
from contextlib import suppress
from pathlib import Path

from torch import Tensor

from sar_runtime.chips import ReadOptions, find_files
from sar_runtime.description import ChipSpec
from sar_runtime.errors import SarError, option
from sar_train.data.loading import load_set

_log = logging.getLogger(__name__)
_MOST_LOST = 0.05
"""Of the chips. Format 1 took a zero border for pixels, and has another hash for such a chip."""


def files_in(folder: Path) -> list[str]:
    if not folder.is_dir():
        raise _gone(folder)
    return list(find_files(folder))


def find_again(
    wanted: Collection[str], places: Sequence[Path], spec: ChipSpec, read: ReadOptions, margin: int
) -> tuple[Path, dict[str, Tensor]]:
    """The first of `places` with nearly all the `wanted` chips, and their windows by hash."""
    failure = _gone(places[0])
    for place in filter(Path.is_dir, places):
        found: dict[str, Tensor] = {}
        with suppress(SarError):  # no file there is a chip that this model reads
            chips = load_set({str(place): files_in(place)}, spec, read, margin, mixed=True)
            pairs = zip(chips.hashes, chips.windows, strict=True)
            found = {digest: window for digest, window in pairs if digest in wanted}
        lost = len(wanted) - len(found)
        message = f"{lost} of the chips that made this model are not in {place}"
        if lost <= _MOST_LOST * len(wanted):
            if lost:
                _log.warning(f"{message}, or now read otherwise: going on without them")
            return place, found
        were = f" (they were in {places[0]})" * (place != places[0])
        failure = SarError(f"{message}{were}: pass {option('data')} a folder that holds them")
    raise failure


def _gone(folder: Path) -> SarError:
    return SarError(f"this needs the training chips, which were in {folder}: pass {option('data')}")
