import io
import tracemalloc
import zipfile

import numpy as np
import pytest

from sar_runtime.chips import (
    LostStreamError,
    ReadOptions,
    layout,
    load_array,
    load_chips,
    read_npy,
    read_rasters,
)
from sar_runtime.description import ChipSpec
from sar_runtime.errors import InvalidChipError

OPTIONS = ReadOptions()


def npy(array, **options):
    file = io.BytesIO()
    np.lib.format.write_array(file, np.asarray(array), **options)
    return file.getvalue()


def header(*shape):
    file = io.BytesIO()
    fields = {"descr": "<f4", "fortran_order": False, "shape": shape}
    np.lib.format.write_array_header_1_0(file, fields)
    return file.getvalue()


@pytest.fixture
def path(tmp_path):
    return tmp_path / "chips.npz"


@pytest.mark.parametrize("version", [(1, 0), (2, 0), (3, 0)])
@pytest.mark.parametrize("dtype", ["u1", ">f4", ">c16"])
@pytest.mark.parametrize("order", "CF")
def test_one_chip(order, dtype, version, path, chip, centre, load):
    path.write_bytes(npy(chip.astype(dtype, order=order), version=version))
    assert np.array_equal(load(path)[""], centre)


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("count", [1, 3, 6, 70])
@pytest.mark.parametrize(
    "axes", [lambda s: s, lambda s: s[:, None], lambda s: np.stack([s] * 3, -1)]
)
def test_a_stack(axes, count, order, path, chip, centre, load):
    path.write_bytes(
        npy(np.asarray(axes(np.stack([chip + 1.0 * n for n in range(count)])), order=order))
    )
    loaded = load(path)
    assert list(loaded) == [f"[{n}]" for n in range(count)]
    assert all(np.array_equal(loaded[f"[{n}]"], centre + n) for n in range(count))


def speckle(count, height, width):
    """Oversampled, as a radar's is, around a bright target that all the chips share."""
    noise = np.random.default_rng(0).normal(size=(count, height + 1, width + 1, 2)) @ (1, 1j)
    chips = abs(noise[:, 1:, 1:] + noise[:, :-1, 1:] + noise[:, 1:, :-1] + noise[:, :-1, :-1])
    chips[:, 28:36, 26:38] *= 8
    return chips


@pytest.mark.parametrize("axis", [0, 2])
@pytest.mark.parametrize("shape", [(40, 66, 65), (66, 66, 65), (9, 64, 64), (300, 60, 90)])
def test_the_pixels_tell_which_axis_counts(shape, axis, path):
    chips = speckle(*shape)
    path.write_bytes(npy(np.moveaxis(chips, 0, axis)))
    assert np.array_equal([found.pixels for _, found in read_rasters(path, OPTIONS)], chips)


def test_matlabs_order_of_four_axes(path):
    chips = speckle(6, 66, 65)[..., None]
    path.write_bytes(npy(np.moveaxis(chips, 0, 3)))
    assert np.array_equal([found.pixels for _, found in read_rasters(path, OPTIONS)], chips)


@pytest.mark.parametrize("shape", [(66, 65, 40), (64, 64, 100)])
def test_an_axis_is_not_guessed_where_they_do_not(shape, path, one):
    path.write_bytes(npy(np.random.default_rng(0).rayleigh(size=shape)))
    with pytest.raises(InvalidChipError, match=r"N×H×W or H×W×N.*N×1×H×W"):
        one(path)


def test_a_batch_of_two_is_chips_and_says_so_once(chip, caplog):
    layout._say_once.cache_clear()
    for _ in range(2):
        loaded = load_array("", np.stack([chip, chip]), ChipSpec(64), OPTIONS)
        assert [found.shape for _, found in loaded] == [(64, 64)] * 2
    assert caplog.text.count("if they are the bands of one") == 1


