"""Make scenes in which no grey level finds the targets: test chips among far brighter trees.

    python -m benchmarks.pasted_scenes DATA OUT

The backgrounds are DATA/scenes/mstar with their own vehicles covered by grass, and with all that is
brighter than the ground raised until it outshines the targets. Each test chip goes in at its true
size and its true contrast to the ground. Only its target and shadow are taken, so there is no seam.
It writes 16-bit amplitude to OUT/scenes/*.png, and the truth to OUT/truth.csv. OUT/clutter has
the other, empty scenes of DATA/scenes/clutter with their trees raised alike, for --clutter.
"""

import csv
from collections.abc import Sequence
from itertools import cycle, islice
from pathlib import Path

import click
import numpy as np
from numpy.typing import NDArray
from PIL import Image
from scipy import ndimage

Pixels = NDArray[np.float64]
_WINDOW = 112
_APART = 72
_BODY = 11
"""The side of the square over which a target's brightness is compared with the clutter's."""
_OUTSHINING = 0.02
"""The share of a scene that is brighter than its brightest target."""


def read_grey(path: Path) -> Pixels:
    with Image.open(path) as image:
        return np.array(image.convert("L"), np.float64)


def roughness(scene: Pixels, side: int) -> Pixels:
    """How much the level varies in the square about each pixel, with speckle averaged away."""
    log = np.log(ndimage.gaussian_filter(scene, 3) + 1)
    variance = ndimage.uniform_filter(log**2, side) - ndimage.uniform_filter(log, side) ** 2
    return np.asarray(np.sqrt(variance.clip(min=0)))


