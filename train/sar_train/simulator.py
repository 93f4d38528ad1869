"""Simulated SAR chips: made-up vehicles of point scatterers, with shadow and speckle.

The geometry is MSTAR's: the radar is below the image, so tall parts lay over toward the bottom
and shadows fall toward the top. Lengths are in metres.
"""

import math
import zlib
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

SIZE = 96
PIXEL_SPACING = 0.2
_WAVELENGTH = 0.031  # X band
_SCATTERERS_PER_SQUARE_METRE = 9
SHADOW_LEVEL = 0.3  # receiver noise, in units of the clutter's amplitude
Field = NDArray[np.complex128]


class Box(NamedTuple):
    """One solid part. x points to the vehicle's nose and y to its side."""

    x: float
    y: float
    length: float
    width: float
    bottom: float
    top: float
    strength: float = 1.0


@dataclass(frozen=True)
class Vehicle:
    """A made-up target. One with no parts leaves empty clutter."""

    name: str
    parts: tuple[Box, ...]

    @cached_property
    def scatterers(self) -> NDArray[np.float64]:
        """Rows x, y, z, amplitude and facing angle; one column a scatterer. Fixed by the name."""
        rng = np.random.default_rng(zlib.crc32(self.name.encode()))
        columns = [np.empty((5, 0))]
        for box in self.parts:
            count = math.ceil(_SCATTERERS_PER_SQUARE_METRE * (box.length + 0.2) * (box.width + 0.2))
            # The arcsine law puts most of them near the edges, where corners form.
            along, across = np.sin(rng.uniform(-np.pi, np.pi, (2, count))) / 2
            x, y = box.x + along * box.length, box.y + across * box.width
            z = rng.uniform(box.bottom, box.top, count)
            amplitude = box.strength * rng.lognormal(0, 0.45, count)
            columns.append(np.stack([x, y, z, amplitude, np.arctan2(across, along)]))
        return np.concatenate(columns, axis=1)


KNOWN = (
    Vehicle("sim_jeep", (Box(0, 0, 3.8, 1.5, 0, 1.0),)),
    Vehicle("sim_dozer", (Box(-0.3, 0, 3.2, 3.2, 0, 2.8, 1.2), Box(1.8, 0, 0.3, 4.0, 0, 1.2, 1.5))),
    Vehicle(
        "sim_tank",
        (
            Box(0, 0, 6.8, 3.7, 0, 1.2),
            Box(0, 0, 2.0, 2.0, 1.2, 2.1),
            Box(2.8, 0, 3.6, 0.15, 1.7, 1.9, 0.5),
        ),
    ),
    Vehicle("sim_truck", (Box(3.1, 0, 1.8, 1.7, 0, 2.2, 1.3), Box(-0.9, 0, 6.2, 1.7, 0, 1.6))),
    Vehicle(
        "sim_launcher",
        (
            Box(2.9, 0, 1.6, 2.8, 0, 2.0, 1.5),
            Box(0, 0, 4.2, 0.8, 0, 0.6, 0.1),
            Box(-2.9, 0, 1.6, 2.8, 0, 2.0, 1.5),
        ),
    ),
)
UNKNOWN = (
    Vehicle("sim_bus", (Box(0, 0, 11.0, 2.8, 0, 3.0),)),
    Vehicle("sim_aircraft", (Box(0, 0, 9.0, 0.8, 0.6, 1.6), Box(0.8, 0, 1.0, 9.0, 1.0, 1.2))),
    Vehicle("sim_crane", (Box(0, -2.0, 6.0, 1.8, 0, 1.6), Box(-2.5, 1.2, 0.8, 5.0, 1.0, 2.0))),
    Vehicle("sim_clutter", ()),
)


class Pose(NamedTuple):
    """How a vehicle stands in a square of pixels."""

    aspect: float
    """In radians. At 0 the nose faces the radar."""
    slope: float
    """The tangent of the depression angle."""
    centre: NDArray[np.float64]
    """Row and column."""


def simulate_chip(
    vehicle: Vehicle, aspect: float, rng: np.random.Generator, size: int = SIZE
) -> NDArray[np.uint8]:
    """One size×size chip of linear amplitude. At `aspect` 0 radians the nose faces the radar."""
    slope = math.tan(math.radians(rng.uniform(15, 17)))
    pose = Pose(aspect, slope, (size - 1) / 2 + rng.uniform(-1.5, 1.5, 2))
    field = speckle((size, size), rng) * np.where(lit_ground(vehicle, pose, size), 1, SHADOW_LEVEL)
    add_echoes(field, vehicle, pose, rng)
    return focus(field, rng)


