"""Made-up ground without targets: fields, roads, fences, buildings, and trees with shadows.

Range runs up the image, so shadows fall upward. Lengths are pooled pixels, of which a vehicle is
about 16 long. Amplitudes are in units of open ground.
"""

import math

import torch
from torch import Tensor
from torch.nn.functional import avg_pool2d, conv2d, interpolate


def draw(low: float, high: float) -> float:
    return low + (high - low) * float(torch.rand(()))


def spread(low: float, high: float) -> float:
    """A draw whose logarithm is uniform."""
    return math.exp(draw(math.log(low), math.log(high)))


def make_terrain(side: int) -> Tensor:
    """side×side mean amplitude, before speckle."""
    ground = _fields(side)
    height = torch.zeros(side, side)
    for _ in range(int(draw(0, 12))):
        _add_line(ground)
    for _ in range(int(draw(0, 6))):
        _add_building(ground, height)
    crowns = _crowns(side)
    leaves = _noise(side, spread(1.5, 5))
    height = torch.maximum(height, crowns * (1 + draw(0, 0.2) * leaves))
    foliage = (draw(0.4, 2.4) + draw(0, 0.3) * _noise(side, 12) + draw(0, 0.3) * leaves).exp()
    image = torch.lerp(ground, foliage, (crowns / spread(1, 8)).clamp(max=1)) * _lit(height)
    if draw(0, 1) < 0.6:
        woods = (_noise(side, 100) + 0.2 * _noise(side, 10) + draw(0, 2)).clamp(0, 0.3) / 0.3
        image = torch.lerp(image, _wood(foliage), woods)
    # The aperture and the wind smear crowns and shadows, most of all across range.
    width = 2 * int(draw(1, 3)) + 1
    smeared = avg_pool2d(image[None], (3, width), 1, (1, width // 2))[0]
    image = torch.lerp(image, smeared, draw(-0.3, 0.9) if draw(0, 1) < 0.7 else 0).clamp(min=0)
    _add_points(image)
    return torch.hypot(image, torch.tensor(draw(0.15, 0.5)))  # the receiver's noise


def make_speckle(side: int, pool: int) -> Tensor:
    """side×side single-look speckle with mean 1, of a random grain, pooled."""
    width = draw(0.3, 1.1)
    taps = torch.exp(-(torch.arange(-2, 3) ** 2) / (2 * width**2))
    fine = min(pool, 4)
    field = conv2d(
        torch.randn(1, 2, side * fine + 4, side * fine + 4),
        torch.outer(taps, taps).expand(2, 1, 5, 5),
        groups=2,
    )
    speckle = avg_pool2d(torch.hypot(field[:, 0], field[:, 1]), fine)[0]
    return speckle / speckle.mean()


def _noise(side: int, grain: float, stretch: float = 1.0) -> Tensor:
    """Smooth noise of about unit strength, whose grain is `stretch` times as long across range."""
    knots = torch.randn(1, 1, int(side / grain) + 2, int(side / grain / stretch) + 2)
    return interpolate(knots, (side, side), mode="bilinear")[0, 0] * 1.5


def _fields(side: int) -> Tensor:
    log = draw(0, 0.2) * _noise(side, 40) + draw(0, 0.2) * _noise(side, spread(1.5, 6), draw(1, 3))
    log += draw(-1.2, 0.5) * (_noise(side, 60) + 0.2 * _noise(side, 8) > draw(0.5, 2))
    for _ in range(int(draw(0, 12))):
        top, left, rows, columns = (int(draw(0, 1) * side) for _ in range(4))
        log[top : top + 25 + rows // 4, left : left + 25 + columns // 4] += draw(-0.4, 0.4)
    return log.exp()


def _frame(image: Tensor, reach: float) -> tuple[tuple[slice, slice], Tensor, Tensor]:
    """A window about a random point, with each pixel's place along and across a random heading."""
    centre = draw(0, len(image)), draw(0, len(image))
    rows, columns = (
        slice(max(0, int(at - reach)), min(len(image), int(at + reach) + 1)) for at in centre
    )
    y = torch.arange(rows.start, rows.stop)[:, None] - centre[0]
    x = torch.arange(columns.start, columns.stop) - centre[1]
    # What lies square to the radar is brightest, so it is much of what shows.
    heading = draw(0, math.pi) if draw(0, 1) < 0.7 else draw(-0.1, 0.1)
    cos, sin = math.cos(heading), math.sin(heading)
    return (rows, columns), x * cos + y * sin, y * cos - x * sin


def _add_line(ground: Tensor) -> None:
    """A road, or a bank or a fence, perhaps of posts, with its shadow."""
    reach = spread(20, 120)
    window, along, across = _frame(ground, reach)
    if draw(0, 1) < 0.3:
        ground[window] *= torch.where(across.abs() < spread(1, 12), draw(0.1, 0.6), 1)
        return
    line = (spread(0.8, 2.5) - across.abs()).clamp(0, 1) * (1 - (along / reach) ** 4).clamp(min=0)
    if draw(0, 1) < 0.5:
        line *= (along * draw(0.4, 2)).sin().clamp(min=0)
    ground[window] *= 1 - draw(0, 0.9) * line.roll(-int(draw(1, 5)), 0)
    ground[window] += spread(0.5, 6) * line


def _add_building(ground: Tensor, height: Tensor) -> None:
    """Larger than a target: a roof, often dark, with ribs, and bright walls toward the radar."""
    length, width = draw(14, 45), draw(7, 20)
    window, along, across = _frame(ground, length + width)
    inside = (along.abs() < length) & (across.abs() < width)
    wall = inside & ~inside.roll(-int(draw(1, 3)), 0)
    ribs = (along * draw(0.5, 2)).sin().clamp(min=0) * draw(-2, 2)
    glints = (torch.randn_like(along) * draw(0, 1)).exp()
    roof = spread(0.2, 2) + glints * (ribs.clamp(min=0) + wall * spread(0.5, 6))
    ground[window] = torch.where(inside, roof, ground[window])
    height[window] = torch.where(inside, draw(5, 15), height[window])


def _crowns(side: int) -> Tensor:
    """The height of woods, and of the trees and bushes that stand alone."""
    woods = (_noise(side, spread(30, 120)) + 0.3 * _noise(side, 10) - draw(-1.5, 2.5)) * 4
    grain = spread(5, 16)
    canopy = _noise(side, grain, draw(1, 1.6)) + 0.4 * _noise(side, grain / 2.5)
    height = woods.clamp(0, 1) * (draw(10, 40) + draw(2, 9) * canopy).clamp(min=0)
    ragged = draw(0.1, 0.4) * _noise(side, draw(2, 5))
    for _ in range(int(draw(0, 70))):
        radius = spread(2, 18)
        window, along, across = _frame(height, 1.7 * radius)
        dome = 1 - (along**2 + (across * draw(1, 1.5)) ** 2) / radius**2 + ragged[window]
        height[window] = torch.maximum(
            height[window], dome.clamp(min=0).sqrt() * radius * spread(0.6, 3)
        )
    return height


def _wood(foliage: Tensor) -> Tensor:
    """Tall trees that shade the others, among which a little light comes through."""
    side, grain = len(foliage), spread(6, 16)
    tops = _noise(side, grain, draw(1, 1.8)) + draw(0.1, 0.5) * _noise(side, grain / 2.5, 1.5)
    tops += draw(0, 0.7) * _noise(side, 40)
    tops -= draw(0.3, 2)
    behind = (tops.roll(-int(draw(0.4, 1) * grain), 0) * 4 + 2).sigmoid()
    glow = (tops * draw(0.5, 2) + 1).sigmoid() * (1 - behind * draw(0, 1)) * draw(0, 1.2)
    return torch.lerp(glow, foliage, (tops * spread(2.5, 12)).sigmoid())


def _lit(height: Tensor) -> Tensor:
    """From 0 in the shadow of what stands nearer the radar to 1."""
    rays = height.flip(0) + torch.arange(len(height))[:, None] * draw(0.25, 0.7)
    depth = (rays.cummax(0).values - rays).flip(0)
    return (1 - depth / spread(0.7, 4)).clamp(min=0)


def _add_points(ground: Tensor) -> None:
    """Poles, rocks and stumps, with their side lobes."""
    for _ in range(int(draw(0, 30))):
        window, along, across = _frame(ground, 12)
        size, lobes = draw(0.5, 1.3), draw(-0.2, 0.2)
        point = torch.exp(-((along / spread(1, 2)) ** 2 + across**2) / (2 * size**2))
        point += max(lobes, 0) * torch.exp(-(across**2) - along.abs() / 6)
        ground[window] += spread(1.5, 15) * point