def square(row: int, column: int, side: int = _WINDOW) -> tuple[slice, slice]:
    return slice(row - side // 2, row + side // 2), slice(column - side // 2, column + side // 2)


def blend(ground: Pixels, patch: Pixels, mask: Pixels) -> Pixels:
    """Mix two speckled images, and restore the grain that an average would smooth."""
    mixed = mask * patch + (1 - mask) * ground
    level = ndimage.gaussian_filter(mixed, 2)
    return np.asarray(level + (mixed - level) / np.hypot(mask, 1 - mask)).clip(min=0)


def cover(scene: Pixels, vehicles: Sequence[tuple[int, int]], grass: Pixels) -> Pixels:
    """The scene with grass, at the level of the ground around them, in place of its vehicles."""
    padded = np.pad(scene, _WINDOW, "reflect")
    radius = np.hypot(*np.mgrid[:_WINDOW, :_WINDOW] - (_WINDOW - 1) / 2)
    for row, column in vehicles:
        window = square(row + _WINDOW - 6, column + _WINDOW)
        gain = np.median(padded[window][(radius > 36) & (radius < 48)]) / np.median(grass)
        padded[window] = blend(padded[window], grass * gain, ((48 - radius) / 8).clip(0, 1))
    return padded[_WINDOW:-_WINDOW, _WINDOW:-_WINDOW]


def cut_out(path: Path) -> tuple[Pixels, Pixels]:
    """A chip's middle in units of its ground, and a soft mask of its target and shadow."""
    chip = read_grey(path)
    chip = chip[square(chip.shape[0] // 2, chip.shape[1] // 2)]
    radius = np.hypot(*np.mgrid[:_WINDOW, :_WINDOW] - (_WINDOW - 1) / 2)
    chip /= chip[radius > 48].mean()
    level = ndimage.gaussian_filter(chip, 2.5)
    body = (level > 1.6) & (radius < 24)
    behind = np.any([np.roll(body, -rows, 0) for rows in range(20)], 0)  # where a faint shadow is
    marked = ndimage.binary_dilation((level > 1.6) | (level < 0.65) | behind, iterations=2)
    parts, _ = ndimage.label(marked)
    own = np.isin(parts, parts[(radius < 16) & (parts > 0)]) & (radius < 50)
    return chip, ndimage.gaussian_filter(ndimage.binary_fill_holes(own) * 1.0, 1.5)


def in_the_open(path: Path) -> bool:
    """A few chips lie in the shadow of trees, which would be pasted with them as a disc."""
    return bool(cut_out(path)[1].mean() < 0.3)


def raise_crowns(scene: Pixels, gain: float) -> Pixels:
    crowns = ((ndimage.gaussian_filter(scene, 4) - 92) / 30).clip(0, 1)
    return np.asarray(scene * gain**crowns)


def write_image(scene: Pixels, path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(np.rint(scene * (65535 / scene.max())).astype(np.uint16)).save(path)


def make_scene(
    scene: Pixels, vehicles: Sequence[tuple[int, int]], chips: Sequence[Path], seed: Sequence[int]
) -> tuple[Pixels, list[tuple[int, int, Path]], float]:
    """The new scene, the row, column and file of each chip that found room, and the trees' gain."""
    rng = np.random.default_rng(seed)
    inner = np.pad(np.ones(np.subtract(scene.shape, 2 * _WINDOW), bool), _WINDOW)
    level = ndimage.uniform_filter(scene, 48)
    lit = inner & (level > 35) & (level < 85)  # neither shadow nor crowns
    flattest = np.where(lit, roughness(scene, _WINDOW), np.inf).argmin()
    scene = cover(scene, vehicles, scene[square(*divmod(int(flattest), scene.shape[1]))])

    level = ndimage.uniform_filter(scene, 48)
    sites = np.argwhere(lit & (level > 35) & (roughness(scene, 64) < 0.2))
    places: list[tuple[int, int]] = []
    for row, column in rng.permutation(sites)[:2000].tolist():
        if all(np.hypot(row - y, column - x) >= _APART for y, x in places):
            places.append((row, column))
    pasted = [(*place, path) for place, path in zip(places, chips, strict=False)]
    targets = [cut_out(path) for *_, path in pasted]
    brightest = max(
        ndimage.uniform_filter(chip, _BODY).max() * level[row, column]
        for (row, column, _), (chip, _) in zip(pasted, targets, strict=True)
    )

    usual = np.quantile(ndimage.uniform_filter(scene, _BODY), 1 - _OUTSHINING)
    gain = max(1.0, brightest / usual)
    scene = raise_crowns(scene, gain)
    for (row, column, _), (chip, mask) in zip(pasted, targets, strict=True):
        window = square(row, column)
        scene[window] = blend(scene[window], chip * level[row, column], mask)
    return scene, pasted, gain


def write_scenes(
    scenes: Sequence[Path], truth: Path, chips: Sequence[Path], out: Path, each: int, seed: int
) -> list[float]:
    """Paste up to `each` of the chips into every scene, and return the trees' gain in each."""
    with truth.open(newline="") as file:
        vehicles = list(csv.DictReader(file))
    order = np.random.default_rng(seed).permutation(len(chips))
    usable = filter(in_the_open, (chips[pick] for pick in order))
    gains = []
    rows: list[tuple[str, int, int, str]] = []
    for index, path in enumerate(scenes):
        own = [(int(v["row"]), int(v["column"])) for v in vehicles if v["scene"] == path.name]
        picks = list(islice(usable, each))
        scene, pasted, gain = make_scene(read_grey(path), own, picks, (seed, index))
        write_image(scene, out / "scenes" / path.name)
        gains.append(gain)
        rows += [(path.name, column, row, chip.parent.name) for row, column, chip in pasted]
    with (out / "truth.csv").open("w", newline="") as file:
        csv.writer(file).writerows([("scene", "column", "row", "class"), *rows])
    return gains


@click.command(help=__doc__)
@click.argument("data", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.argument("out", type=click.Path(file_okay=False, path_type=Path))
@click.option("--each", default=40, show_default=True, help="The most targets in a scene.")
@click.option("--seed", default=0, show_default=True)
def main(data: Path, out: Path, each: int, seed: int) -> None:
    scenes = sorted((data / "scenes/mstar").glob("*.png"))
    chips = sorted((data / "sar-ood/mstar/test").glob("*/*"))
    gains = write_scenes(scenes, data / "scenes/mstar.csv", chips, out, each, seed)
    for path, gain in zip(sorted((data / "scenes/clutter").iterdir()), cycle(gains)):
        write_image(raise_crowns(read_grey(path), gain), out / "clutter" / f"{path.stem}.png")
    click.echo(f"wrote {out}, with trees {min(gains):.1f} to {max(gains):.1f} times as bright")


if __name__ == "__main__":
    main()
