"""One large scene in the forms that users hold, for benchmarks.scene_speed."""

from collections.abc import Iterator, Sequence
from itertools import cycle, product
from pathlib import Path
from typing import Any, NamedTuple, cast

import h5py
import jbpy
import numpy as np
import rasterio
import tifffile
from numpy.typing import NDArray
from PIL import Image

Levels = NDArray[np.uint16]
_GAIN = 16
"""8-bit levels become 12-bit ones, whose low bits are noise as a radar's are."""
_TURN, _TILE = 30, 512
_TILES = _TILE, _TILE
_CROWD, _APART = 128, 128


class Form(NamedTuple):
    """What a file now holds."""

    name: str
    options: Sequence[object] = ()
    size: float = 1
    """In scenes."""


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


def formats(scene: Levels, path: Path) -> Iterator[Form]:
    """Like the functions below, it writes to `path` one form after another."""
    tifffile.imwrite(path, scene, tile=_TILES)
    yield Form("TIFF, tiled")
    tifffile.imwrite(path, scene, rowsperstrip=1)
    yield Form("TIFF, one-row strips")
    tifffile.imwrite(path, scene, compression="zlib", compressionargs={"level": 1}, tile=_TILES)
    yield Form("TIFF, tiled, Deflate")
    tifffile.imwrite(path, scene, compression="lzw", rowsperstrip=16)
    yield Form("TIFF, strips, LZW")
    grid = rasterio.Affine(0.2, 0, 500_000, 0, -0.2, 3_800_000)
    for name, values, layout, options in (
        ("tiled", scene, {"tiled": True}, []),
        ("one-row strips, no-data 0", scene, {"blockysize": 1, "nodata": 0}, []),
        ("float decibels", 20 * np.log10(scene), {"tiled": True}, ["--scale", "db"]),
    ):
        with rasterio.open(
            path, "w", "GTiff", *scene.shape, 1, "EPSG:32616", grid, values.dtype, **layout
        ) as file:
            file.write(values, 1)
        yield Form(f"GeoTIFF, {name}", ["--zoom", 1, *options])
    with path.open("wb") as file:
        np.save(file, scene)
    yield Form("npy")
    _write_sicd(path, scene)
    yield Form("SICD, 16-bit I and Q", ["--zoom", 1])
    with h5py.File(path, "w") as file:
        file["scene"] = scene
    yield Form("HDF5")
    grey = Image.fromarray((scene // _GAIN).astype(np.uint8))
    grey.save(path, "PNG", compress_level=1)
    yield Form("PNG, 8 bits")
    grey.save(path, "JPEG", quality=90)
    yield Form("JPEG")


def geometries(scene: Levels, path: Path) -> Iterator[Form]:
    tifffile.imwrite(path, np.rot90(scene), tile=_TILES)
    yield Form("Turned 90°", ["--range-direction", "left"])
    # Cut from the middle of a wider mosaic, so that it has no empty corners.
    margin = len(scene) // 4
    wider = Image.fromarray(np.pad(scene, margin, "wrap"))
    turned = np.asarray(wider.rotate(-_TURN))[margin:-margin, margin:-margin]
    tifffile.imwrite(path, turned, tile=_TILES)
    options: list[object] = ["--range-direction", _TURN]
    yield Form(f"Turned {_TURN}°", options)
    tifffile.imwrite(path, turned[: len(scene) // 2, : len(scene) // 2].repeat(2, 0).repeat(2, 1))
    options += ["--zoom", 2, "--picture", path.with_suffix(".png")]
    yield Form(f"Turned {_TURN}°, twice as fine, with a picture", options)


def contents(scene: Levels, chips: list[Path], path: Path) -> Iterator[Form]:
    """`chips` are at least `_APART` px a side."""
    speckle = np.random.default_rng(0).rayleigh(40 * _GAIN, (1000, 1000)).astype(np.uint16) + 1
    yield _repeated(speckle, len(scene), path, scene.size, "Empty: speckle alone")
    cut = []
    for chip in chips[:: max(1, len(chips) // _CROWD)][:_CROWD]:
        pixels = np.array(Image.open(chip).convert("L"), np.uint16)
        top, left = ((length - _APART) // 2 for length in pixels.shape)
        cut.append(pixels[top : top + _APART, left : left + _APART] * _GAIN + 1)
    name = f"Crowded: a vehicle every {_APART} px"
    yield _repeated(np.hstack(cut), len(scene), path, scene.size, name)
    for share, name in ((0.01, "A hundredth of the size"), (10, "Ten times the size")):
        yield _repeated(scene, round(len(scene) * share**0.5), path, scene.size, name)


def _repeated(pixels: Levels, side: int, path: Path, usual: int, name: str) -> Form:
    """A tiled TIFF of this side, which is never held whole."""
    wrapped = np.pad(pixels, (0, _TILE), "wrap")
    starts = (np.arange(0, side, _TILE) % length for length in pixels.shape)
    tiles = (wrapped[top : top + _TILE, left : left + _TILE] for top, left in product(*starts))
    tifffile.imwrite(path, tiles, shape=(side, side), dtype=np.uint16, bigtiff=True, tile=_TILES)
    return Form(name, size=side**2 / usual)


def _write_sicd(path: Path, scene: Levels) -> None:
    """With no more metadata than a reader needs. In a SICD shadows fall down."""
    pairs = np.zeros((*scene.shape, 2), ">i2")
    pairs[..., 0] = scene[::-1, ::-1]
    facts = {"PixelType": "RE16I_IM16I", "NumRows": len(scene), "NumCols": scene.shape[1]}
    fields = "".join(f"<{key}>{value}</{key}>" for key, value in facts.items())
    xml = f"<SICD><ImageData>{fields}</ImageData></SICD>".encode()
    nitf = cast(Any, jbpy).Jbp()
    nitf["FileHeader"]["NUMI"].value = nitf["FileHeader"]["NUMDES"].value = 1
    image, note = nitf["ImageSegments"][0], nitf["DataExtensionSegments"][0]["DESDATA"]
    image["subheader"]["IC"].value, image["subheader"]["NBANDS"].value = "NC", 2
    image["Data"].size, note.size = pairs.nbytes, len(xml)
    nitf.finalize()
    with path.open("wb") as file:
        nitf.dump(file)
        file.seek(image["Data"].get_offset())
        file.write(pairs.data)
        file.seek(note.get_offset())
        file.write(xml)
