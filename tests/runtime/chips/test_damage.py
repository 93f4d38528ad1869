import io
import os
import sys

import numpy as np
import pytest
import tifffile
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from PIL import Image

from sar_runtime.chips import ReadOptions, read_rasters
from sar_runtime.description import ChipSpec
from sar_runtime.errors import InvalidChipError

SPEC = ChipSpec(16)
PIXELS = np.random.default_rng(0).integers(0, 256, (20, 24), np.uint8)
WRITERS = {
    "png": lambda file, a: Image.fromarray(a).save(file, "PNG"),
    "bmp": lambda file, a: Image.fromarray(a).save(file, "BMP"),
    "pgm": lambda file, a: Image.fromarray(a).save(file, "PPM"),
    "jpeg": lambda file, a: Image.fromarray(a).save(file, "JPEG"),
    "tiff": tifffile.imwrite,
    "lzw": lambda file, a: tifffile.imwrite(file, a, compression="lzw", tile=(16, 16)),
    "pages": lambda file, a: tifffile.imwrite(file, np.stack([a] * 5)),
    "npy": np.save,
    "npz": np.savez_compressed,
}


def written(kind, pixels=PIXELS):
    file = io.BytesIO()
    WRITERS[kind](file, pixels)
    return file.getvalue()


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("damage") / "chip"


@pytest.mark.parametrize("kind", sorted(WRITERS.keys() - {"jpeg", "pages"}))
@settings(deadline=None, max_examples=30)
@given(data=st.data())
def test_lossless_formats_round_trip(kind, path, data):
    types = {"bmp": ["u1"], "pgm": ["u1"], "png": ["u1", "u2"]}.get(
        kind, ["u1", "u2", "i4", "f4", "f8", "c8"]
    )
    shapes = arrays.array_shapes(min_dims=2, max_dims=2, min_side=5, max_side=40)
    pixels = data.draw(arrays.arrays(st.sampled_from(types), shapes))
    path.write_bytes(written(kind, pixels))
    ((_, raster),) = read_rasters(str(path), ReadOptions())
    assert raster.pixels.dtype == pixels.dtype
    assert np.array_equal(raster.pixels.squeeze(), pixels, equal_nan=True)


@pytest.mark.parametrize("kind", WRITERS)
def test_a_file_cut_anywhere_is_invalid_or_still_whole(kind, path, load):
    data = written(kind)
    path.write_bytes(data)
    whole = load(path, SPEC)
    for length in range(0, len(data), 7):
        path.write_bytes(data[:length])
        loaded = load(path, SPEC)
        valid = {name: c for name, c in loaded.items() if isinstance(c, np.ndarray)}
        assert all(np.array_equal(c, whole[name]) for name, c in valid.items()), length
        assert len(valid) == len(whole) or len(valid) < len(loaded), length


@pytest.mark.parametrize("kind", WRITERS)
@settings(deadline=None, max_examples=150)
@given(st.lists(st.tuples(st.integers(0, 300) | st.integers(0, 4000), st.integers(0, 255))))
def test_changed_bytes_give_a_chip_or_one_line(kind, path, load, changes):
    data = bytearray(written(kind))
    for position, value in changes[:6]:
        data[position % len(data)] = value
    path.write_bytes(data)
    loaded = load(path, SPEC)
    assert loaded
    for chip in loaded.values():
        if isinstance(chip, InvalidChipError):
            assert len(str(chip).splitlines()) == 1
        else:
            assert chip.shape == (16, 16)
            assert np.isfinite(chip).all()


def test_what_is_no_image_file(tmp_path, load):
    (tmp_path / "empty.png").touch()
    (tmp_path / "note.bmp").write_text("BMP2 chips were taken at 15 degrees")
    causes = {
        "empty.png": "the file is empty",
        "note.bmp": "none of the formats",
        "missing.png": "No such file",
        "nul\0.png": "cannot be opened",
        ".": "cannot be opened",
    }
    for name, cause in causes.items():
        assert cause in str(load(tmp_path / name)[""])


@pytest.mark.skipif(sys.platform == "win32", reason="needs named pipes")
def test_a_named_pipe_is_refused_without_waiting(tmp_path, load):
    os.mkfifo(tmp_path / "pipe.png")
    assert "pipe" in str(load(tmp_path / "pipe.png")[""])
