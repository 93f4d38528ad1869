"""A few chips from all over each class, read once for all that training decides from them."""

import math
from collections.abc import Iterator, Mapping, Sequence
from itertools import islice
from typing import NamedTuple

from sar_runtime.chips import ReadOptions, read_rasters
from sar_runtime.chips.readers import Raster

_CHIPS = 120
"""About so many, and at least one of each class."""


class Sampled(NamedTuple):
    label: int
    name: str
    raster: Raster


class Sample:
    """Of files by class. Chips that cannot be read are passed over: loading names them."""

    def __init__(self, files: Mapping[str, Sequence[str]]) -> None:
        self._files = files
        self._last: dict[ReadOptions, list[Sampled]] = {}

    def read(self, options: ReadOptions) -> list[Sampled]:
        """The files are read again only if the options differ from the last ones."""
        if options not in self._last:
            self._last.clear()
            self._last[options] = list(self._chips(options))
        return self._last[options]

    def _chips(self, options: ReadOptions) -> Iterator[Sampled]:
        share = math.ceil(_CHIPS / len(self._files))
        for label, paths in enumerate(self._files.values()):
            some = paths[:: max(1, len(paths) // share)]
            for path in some:
                for index, raster in islice(
                    read_rasters(path, options), math.ceil(share / len(some))
                ):
                    if isinstance(raster, Raster):
                        yield Sampled(label, path + index, raster)
