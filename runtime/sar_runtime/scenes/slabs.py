"""Read a scene's tiles in the order of its file, holding only a band of its rows at a time."""

from collections.abc import Iterator, Sequence
from itertools import groupby

import numpy as np

from sar_runtime.chips.layout import Pixels
from sar_runtime.chips.readers.windows import Windows
from sar_runtime.scenes.tiles import Tile

BAND_BYTES = 40 << 20
"""The most that is held of a file. A wider scene is taken in several lanes, from top to bottom."""
_SLAB = 128
"""The fewest rows that are read at a time."""


def read_tiles(
    image: Windows, tiles: Sequence[Tile], pixel_bytes: int
) -> Iterator[tuple[Tile, Pixels]]:
    """Each tile with the pixels of its window."""
    tiles = sorted(tiles, key=lambda tile: (tile.window[0].start, tile.window[1].start))
    if not (image.block_rows and tiles):
        yield from ((tile, image.read(*tile.window).pixels) for tile in tiles)
        return
    height = -(-_SLAB // image.block_rows) * image.block_rows
    tallest = max(tile.window[0].stop - tile.window[0].start for tile in tiles)
    widest = max(tile.window[1].stop - tile.window[1].start for tile in tiles)
    room = max(BAND_BYTES // ((tallest + height) * pixel_bytes) - widest, widest)
    # Strips that are taller than a tile would be decoded again for each lane, and save nothing.
    lanes = max(1, -(-(image.shape[1] - widest) // room)) if height <= tallest else 1

    def lane(tile: Tile) -> int:
        return int(min(tile.window[1].start * lanes // max(1, image.shape[1] - widest), lanes - 1))

    for _, group in groupby(sorted(tiles, key=lane), lane):
        yield from _read_lane(image, list(group), height)


def _read_lane(image: Windows, tiles: Sequence[Tile], height: int) -> Iterator[tuple[Tile, Pixels]]:
    left = min(tile.window[1].start for tile in tiles)
    lane = slice(left, max(tile.window[1].stop for tile in tiles))
    slabs: dict[int, Pixels] = {}
    for tile in tiles:
        rows, columns = tile.window
        tops = range(rows.start // height * height, rows.stop, height)
        slabs = {top: slab for top, slab in slabs.items() if top >= tops[0]}
        for top in tops:
            if top not in slabs:
                slabs[top] = image.read(slice(top, min(top + height, image.shape[0])), lane).pixels
        across = slice(columns.start - left, columns.stop - left)
        # A copy, since a view would keep its slabs while the tile waits for a worker.
        yield (
            tile,
            _joined(
                [slabs[top][max(rows.start - top, 0) : rows.stop - top, across] for top in tops]
            ),
        )


def _joined(parts: list[Pixels]) -> Pixels:
    join = np.concatenate if all(type(part) is np.ndarray for part in parts) else np.ma.concatenate
    pixels: Pixels = join(parts)
    return pixels
