"""The parts of one scene's scan, each from its pixels to its targets. Any thread may run one."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import fields
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sar_runtime.chips import Floats
from sar_runtime.chips.layout import Pixels, bands_first, each_band
from sar_runtime.chips.readers.windows import Windows
from sar_runtime.errors import InvalidChipError
from sar_runtime.result import Result
from sar_runtime.scenes.coordinates import place
from sar_runtime.scenes.maps import maps_of
from sar_runtime.scenes.peaks import Find, finds_in, slack
from sar_runtime.scenes.scene import Scene, overlap, within
from sar_runtime.scenes.slabs import read_tiles
from sar_runtime.scenes.target import Target
from sar_runtime.scenes.tiles import Grid, Tile, Window

if TYPE_CHECKING:
    from sar_runtime.recognizer import Recognizer
    from sar_runtime.scenes.mask import Mask
    from sar_runtime.scenes.picture import Picture
    from sar_runtime.scenes.points import Point

_RESULT = [each.name for each in fields(Result)]
_MASK_STEP = 16
"""Pixels between the samples that tell how much of a tile is masked."""
_Place = tuple[float, float]
_Cut = tuple[Pixels, Window] | InvalidChipError


class Found(NamedTuple):
    targets: Sequence[Target] = ()
    finds: Sequence[Find] = ()
    """Where each lies on the grid, if the finder found it."""
    pixels: float = 0
    """The area that was searched, in the scene's pixels."""


Part = Callable[[], Found]


