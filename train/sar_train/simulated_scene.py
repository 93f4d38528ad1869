"""Simulated scenes: fields, a road and tree lines, with vehicles standing in the open.

Ground, trees and vehicles add to one complex field that is focused once, so nothing has a seam.
The geometry is that of the simulated chips.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sar_train.simulator import (
    KNOWN,
    PIXEL_SPACING,
    SHADOW_LEVEL,
    UNKNOWN,
    Pose,
    add_echoes,
    focus,
    lit_ground,
    speckle,
)

SHAPE = (768, 1024)
_SLOPE = math.tan(math.radians(16))
_FIELD = 330  # pixels between hedges
_WINDOW = 160  # holds the longest vehicle and its shadow
_ROOM = 48  # pixels of open ground on each side of a vehicle's centre
_VEHICLES = (*KNOWN, *(each for each in UNKNOWN if each.parts), *KNOWN)
Map = NDArray[np.float64]


class Placed(NamedTuple):
    row: int
    column: int
    name: str


class Scene(NamedTuple):
    pixels: NDArray[np.uint8]
    """Linear amplitude."""
    vehicles: list[Placed]


def simulate_scene(rng: np.random.Generator) -> Scene:
    """Two of each known vehicle and one of each unknown, as far as there is open ground."""
    level, height = _terrain(rng)
    lit = _lit(height)
    free = lit & (height == 0)
    sites = _sites(free, len(_VEHICLES), rng)
    echoes = np.zeros(SHAPE, np.complex128)
    placed = []
    for vehicle, (row, column) in zip(_VEHICLES, sites, strict=False):
        pose = Pose(rng.uniform(0, 2 * math.pi), _SLOPE, np.full(2, _WINDOW / 2))
        window = _square(row, column, _WINDOW // 2)
        lit[window] &= lit_ground(vehicle, pose, _WINDOW)
        add_echoes(echoes[window], vehicle, pose, rng)
        placed.append(Placed(row, column, vehicle.name))
    ground = speckle(SHAPE, rng) * np.where(lit, level, SHADOW_LEVEL)
    return Scene(focus(ground + echoes, rng), sorted(placed))


def _terrain(rng: np.random.Generator) -> tuple[Map, Map]:
    """Each pixel's amplitude in units of a chip's ground, and its height in metres."""
    turn = rng.uniform(0.2, 1.3)
    axes = np.array([[math.cos(turn), math.sin(turn)], [-math.sin(turn), math.cos(turn)]])
    middle = np.array(SHAPE) / 2 + rng.uniform(-100, 100, 2)
    rows, columns = np.arange(SHAPE[0])[:, None] - middle[0], np.arange(SHAPE[1]) - middle[1]
    along, across = ((rows * y + columns * x) / _FIELD for y, x in axes)
    crops = rng.uniform(0.75, 1.25, (8, 8))
    level: Map = crops[(along + 4).astype(int), (across + 4).astype(int)]
    level[np.abs(across) * _FIELD * PIXEL_SPACING < 2] = 0.55  # a smooth road

    height = np.zeros(SHAPE)
    # Each row is a hedge's start and its direction, in fields.
    hedges = [((u, v), (0, 1)) for u in range(-2, 3) for v in range(-2, 2)]
    hedges += [((u, v), (1, 0)) for u in range(-2, 2) for v in (-1, 1)]
    for index in rng.permutation(len(hedges))[: len(hedges) // 2]:
        start, way = map(np.array, hedges[index])
        for step in np.arange(0.12, 0.9, 0.045):
            centre = middle + (start + step * way) @ axes * _FIELD + rng.normal(0, 4, 2)
            _plant(level, height, round(centre[0]), round(centre[1]), rng)
    return level, height


def _plant(level: Map, height: Map, row: int, column: int, rng: np.random.Generator) -> None:
    """One round crown, brightest on its side that faces the radar."""
    radius = int(rng.integers(10, 19))
    window = _square(row, column, radius)
    if min(row, column) < -radius or not height[window].size:
        return
    y, x = np.ogrid[window[0].start : SHAPE[0], window[1].start : SHAPE[1]]
    rows, columns = height[window].shape
    near, side = (y[:rows] - row) / radius, (x[:, :columns] - column) / radius
    crown = rng.uniform(3, 5.5) * np.sqrt((1 - near**2 - side**2).clip(0))
    leaves = rng.lognormal(0, 0.25, crown.shape) * rng.uniform(1.7, 2.4) * (1 + 0.4 * near)
    level[window] = np.where(crown > height[window], leaves, level[window])
    height[window] = np.maximum(height[window], crown)


def _lit(height: Map) -> NDArray[np.bool_]:
    """Where nothing nearer to the radar, which is below the image, rises above the ray."""
    above_ray = height - np.arange(len(height))[:, None] * PIXEL_SPACING * _SLOPE
    horizon = np.maximum.accumulate(above_ray[::-1])[::-1]
    # Leaves let the beam a little way in.
    lit: NDArray[np.bool_] = above_ray + np.where(height > 0, 1.2, 0) >= horizon
    return lit


def _sites(free: NDArray[np.bool_], count: int, rng: np.random.Generator) -> list[tuple[int, int]]:
    """Up to `count` rows and columns with free ground around them, which they use up."""
    sites: list[tuple[int, int]] = []
    edge = _WINDOW // 2
    for row, column in rng.integers(edge, np.subtract(SHAPE, edge), (2000, 2)).tolist():
        if len(sites) < count and free[_square(row, column, _ROOM)].all():
            free[_square(row, column, _ROOM * 2 // 3)] = False
            sites.append((row, column))
    return sites


def _square(row: int, column: int, half: int) -> tuple[slice, slice]:
    return slice(max(0, row - half), row + half), slice(max(0, column - half), column + half)
