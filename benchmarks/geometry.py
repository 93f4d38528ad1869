"""Kept rates of turned and resized chips, and what `diagnose` makes of them.

python -m benchmarks.geometry model.onnx DATA

The model must record a pixel spacing, and the geo extra is needed.
DATA holds sar-ood/ and conditions/.
"""

import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import click
import numpy as np
from numpy.typing import NDArray
from PIL import Image
from rasterio import Affine, MemoryFile

from sar_calib import diagnose
from sar_runtime import ReadOptions, Recognizer
from sar_runtime.chips import find_files
from sar_runtime.cli.console import Command, print_table
from sar_runtime.cli.options import FOLDER
from sar_runtime.description import spacing_pair

Pixels = NDArray[Any]
Case = tuple[str, Callable[[Image.Image], Pixels], dict[str, Any]]
_UNKNOWN = ("sar-ood/unknown/SAMPLE", "conditions/unknown/SLICY", "conditions/unknown/clutter")


def cases(spacing: float) -> Iterator[Case]:
    """Each change by name, with the options that undo it."""

    def turned(degrees: float) -> Callable[[Image.Image], Pixels]:
        exact = not degrees % 90
        return lambda image: np.asarray(image.rotate(-degrees, Image.Resampling.BICUBIC, exact))

    def sized(zoom: float, degrees: float = 0) -> Callable[[Image.Image], Pixels]:
        def change(image: Image.Image) -> Pixels:
            size = round(image.width * zoom), round(image.height * zoom)
            return turned(degrees)(image.resize(size, Image.Resampling.LANCZOS))

        return change

    def decibels(image: Image.Image) -> Pixels:
        levels = 20 * np.log10(np.asarray(image, float).clip(1)) / 48 * 255
        return np.asarray(np.rint(levels).clip(0, 255), np.uint8)

    yield "unchanged", np.asarray, {}
    for degrees in (90, 180, 270, 30, 45):
        yield f"turned {degrees}°", turned(degrees), {"range_direction": degrees}
    yield "mirrored", lambda image: np.asarray(image)[:, ::-1], {"mirrored": True}
    yield (
        "transposed",
        lambda image: np.asarray(image).T,
        {"range_direction": 270, "mirrored": True},
    )
    for zoom in (0.5, 0.67, 0.8, 1.25, 1.5, 2):
        yield f"{zoom} times the size", sized(zoom), {"pixel_spacing": spacing / zoom}
    yield "both, 200° and 1.4", sized(1.4, 200), {"range_direction": 200, "zoom": 1.4}
    yield "power", lambda image: np.asarray(image, np.float32) ** 2, {"scale": "power"}
    yield (
        "square root",
        lambda image: np.sqrt(np.asarray(image) * 255.0).round().astype("u1"),
        {"scale": "sqrt"},
    )
    yield "8-bit decibels", decibels, {"db_range": 48}


def geotiff(chip: Pixels, spacing: float, options: dict[str, Any]) -> bytes:
    """The chip on a UTM grid that states what `options` say, with shadows to the north."""
    turn = ReadOptions(**options).range_direction or 0
    spacing = options.get("pixel_spacing") or spacing / options.get("zoom", 1)
    across = -spacing if options.get("mirrored") else spacing
    grid = (
        Affine.translation(5e5, 4e6)
        * Affine.scale(across, -spacing)
        * Affine.rotation(-float(turn))
    )
    layout = {"height": chip.shape[0], "width": chip.shape[1], "count": 1, "dtype": chip.dtype}
    with MemoryFile() as file:
        with file.open(driver="GTiff", crs="EPSG:32633", transform=grid, **layout) as image:
            image.write(chip, 1)
        return bytes(file.read())


@click.command(cls=Command, help=__doc__)
@click.argument("model")
@click.argument("data", type=FOLDER)
@click.option("--seed", default=0, help="Draws the 100 chips for diagnose.")
def main(model: str, data: Path, seed: int) -> None:
    description = Recognizer(model).description
    if not description.chip.pixel_spacing:
        raise click.UsageError("train the model with --pixel-spacing")
    paths = map(Path, find_files(data / "sar-ood/mstar/test"))
    images = [Image.open(p).convert("L") for p in paths if p.parent.name in description.classes]
    rng = np.random.default_rng(seed)

    def kept(chips: Sequence[Pixels | bytes], options: dict[str, Any]) -> str:
        with Recognizer(model, **options) as recognizer:
            return (
                f"{np.mean([r.decision == 'known' for r in recognizer.predict_batch(chips)]):.1%}"
            )

    def diagnosed(chips: Sequence[Pixels]) -> list[str]:
        with TemporaryDirectory() as folder:
            for pick in rng.permutation(len(chips))[:100]:
                np.save(Path(folder, f"{pick}.npy"), chips[pick])
            start = time.perf_counter()
            found = diagnose(model, folder)
            seconds = f"{time.perf_counter() - start:.1f}"
        if found.options is None:
            return ["nothing fits", "-", seconds]
        return [" ".join(found.flags or ["as they are"]), kept(chips, found.options), seconds]

    rows, spacing = [], spacing_pair(description.chip.pixel_spacing)[0]
    for name, change, options in cases(spacing):
        chips = list(map(change, images))
        geometric = not options.keys() & {"scale", "db_range"}
        stated = kept([geotiff(chip, spacing, options) for chip in chips], {}) if geometric else "-"
        rows.append([name, kept(chips, {}), kept(chips, options), stated, *diagnosed(chips)])
    for folder in _UNKNOWN:
        chips = [np.asarray(Image.open(path).convert("L")) for path in find_files(data / folder)]
        rows.append([Path(folder).name, kept(chips, {}), "-", "-", *diagnosed(chips)])
    print_table(
        ["chips", "kept", "by option", "by GeoTIFF", "diagnose says", "kept then", "seconds"], rows
    )


if __name__ == "__main__":
    main()
