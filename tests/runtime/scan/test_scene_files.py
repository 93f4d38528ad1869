"""A scene's file gives what its pixels give, and is never held whole if its format allows that."""

import io
import tracemalloc

import numpy as np
import pytest
import tifffile
from PIL import Image

from sar_runtime.chips import limits
from sar_runtime.scenes import slabs


def npy(change):
    def write(path, pixels):
        with path.open("wb") as file:
            np.save(file, change(pixels))

    return write


def tiff(change=lambda a: a, **layout):
    return lambda path, a: tifffile.imwrite(path, change(a), photometric="minisblack", **layout)


def gdal(driver="GTiff", south_up=False, **layout):
    def write(path, pixels):
        rasterio = pytest.importorskip("rasterio")
        grid = rasterio.Affine(0.2, 0, 5e5, 0, 0.2 if south_up else -0.2, 0)
        with rasterio.open(
            path, "w", driver, *pixels.shape[::-1], 1, "EPSG:32631", grid, "uint16", **layout
        ) as file:
            file.write(pixels[::-1] if south_up else pixels, 1)

    return write


BY_WINDOW = {
    "npy": npy(lambda a: a),
    "npy, Fortran": npy(np.asfortranarray),
    "npy, complex": npy(lambda a: (a * 1j).astype(">c8")),
    "npy, bands first": npy(lambda a: np.stack([a, a])),
    "npy, bands last": npy(lambda a: np.dstack([a, a])),
    "npy, Fortran, bands first": npy(lambda a: np.asfortranarray([a, a])),
    "npy, Fortran, bands last": npy(lambda a: np.asfortranarray(np.dstack([a, a]))),
    "one strip": tiff(byteorder=">"),
    "one-row strips": tiff(rowsperstrip=1, compression="lzw"),
    "strips": tiff(rowsperstrip=37, compression="zlib", predictor=True),
    "tiles": tiff(tile=(48, 80)),
    "planes": tiff(lambda a: np.stack([a, a]), planarconfig="separate"),
    "tiled planes": tiff(lambda a: np.stack([a, a]), planarconfig="separate", tile=(64, 64)),
    "samples": tiff(lambda a: np.dstack([a, a]), planarconfig="contig", tile=(64, 64)),
    "GeoTIFF": gdal(tiled=True, nodata=0),
    "GeoTIFF, south up": gdal(south_up=True, blockysize=1, compress="deflate"),
    "ENVI": gdal("ENVI"),
}
WHOLE = {
    "PNG": lambda path, a: Image.fromarray(a).save(path, "PNG"),
    "one compressed strip": tiff(rowsperstrip=400, compression="zlib"),
    "turned": tiff(lambda a: a[::-1, ::-1], extratags=[(274, "H", 1, 3)]),
}


def answers(targets):
    return sorted((t.row, t.column, t.decision, t.score) for t in targets)


@pytest.mark.parametrize("kind", [*BY_WINDOW, *WHOLE])
def test_files_answer_as_their_pixels_do(scan, scene, tmp_path, monkeypatch, kind):
    (BY_WINDOW | WHOLE)[kind](path := tmp_path / "scene.img", scene())
    assert answers(scan(path)) == answers(scan(scene()))
    monkeypatch.setattr(limits, "MAX_BYTES", 300_000)
    if kind in WHOLE:
        (refused,) = scan(path)
        assert "the limit is" in refused.error
    else:
        assert answers(scan(path)) == answers(scan(scene()))


@pytest.mark.parametrize("kind", ["npy", "one-row strips", "tiles", "GeoTIFF"])
def test_a_wide_scene_is_read_in_lanes(scan, scene, lie_at, tmp_path, monkeypatch, kind):
    places = [(row, column) for row in (100, 224, 500) for column in range(20, 12_000, 190)]
    pixels = scene(places, (800, 12_000))
    BY_WINDOW[kind](path := tmp_path / "scene", pixels)
    monkeypatch.setattr(slabs, "BAND_BYTES", 1 << 20)
    scan(path.parent / "missing")  # What is imported on first use does not count.
    tracemalloc.start()
    try:
        lie_at(scan(path, workers=1), places)
        assert tracemalloc.get_traced_memory()[1] < pixels.nbytes / 3
    finally:
        tracemalloc.stop()


def test_stacks_folders_bytes_and_memory_maps(scan, scene, lie_at, tmp_path):
    stack = np.stack([scene([(50 + 60 * n, 100)]) for n in range(5)])
    np.save(tmp_path / "a.npy", stack)
    np.save(tmp_path / "b.npy", np.asfortranarray(stack))
    tifffile.imwrite(tmp_path / "c.tif", stack, photometric="minisblack")
    (tmp_path / "notes.txt").write_text("no image")
    targets = scan(tmp_path)
    names = [f"{tmp_path / name}[{n}]" for name in ("a.npy", "b.npy", "c.tif") for n in range(5)]
    assert [(t.path, round(t.row)) for t in targets] == list(
        zip(names, [50, 110, 170, 230, 290] * 3, strict=True)
    )
    lie_at(scan(np.load(tmp_path / "a.npy", mmap_mode="r")[1]), [(110, 100)])
    tifffile.imwrite(content := io.BytesIO(), scene(), tile=(64, 64))
    lie_at(scan(content.getvalue()))


@pytest.mark.parametrize("kind", ["npy", "strips", "tiles", "GeoTIFF", "PNG"])
def test_a_cut_file_gives_one_invalid_result(scan, scene, tmp_path, kind):
    (BY_WINDOW | WHOLE)[kind](path := tmp_path / "scene", scene())
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 3])
    (tmp_path / "empty").mkdir()
    targets = scan([path, tmp_path / "empty", tmp_path / "missing", scene()])
    assert [t.path for t in targets if t.error] == [
        str(tmp_path / name) for name in ("scene", "empty", "missing")
    ]
    assert [t.path for t in targets[-3:]] == ["<array>"] * 3


def test_damage_half_way_keeps_what_was_found_before(scan, scene, tmp_path):
    pixels = scene([(50, 50), (1450, 50)], (1500, 200))
    tifffile.imwrite(path := tmp_path / "scene.tif", pixels, rowsperstrip=10, compression="zlib")
    with tifffile.TiffFile(path) as file:
        offset = file.pages.first.dataoffsets[120]
    with path.open("r+b") as file:
        file.seek(offset)
        file.write(bytes(40))
    assert [target.decision for target in scan(path)] == ["known", "invalid"]


def test_a_sparse_tiff_lacks_blocks_of_zeros(scan, scene, tmp_path):
    pixels = scene(shape=(400, 480))
    pixels[:, 400:] = 0
    tiles = (
        None if left == 400 else pixels[top : top + 80, left : left + 80]
        for top in range(0, 400, 80)
        for left in range(0, 480, 80)
    )
    tifffile.imwrite(tmp_path / "a.tif", tiles, shape=pixels.shape, dtype="u2", tile=(80, 80))
    summaries = []
    targets = scan(tmp_path / "a.tif", on_scene=summaries.append)
    assert (answers(targets), summaries[0].pixels) == (answers(scan(pixels)), 400 * 400)
