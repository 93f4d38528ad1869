"""Time a whole scan of a large scene beside strait-observatory's CFAR, and measure its memory.

    python -m benchmarks.scene_speed model.onnx DATA

The scene is a mosaic of DATA/scenes/mstar, so it has real clutter and as many vehicles a km². A
scan is timed as a whole process, from its start to its last result. The CFAR is timed alone, on
pixels that are already in memory. The scene of ten times the size takes 2 GB of temporary space.
The pixels of the Sentinel-1 file of DATA/scenes/geo are dummies, so only its memory says much.
"""

import math
import tempfile
import time
from collections.abc import Sequence
from itertools import chain
from pathlib import Path

import click
import numpy as np
import tifffile

from benchmarks.processes import Cost, installed, run_whole
from benchmarks.scene_files import Levels, contents, formats, geometries, mosaic
from sar_runtime.cli.console import print_table, say
from sar_runtime.latency.machine import hardware

_PEER_SIDE = 5000
"""The CFAR holds many copies of its scene, so it gets one of at most this side at a time."""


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


def scan_cost(model: Path, scene: Path, options: Sequence[object], repeats: int) -> Cost:
    """The median time, and the highest memory."""
    command = [installed("sar-runtime"), "scan", model, scene, "--format", "geojson", *options]
    costs = sorted(run_whole(command) for _ in range(repeats))
    return Cost(costs[len(costs) // 2].seconds, max(cost.megabytes for cost in costs))


@click.command(help=__doc__)
@click.argument("model", type=click.Path(exists=True, resolve_path=True, path_type=Path))
@click.argument("data", type=click.Path(exists=True, resolve_path=True, path_type=Path))
@click.option("--mpixel", default=100.0, show_default=True, help="The scene's size.")
@click.option("--repeats", default=3, show_default=True, help="Runs of each scan.")
def main(model: Path, data: Path, mpixel: float, repeats: int) -> None:
    say(", ".join(f"{key}: {value}" for key, value in hardware().items() if value))
    scene = mosaic(sorted((data / "scenes/mstar").glob("*.png")), round(math.sqrt(mpixel * 1e6)))
    peers = {method: peer_seconds(scene, method) for method in ("cfar", "trimmed_cfar")}
    best = scene.size / min(peers.values())

    def row(name: str, pixels: float, seconds: float, megabytes: str = "-") -> list[str]:
        rate = pixels / seconds
        return [name, f"{seconds:.2f}", f"{rate / 1e6:.0f}", f"{rate / best:.1f}", megabytes]

    rows = [row(f"strait-observatory {name}", scene.size, spent) for name, spent in peers.items()]
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "scene")
        chips = sorted((data / "sar-ood/mstar/test").glob("*/*"))
        forms = chain(formats(scene, path), geometries(scene, path), contents(scene, chips, path))
        for name, options, size in forms:
            say(name)
            cost = scan_cost(model, path, options, 1 if size > 1 else repeats)
            rows.append(row(name, size * scene.size, cost.seconds, f"{cost.megabytes:.0f}"))
    for path in (data / "scenes/geo").glob("s1b-*.tiff"):
        with tifffile.TiffFile(path) as tiff:
            pixels = tiff.pages.first.size
        cost = scan_cost(model, path, ["--zoom", 1], 1)
        name = f"Sentinel-1, {pixels / 1e6:.0f} Mpixel"
        rows.append(row(name, pixels, cost.seconds, f"{cost.megabytes:.0f}"))
    print_table(["", "s", "Mpixel/s", "× the faster CFAR", "peak MB"], rows)


if __name__ == "__main__":
    main()