class Search:
    """`tiles` and `points` read the image, and yield the work that is left to do."""

    def __init__(
        self, recognizer: "Recognizer", image: Windows, mask: "Mask | None", chips: bool
    ) -> None:
        self._recognizer, self._image, self._chips = recognizer, image, chips
        self.scene = Scene(image, recognizer.description, recognizer.options)
        self._placement = place(image.georeferencing)
        self._mask = mask and mask.over(image.shape, self._placement)
        self.picture: Picture | None = None
        """It is shown what is read."""
        self.part_bytes = 0
        """Of the pixels in the largest of `tiles`."""

    def tiles(self, threshold: float) -> tuple[int, Iterator[Part]]:
        """How many parts there are, and each part."""
        scene, mask, finder = self.scene, self._mask, self._recognizer.model.finder().spec
        grid = Grid(scene.shape, scene.warp, finder)
        tiles = grid.tiles(slack(finder), (scene.cut[0] // 2 + 1, scene.cut[1] // 2 + 1))
        if mask and not self.picture:
            tiles = [tile for tile in tiles if not mask.covers_window(*grid.seen(tile))]
        areas = (math.prod(span.stop - span.start for span in tile.window) for tile in tiles)
        self.part_bytes = max(areas, default=0) * scene.pixel_bytes
        read = read_tiles(self._image, tiles, scene.pixel_bytes)
        return len(tiles), (partial(self._tile, grid, threshold, *each) for each in read)

    def points(self, points: "Sequence[Point]") -> tuple[int, Iterator[Part]]:
        """As `tiles`, for the user's own points in their order."""
        from sar_runtime.scenes.points import locate

        rows, columns, inside = locate(points, self.scene.shape, self._placement)
        kept = np.ones(len(points), bool)
        if self._mask:
            kept[inside] = ~self._mask.covers(rows[inside], columns[inside])
        batches = list(self._recognizer.batches(np.flatnonzero(kept).tolist()))
        whole = slice(0, self.scene.shape[0]), slice(0, self.scene.shape[1])

        def cut(at: _Place, index: int) -> _Cut:
            if not inside[index]:
                return InvalidChipError(f"{points[index].where} lies outside the scene")
            window = overlap(self.scene.around(*at), whole)
            return self._image.read(*window).pixels, window

        def parts() -> Iterator[Part]:
            if self.picture:
                self._show_all(self.picture)
            for batch in batches:
                places = [_rounded(rows[index], columns[index]) for index in batch]
                yield partial(self._points, places, list(map(cut, places, batch)))

        return len(batches), parts()

    def _show_all(self, picture: "Picture") -> None:
        height, width = self.scene.shape
        step = max(self._image.block_rows, 128)
        for top in range(0, height, step):
            strip = self._image.read(slice(top, min(top + step, height)), slice(0, width))
            picture.add(top, 0, self.scene.band(strip.pixels))

    def _tile(self, grid: Grid, threshold: float, tile: Tile, pixels: Pixels) -> Found:
        scene, finder = self.scene, self._recognizer.finder
        band, seen = scene.band(pixels), grid.seen(tile)
        if self.picture:
            self.picture.add(seen[0].start, seen[1].start, band[within(seen, tile.window)])
        if (amplitude := scene.amplitude(grid.orient(band[within(seen, tile.window)]))) is None:
            return Found()
        laid = each_band(partial(grid.resample, tile=tile), bands_first(amplitude))
        del amplitude
        laid = laid.reshape(-1, *laid.shape[-2:])
        usable = laid[0] == laid[0]  # No-data is the same in every band.
        if not (area := np.count_nonzero(usable[tile.own])):
            return Found()
        objectness, offset = maps_of(laid, usable, grid.side, finder, grid.finder)
        del laid
        finds, places, chips = [], [], []
        for find in finds_in(objectness, offset, usable, tile, grid.finder, threshold):
            at = _rounded(*grid.to_scene(np.array([find[:2]]))[0] - 0.5)
            # What cannot be judged is the edge of no-data, or lies too far over it.
            if not isinstance(chip := self._chip(band, tile.window, at), InvalidChipError):
                finds.append(find)
                places.append(at)
                chips.append(chip)
        if self._mask and finds:
            kept = np.flatnonzero(~self._mask.covers(*np.transpose(places)))
            finds, places, chips = (
                [finds[n] for n in kept],
                [places[n] for n in kept],
                [chips[n] for n in kept],
            )
        targets = self._judge(places, chips)
        for find, target in zip(finds, targets, strict=True):
            target.objectness = find.objectness
        return Found(targets, finds, area * grid.pixel_area * self._unmasked(grid, tile, usable))

    def _unmasked(self, grid: Grid, tile: Tile, usable: NDArray[np.bool_]) -> float:
        """The share of a tile's own usable pixels."""
        if not self._mask:
            return 1.0
        half = _MASK_STEP // 2
        samples = np.argwhere(usable[tile.own][half::_MASK_STEP, half::_MASK_STEP]) * _MASK_STEP
        if not len(samples):
            samples = np.argwhere(usable[tile.own]) - half
        first = np.add(tile.corner, [span.start + half + 0.5 for span in tile.own])
        places = grid.to_scene(first + samples.astype(float)) - 0.5
        return 1 - float(self._mask.covers(*places.T).mean())

    def _points(self, places: list[_Place], cuts: list[_Cut]) -> Found:
        chips = [
            self._chip(self.scene.band(cut[0]), cut[1], at) if isinstance(cut, tuple) else cut
            for at, cut in zip(places, cuts, strict=True)
        ]
        return Found(self._judge(places, chips))

    def _chip(self, band: Pixels, window: Window, at: _Place) -> Floats | InvalidChipError:
        try:
            return self.scene.chip(band, window, self.scene.around(*at), self._chips)
        except InvalidChipError as error:
            return error.with_traceback(None)

    def _judge(
        self, places: Sequence[_Place], chips: Sequence[Floats | InvalidChipError]
    ) -> list[Target]:
        recognizer, degrees = self._recognizer, np.full((2, len(places)), np.nan)
        size = recognizer.description.chip.size
        batches = recognizer.batches((None, _centre(chip, size)) for chip in chips)
        results = [result for batch in batches for result in recognizer.judge(batch)]
        if self._placement and places:
            degrees[:] = self._placement.to_degrees(*np.transpose(places))
        return [
            Target(
                **{name: getattr(result, name) for name in _RESULT},
                row=_finite(row),
                column=_finite(column),
                longitude=_finite(longitude),
                latitude=_finite(latitude),
                chip=chip if self._chips and isinstance(chip, np.ndarray) else None,
            )
            for result, chip, (row, column), (longitude, latitude) in zip(
                results, chips, places, degrees.T.tolist(), strict=True
            )
        ]


def _rounded(row: float, column: float) -> _Place:
    """Before the chip is cut, so that a position that was written out gives the same chip again."""
    return round(float(row), 2), round(float(column), 2)


def _finite(number: float) -> float | None:
    return number if math.isfinite(number) else None


def _centre(chip: Floats | InvalidChipError, size: int) -> Floats | InvalidChipError:
    if isinstance(chip, InvalidChipError):
        return chip
    margin = (chip.shape[-1] - size) // 2
    return chip[..., margin : margin + size, margin : margin + size]
