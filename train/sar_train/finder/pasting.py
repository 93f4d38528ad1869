"""Paste targets with their shadows into backgrounds, so that where they are is known."""

import math
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import grid_sample

from sar_train.augment.changes import chance, uniform
from sar_train.augment.windows import Windows
from sar_train.finder.backgrounds import SIDE, Backgrounds
from sar_train.finder.means import pooled, smoothed
from sar_train.finder.network import CELL
from sar_train.finder.terrain import draw

_TRIES = 12
_FILLED_SHARE = 0.15
_APART = 18
"""The least distance between two targets, in pooled pixels."""


class Pasted(NamedTuple):
    images: Tensor
    """N×1×SIDE×SIDE pooled amplitude."""
    owners: Tensor
    """For each target, the image that it is in."""
    centres: Tensor
    """For each target its row and column, in pooled pixels from the image's corner."""


class Paster:
    """Range runs up in the windows and in the images. Draws from PyTorch's global generator."""

    def __init__(self, windows: Windows, fine: int, backgrounds: Backgrounds, turning: bool):
        """`fine` of the windows' pixels make a pooled one. `turning` is for any range direction."""
        self._windows, self._fine, self.chips = windows, fine, len(windows)
        self.backgrounds, self._turning = backgrounds, turning
        self._width = windows[torch.tensor([0])].shape[-1]
        self._side = self._width // fine
        self._axis = torch.arange(self._width) + 0.5 - self._width / 2
        axis = torch.arange(self._side) + 0.5 - self._side / 2
        blur = torch.exp(-((axis[:, None] - axis) ** 2) / (2 * 1.3**2))
        self._blur = blur / blur.sum(1, keepdim=True)
        self._radius = torch.hypot(axis[:, None], axis) / (self._side / 2)

    def paste(self, picks: Tensor, empty: Tensor) -> Pasted:
        """Each background in `empty` with a row of `picks`, as far as there is room for them."""
        count, each = picks.shape
        images = empty.clone()
        speckle = self.backgrounds.speckle(count)
        cut = self._cut_out(picks.flatten())
        levels, rough, sites = _sites(images)
        owners, centres = [], []
        for owner, (image, grain) in enumerate(zip(images[:, 0], speckle[:, 0], strict=True)):
            places = _spread_out(sites[owner], each)
            grounds = [float(levels[owner, 0, y // CELL, x // CELL]) for y, x in places]
            # Clearings come first, so that none covers a target.
            for place, ground in zip(places, grounds, strict=True):
                if draw(0, 1) < 0.1 or rough[owner, 0, place[0] // CELL, place[1] // CELL]:
                    window, _ = _overlap(place, 2 * int(draw(14, 32)))
                    image[window] = grain[window] * ground
            for index, (place, ground) in enumerate(zip(places, grounds, strict=True)):
                window, part = _overlap(place, self._side)
                target, mask = cut[owner * each + index, :, part[0], part[1]]
                image[window].lerp_(target * ground, mask)
            if draw(0, 1) < _FILLED_SHARE:
                places = _fill_beyond_a_line(image, places)
            owners += [owner] * len(places)
            centres += places
        points = torch.tensor(centres, dtype=torch.float32).view(-1, 2)
        for _ in range(int(draw(0, 4)) * self._turning):
            images = images.rot90(1, (2, 3))
            points = torch.stack([SIDE - points[:, 1], points[:, 0]], 1)
        return Pasted(images, torch.tensor(owners, dtype=torch.long), points)

    def _cut_out(self, picks: Tensor) -> Tensor:
        """N×2×H×H, pooled: changed targets in units of their ground, and masks with the shadows."""
        count = len(picks)
        zoom = torch.where(
            chance(count, 0.5), uniform(count, -0.55, 0.28).exp(), uniform(count, 0.9, 1.1)
        )
        turn = uniform(count, -1, 1) * (math.pi if self._turning else 0.2)
        scale = 2 / self._width / zoom
        # Other proportions, and parts that swell, stand for classes that it never sees.
        odd = chance(count, 0.5)
        across, along = (scale * (odd * uniform(count, -0.25, 0.25)).exp() for _ in range(2))
        x = self._axis * torch.where(chance(count, 0.5), across, -across)
        y = self._axis[:, None] * along
        turned = torch.polar(torch.ones(()), turn)
        grid = torch.view_as_real(x * turned + y * (1j * turned)).squeeze(1)
        chips = grid_sample(self._windows[picks], grid, "nearest", "reflection", False)
        chips = pooled(chips.clamp_(max=uniform(count, 0.9, 2.8).exp()), self._fine)

        level = self._blur @ chips @ self._blur.T
        bright, dark = ((level - 1.4) * 2).clamp(0, 1), ((0.8 - level) * 5).clamp(0, 1)
        swollen = smoothed(chips, 3).mul_(1.3)
        chips = torch.where(chance(count, 0.3) & (swollen > 2.5), swollen.maximum(chips), chips)
        chips *= (bright * uniform(count, -0.3, 0.4) + dark * uniform(count, -0.5, 0.4)).exp()
        # A shadow fades as the ground sinks toward the receiver's noise.
        faded = chance(count, 0.3) * uniform(count, 0.2, 0.85)
        chips /= level.clamp(0.05, 1) ** faded
        # Where the training files clip the brightest scatterers, a scene may not.
        glints = torch.rand_like(chips).square_().square_() * (chips - 2.5).clamp_(0, 2)
        chips *= 1 + glints * chance(count, 0.12) * uniform(count, 0.3, 3)
        core = self._blur @ (bright + dark) @ self._blur.T
        edge = ((zoom.clamp(max=1) - self._radius) * 6).clamp(0, 1)
        return torch.cat([chips, (core * uniform(count, 2, 8)).clamp(max=1) * edge], 1)


def _sites(images: Tensor) -> tuple[Tensor, Tensor, list[list[tuple[int, int]]]]:
    """The ground's level in each cell, and in each image points on even ground that is lit."""
    cells = pooled(images, CELL)
    level, power = (smoothed(c, 5) for c in (cells, cells**2))
    roughness = power / (level**2 + 1e-12) - 1
    relative = level / (images.mean((2, 3), keepdim=True) + 1e-12)
    weights = ((2 * relative).clamp(max=1) ** 3 / (roughness + 0.03) ** 2 + 1e-9).flatten(1)
    chosen = torch.multinomial(weights, _TRIES, replacement=True)
    points = torch.stack([chosen // (SIDE // CELL), chosen % (SIDE // CELL)], -1) * CELL
    points += torch.randint_like(points, CELL)
    return level, roughness > 0.15, [[(y, x) for y, x in row] for row in points.tolist()]


def _spread_out(sites: list[tuple[int, int]], most: int) -> list[tuple[int, int]]:
    places: list[tuple[int, int]] = []
    for site in sites:
        inside = all(CELL <= at < SIDE - CELL for at in site)
        if inside and all(math.dist(site, place) >= _APART for place in places):
            places.append(site)
            if len(places) == most:
                break
    return places


def _fill_beyond_a_line(image: Tensor, places: list[tuple[int, int]]) -> list[tuple[int, int]]:
    """As a scan fills no-data and what lies outside the scene. Returns the places that are left."""
    heading = draw(0, 2 * math.pi) if draw(0, 1) < 0.5 else int(draw(0, 4)) * math.pi / 2
    axis = torch.arange(SIDE) - SIDE / 2
    beyond = axis[:, None] * math.cos(heading) + axis * math.sin(heading) > draw(0, SIDE / 2)
    image.masked_fill_(beyond, image.mean() * max(0, draw(-0.2, 1.5)))
    return [place for place in places if not beyond[place]]


def _overlap(centre: tuple[int, int], side: int) -> tuple[tuple[slice, ...], tuple[slice, ...]]:
    """Where a square about this point lies in an image, and the part of the square that does."""
    starts = [at - side // 2 for at in centre]
    window = tuple(slice(max(at, 0), min(at + side, SIDE)) for at in starts)
    return window, tuple(
        slice(w.start - at, w.stop - at) for w, at in zip(window, starts, strict=True)
    )