def test_an_option_makes_a_short_first_axis_bands(path, chip, centre, load):
    path.write_bytes(npy([chip * 3.0, chip * 4.0]))
    assert np.array_equal(load(path, band=2)[""], centre * 4)
    assert np.array_equal(load(path, iq=True)[""], centre * 5)


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (header(2, 64, 64), "2×1×H×W.*`band`.*iq=True"),
        (header(512, 512, 10**6), "read whole.*256 MiB"),
        (header(10**6, 10**6), "scene"),
        (header(10**9, 2000, 64), "scene"),
        (header(10**15, 64, 64), "truncated after 0 of"),
        (header(10**15, 0, 0), "empty"),
        (header(0, 64, 64), "empty"),
        (header(-64, 64), "negative"),
        (header(5, 9, 64, 64), "up to 4 bands"),
        (header(4096), "neither a chip nor a stack"),
        (header(10**6, 64, 64).replace(b"False", b"True "), "Fortran.*256 MiB"),
        (b"\x93NUMPY\x02\x00\xff\xff\xff\xff", "header claims"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_refused_from_the_header(data, cause, path, one):
    path.write_bytes(data)
    with pytest.raises(InvalidChipError, match=cause):
        one(path)


def test_a_truncated_stack_keeps_its_whole_chips(path, chip, centre, load):
    path.write_bytes(npy([chip] * 5)[: -chip.size * 2 - 1])
    loaded = load(path)
    assert list(loaded) == ["[0]", "[1]", "[2]"]
    assert np.array_equal(loaded["[1]"], centre)
    assert "truncated after 2 of 5" in str(loaded["[2]"])


class Trap:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return self.path.touch, ()


@pytest.mark.parametrize("save", [np.save, np.savez])
@pytest.mark.parametrize("shape", [(), (64, 64)])
def test_pickles_are_never_loaded(shape, save, path, one):
    sprung = path.with_name("sprung")
    with path.open("wb") as file:
        save(file, np.full(shape, Trap(sprung), object))
    with pytest.raises(InvalidChipError, match="pickles"):
        one(path)
    assert not sprung.exists()


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_an_archive_names_its_arrays_and_passes_over_labels(save, path, chip, centre, load):
    save(path, labels=[1, 2], bad=np.eye(64, dtype=bool), x=[[chip], [chip]], y=chip)
    loaded = load(path)
    assert list(loaded) == ["[bad]", "[x][0]", "[x][1]", "[y]"]
    assert "mask" in str(loaded["[bad]"])
    assert np.array_equal(loaded["[x][1]"], centre)
    assert np.array_equal(load(path, variable="y")[""], centre)
    assert "labels, bad, x, y" in str(load(path, variable="z")[""])
    save(path, chip)
    assert np.array_equal(load(path)[""], centre)


def test_an_archive_bomb_is_not_unpacked(path, one):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("x.npy", header(10**5, 64, 64))
        archive.getinfo("x.npy").file_size = 4 * 10**5 * 64 * 64
    with pytest.raises(InvalidChipError, match=r"unpacks.*limit"):
        one(path)


@pytest.mark.parametrize("save", [np.save, np.savez_compressed])
def test_a_stack_is_read_in_flat_memory(save, path, chip):
    with path.open("wb") as file:
        save(file, np.stack([chip] * 2000))
    next(load_chips(str(path), ChipSpec(64), OPTIONS))
    tracemalloc.start()
    count = sum(c.shape == (64, 64) for _, c in load_chips(str(path), ChipSpec(64), OPTIONS))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert count == 2000
    assert peak < chip.size * 2000 / 10


class Pipe(io.RawIOBase):
    """Cannot seek, and hands over little at a time."""

    def __init__(self, *parts):
        self.data = io.BytesIO(b"".join(parts))

    def readinto(self, buffer):
        return self.data.readinto(memoryview(buffer)[:997])


def test_a_stream_is_read_one_array_at_a_time(chip):
    first = npy(np.asfortranarray(chip.astype(">f4")))
    pipe = Pipe(first, npy([chip, chip]))
    assert np.array_equal(read_npy(pipe, OPTIONS), chip)
    assert pipe.data.tell() == len(first)
    assert np.array_equal(read_npy(pipe, OPTIONS), [chip, chip])
    assert read_npy(pipe, OPTIONS) is None


@pytest.mark.parametrize("refused", [np.ones((1100, 1100), "u1"), np.ones(5), np.ones((0, 3)), 1])
def test_a_stream_goes_on_after_a_refused_array(refused, chip):
    pipe = Pipe(npy(refused), npy(chip))
    with pytest.raises(InvalidChipError) as caught:
        read_npy(pipe, OPTIONS)
    assert not isinstance(caught.value, LostStreamError)
    assert np.array_equal(read_npy(pipe, OPTIONS), chip)


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"chips/a.png\n", "not a .npy"),
        (b"\x93NU", "truncated"),
        (header(64, 64), "truncated"),
        (header(64, 64).replace(b"{", b"?"), "damaged"),
        (header(10**6, 10**6), "scene"),
        (header(10**6, 64, 64), "256 MiB"),
        (npy(np.eye(64, dtype=object)), "pickles"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_stream_that_lost_its_place_says_so(data, cause):
    with pytest.raises(LostStreamError, match=cause):
        read_npy(Pipe(data), OPTIONS)