def speckle(shape: tuple[int, int], rng: np.random.Generator) -> Field:
    """The echo of level ground."""
    return rng.standard_normal((*shape, 2)).view(np.complex128)[..., 0]


def lit_ground(vehicle: Vehicle, pose: Pose, size: int) -> NDArray[np.bool_]:
    """Which pixels of a size×size square the vehicle does not hide from the radar."""
    cos, sin = math.cos(pose.aspect), math.sin(pose.aspect)
    # Each pixel's ground point, in the vehicle's frame.
    near, side = (np.arange(size) - pose.centre[:, None]) * PIXEL_SPACING
    ground = near[:, None] * cos + side * sin, side * cos - near[:, None] * sin
    lit = np.ones((size, size), bool)
    for box in vehicle.parts:
        lit &= ~_blocks(box, ground, (cos, -sin), pose.slope)
    return lit


def add_echoes(field: Field, vehicle: Vehicle, pose: Pose, rng: np.random.Generator) -> None:
    """Add the vehicle's scatterers to a square field, in place."""
    cos, sin, size = math.cos(pose.aspect), math.sin(pose.aspect), len(field)
    x, y, z, amplitude, facing = vehicle.scatterers
    nearer = x * cos - y * sin + z * pose.slope
    rows = np.rint(pose.centre[0] + nearer / PIXEL_SPACING).astype(int)
    columns = np.rint(pose.centre[1] + (x * sin + y * cos) / PIXEL_SPACING).astype(int)
    # A scatterer is strongest when it faces the radar, and partly hidden on the far side.
    gain = 0.35 + 0.65 * ((1 + np.cos(facing + pose.aspect)) / 2) ** 2
    echoes = rng.uniform(17, 23) * amplitude * gain * np.exp(4j * np.pi * nearer / _WAVELENGTH)
    inside = (rows >= 0) & (rows < size) & (columns >= 0) & (columns < size)
    np.add.at(field, (rows[inside], columns[inside]), echoes[inside])


def focus(field: Field, rng: np.random.Generator) -> NDArray[np.uint8]:
    """The radar's image of a field, as linear amplitude at a random gain."""
    # The point spread function: a Hamming taper over the band, which also correlates the speckle.
    rows, columns = (0.54 + 0.46 * np.cos(2 * np.pi * np.fft.fftfreq(n)) for n in field.shape)
    taper = np.outer(*(each / np.sqrt(np.mean(each**2)) for each in (rows, columns)))
    image = np.abs(np.fft.ifft2(np.fft.fft2(field) * taper))
    grey: NDArray[np.uint8] = np.rint(image * rng.uniform(24, 40)).clip(0, 255).astype(np.uint8)
    return grey


def probe_chips(count: int, size: int, bands: int = 1) -> NDArray[np.uint8]:
    """count×size×size chips of known and unknown vehicles in turn, the same on every call.

    With several bands they are count×bands×size×size, each weaker and with speckle of its own.
    """
    rng = np.random.default_rng(0)
    vehicles = KNOWN + UNKNOWN
    chips = np.empty((count, bands, size, size), np.uint8)
    for index in range(count):
        vehicle, aspect = vehicles[index * 4 % len(vehicles)], rng.uniform(0, 2 * np.pi)
        for band in range(bands):
            chips[index, band] = simulate_chip(vehicle, aspect, rng, size) // (1 + band)
    return chips if bands > 1 else chips[:, 0]


def _blocks(
    box: Box,
    ground: tuple[NDArray[np.float64], NDArray[np.float64]],
    to_radar: tuple[float, float],
    slope: float,
) -> NDArray[np.bool_]:
    """Whether the ray from each ground point up to the radar passes through the box."""
    enter = np.full_like(ground[0], box.bottom / slope)
    leave = np.full_like(ground[0], box.top / slope)
    slabs = zip(ground, to_radar, (box.x, box.y), (box.length, box.width), strict=True)
    for start, direction, middle, extent in slabs:
        step = direction or 1e-12
        distance, half = (middle - start) / step, extent / 2 / abs(step)
        enter, leave = np.maximum(enter, distance - half), np.minimum(leave, distance + half)
    return enter < leave
