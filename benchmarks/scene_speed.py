"""Time a whole scan of a large TIFF beside strait-observatory's CFAR, and measure its memory.

    python -m benchmarks.scene_speed model.onnx DATA

The scene is a mosaic of DATA/scenes/mstar, so it has real clutter and as many vehicles a km². A
scan is timed as a whole process, from its start to its last result. The CFAR is timed alone, on
pixels that are already in memory. The Sentinel-1 file of DATA/scenes/geo shows the memory that a
far larger scene takes; its pixels are dummies, so its time says little.
"""

import math
import tempfile
import time
from collections.abc import Iterator
from itertools import cycle
from pathlib import Path

import click
import numpy as np
import rasterio
import tifffile
from numpy.typing import NDArray
from PIL import Image

from benchmarks.processes import Cost, installed, run_whole
from sar_runtime.cli.console import print_table, say
from sar_runtime.latency.machine import hardware

Levels = NDArray[np.uint16]
_GAIN = 16
"""8-bit levels become 12-bit ones, whose low bits are noise as a radar's are."""
_TURN = 30
_PEER_SIDE = 5000
"""The CFAR holds many copies of its scene, so it gets one of at most this side at a time."""


def mosaic(scenes: list[Path], side: int) -> Levels:
    pieces = cycle(np.array(Image.open(path).convert("L")) for path in scenes)
    scene = np.empty((side, side), np.uint16)
    height, width = (length - 16 for length in next(pieces).shape)
    rng = np.random.default_rng(0)
    for top in range(0, side, height):
        for left in range(0, side, width):
            place = scene[top : top + height, left : left + width]
            piece = next(pieces)[: place.shape[0], : place.shape[1]].astype(np.uint16)
            place[:] = piece * _GAIN + rng.integers(1, _GAIN, place.shape, np.uint16)
    return scene


def files(scene: Levels, path: Path) -> Iterator[tuple[str, list[object]]]:
    """Write the scene to `path` in one form after another, and name each with its options."""
    tifffile.imwrite(path, scene, tile=(512, 512))
    yield "TIFF, tiled", []
    tifffile.imwrite(path, scene, rowsperstrip=1)
    yield "TIFF, one-row strips", []
    tifffile.imwrite(path, scene, tile=(512, 512), compression="zlib", compressionargs={"level": 1})
    yield "TIFF, tiled, Deflate", []
    grid = rasterio.Affine(0.2, 0, 500_000, 0, -0.2, 3_800_000)
    for name, layout in (("tiled", {"tiled": True}), ("one-row strips", {"blockysize": 1})):
        with rasterio.open(
            path, "w", "GTiff", *scene.shape, 1, "EPSG:32616", grid, "uint16", **layout
        ) as file:
            file.write(scene, 1)
        yield f"GeoTIFF, {name}", ["--zoom", 1]
    tifffile.imwrite(path, np.rot90(scene), tile=(512, 512))
    yield "TIFF, tiled, turned 90°", ["--range-direction", "left"]
    # Cut from the middle of a wider mosaic, so that it has no empty corners.
    margin = len(scene) // 4
    wider = Image.fromarray(np.pad(scene, margin, "wrap").astype(np.float32))
    turned = np.asarray(wider.rotate(-_TURN, Image.Resampling.BICUBIC))
    turned = turned[margin:-margin, margin:-margin].clip(1, 65535).astype(np.uint16)
    tifffile.imwrite(path, turned, tile=(512, 512))
    yield f"TIFF, tiled, turned {_TURN}°", ["--range-direction", _TURN]


def peer_seconds(scene: Levels, method: str) -> float:
    from strait import detect_vessels

    seconds = 0.0
    for top in range(0, len(scene), _PEER_SIDE):
        for left in range(0, len(scene), _PEER_SIDE):
            piece = scene[top : top + _PEER_SIDE, left : left + _PEER_SIDE].astype(np.float32)
            # It takes calibrated power, and has fixed floors in decibels: put the ground at -18.
            power, land = np.square(piece / (8 * piece.mean())), np.zeros(piece.shape, bool)
            start = time.perf_counter()
            detect_vessels([power], ["20200101"], land, method, shape=piece.shape)
            seconds += time.perf_counter() - start
    return seconds


def scan_cost(model: Path, scene: Path, options: list[object], repeats: int) -> Cost:
    """The median time, and the highest memory."""
    command = [installed("sar-runtime"), "scan", model, scene, "--format", "geojson", *options]
    costs = sorted(run_whole(command) for _ in range(repeats))
    return Cost(costs[len(costs) // 2].seconds, max(cost.megabytes for cost in costs))


@click.command(help=__doc__)
@click.argument("model", type=click.Path(exists=True, resolve_path=True, path_type=Path))
@click.argument("data", type=click.Path(exists=True, resolve_path=True, path_type=Path))
@click.option("--mpixel", default=100.0, show_default=True, help="The scene's size.")
@click.option("--repeats", default=5, show_default=True, help="Runs of each scan.")
def main(model: Path, data: Path, mpixel: float, repeats: int) -> None:
    say(", ".join(f"{key}: {value}" for key, value in hardware().items() if value))
    scene = mosaic(sorted((data / "scenes/mstar").glob("*.png")), round(math.sqrt(mpixel * 1e6)))
    peers = {method: peer_seconds(scene, method) for method in ("cfar", "trimmed_cfar")}
    best = scene.size / min(peers.values())

    def row(name: str, pixels: int, seconds: float, megabytes: str = "-") -> list[str]:
        rate = pixels / seconds
        return [name, f"{seconds:.2f}", f"{rate / 1e6:.0f}", f"{rate / best:.1f}", megabytes]

    rows = [row(f"strait-observatory {name}", scene.size, spent) for name, spent in peers.items()]
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "scene.tif")
        for name, options in files(scene, path):
            say(name)
            cost = scan_cost(model, path, options, repeats)
            rows.append(row(name, scene.size, cost.seconds, f"{cost.megabytes:.0f}"))
    for path in (data / "scenes/geo").glob("s1b-*.tiff"):
        with tifffile.TiffFile(path) as tiff:
            pixels = tiff.pages.first.size
        cost = scan_cost(model, path, ["--zoom", 1], 1)
        name = f"Sentinel-1, {pixels / 1e6:.0f} Mpixel"
        rows.append(row(name, pixels, cost.seconds, f"{cost.megabytes:.0f}"))
    print_table(["", "s", "Mpixel/s", "× the faster CFAR", "peak MB"], rows)


if __name__ == "__main__":
    main()
