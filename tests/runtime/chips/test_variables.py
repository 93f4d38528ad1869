import io
import sys

import numpy as np
import pytest

from sar_runtime.chips import ReadOptions
from sar_runtime.errors import InvalidChipError

h5py = pytest.importorskip("h5py")
savemat = pytest.importorskip("scipy.io").savemat


def hdf5(path, **arrays):
    with h5py.File(path, "w") as root:
        root.update(arrays)


def mat5(path, **arrays):
    savemat(path, arrays, appendmat=False, do_compression=True)


def mat73(path, **arrays):
    with h5py.File(path, "w", userblock_size=512) as root:
        for name, array in arrays.items():
            stored = np.ascontiguousarray(np.atleast_2d(array).T)
            if stored.dtype == "c8":
                stored = stored.view([("real", "f4"), ("imag", "f4")])
            root[name] = stored
        root["#refs#/a"] = root["text"] = np.ones((20, 20), "u2")
        root["text"].attrs["MATLAB_class"] = np.bytes_("char")
    with path.open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file")


each_format = pytest.mark.parametrize("save", [hdf5, mat5, mat73])


@pytest.fixture
def path(tmp_path):
    return tmp_path / "chip"


@each_format
def test_the_only_image_is_taken(save, path, chip, raster):
    image = chip * np.complex64(3 + 4j)
    save(path, azimuth=10.0, orbit=np.ones((100, 3)), complex_img=image)
    assert np.array_equal(raster(path).pixels, image)
    assert np.array_equal(raster(path.read_bytes()).pixels, image)
    with pytest.raises(InvalidChipError, match="scene"):
        raster(path, max_side=79)
    path.write_bytes(path.read_bytes()[:-900])
    with pytest.raises(InvalidChipError, match="truncated"):
        raster(path)


@each_format
def test_one_of_several_must_be_named(save, path, chip, raster):
    save(path, hh=chip, vv=~chip)
    with pytest.raises(InvalidChipError, match=r"\(hh, vv\).*`variable`"):
        raster(path)
    assert np.array_equal(raster(path, variable="vv").pixels, ~chip)
    with pytest.raises(InvalidChipError, match=r"variable='hv'.*hh, vv"):
        raster(path, variable="hv")
    save(path, angles=np.arange(40.0))
    with pytest.raises(InvalidChipError, match=r"no image.*angles"):
        raster(path)


@each_format
@pytest.mark.parametrize(("i", "q"), [("s_i", "s_q"), ("I", "Q"), ("img_real", "img_imag")])
def test_i_and_q_are_one_image(i, q, save, path, chip, centre, one):
    save(path, **{i: chip.astype("i2") * 3, q: chip.astype("i2") * -4})
    assert np.array_equal(one(path), centre * 5)


@each_format
def test_a_stack(save, path, chip, centre, load):
    save(path, chips=np.stack([chip + 1.0 * n for n in range(6)]))
    assert np.array_equal(list(load(path).values()), [centre + n for n in range(6)])


def test_a_damaged_type_does_not_reach_scipy(path, chip, raster):
    savemat(path, {"a": 1, "x": chip}, appendmat=False)
    assert np.array_equal(raster(path).pixels, chip)
    data = bytearray(path.read_bytes())
    data[-chip.size - 8] = 130
    with pytest.raises(InvalidChipError, match="no valid type"):
        raster(data)


def test_hdf5_scale_and_fill(path, chip, raster):
    with h5py.File(path, "w") as root:
        root["a/b"] = chip
        root["a/b"].attrs.update(scale_factor=0.5, add_offset=3, _FillValue=40)
    pixels = raster(path, variable="/a/b").pixels
    assert np.array_equal(pixels.data, chip / 2 + 3)
    assert np.array_equal(pixels.mask, chip == 40)


@pytest.mark.parametrize("kind", ["link", "virtual", "external"])
def test_hdf5_never_reads_another_file(kind, path, chip, raster):
    other = str(path.with_name("other"))
    hdf5(other, x=chip)
    with h5py.File(path, "w") as root:
        if kind == "link":
            root["x"] = h5py.ExternalLink(other, "x")
        elif kind == "external":
            root.create_dataset("x", chip.shape, "u1", external=[(other, 0, chip.size)])
        else:
            layout = h5py.VirtualLayout(chip.shape, "u1")
            layout[:] = h5py.VirtualSource(other, "x", chip.shape)
            root.create_virtual_dataset("x", layout)
    with pytest.raises(InvalidChipError, match=r"other files|arrays are: none"):
        raster(path, variable="x")


@pytest.mark.parametrize(
    ("changes", "facts"),
    [
        ({}, ((0.2, 0.4), 90, True)),
        ({"look_side": "LEFT"}, ((0.2, 0.4), 90, False)),
        ({"number_of_range_samples": 7000}, (None, None, None)),
        ({"data_orientation": "shadows_down"}, (None, None, None)),
    ],
)
def test_iceye_geometry(changes, facts, path, chip, raster):
    fields = {
        "number_of_azimuth_samples": 80,
        "number_of_range_samples": 72,
        "azimuth_ground_spacing": 0.2,
        "slant_range_spacing": 0.4,
        "look_side": "right",
    }
    hdf5(path, s_i=chip, s_q=chip, **fields | changes)
    assert raster(path)[2:5] == facts


def test_netcdf_is_not_taken_for_plain_hdf5(path, chip, raster):
    with h5py.File(path, "w") as root:
        root["x"], root.attrs["_NCProperties"] = chip, "version=2"
    with pytest.raises(InvalidChipError, match="NetCDF"):
        raster(path)


@pytest.mark.parametrize(
    ("save", "module", "extra"),
    [(hdf5, "hdf5", "hdf5"), (mat5, "mat5", "matlab"), (mat73, "mat73", "matlab")],
)
def test_the_missing_extra_is_named(save, module, extra, path, chip, raster, monkeypatch):
    from sar_runtime.chips.readers import reader

    save(path, x=chip)
    reader.cache_clear()
    monkeypatch.delitem(sys.modules, f"sar_runtime.chips.readers.{module}", raising=False)
    for library in ("h5py", "scipy.io"):
        monkeypatch.setitem(sys.modules, library, None)
    with pytest.raises(InvalidChipError, match=f"'{extra}' extra"):
        raster(path)


def test_a_chunked_stack_is_unpacked_once(path):
    """Each chunk spans 150 chips, and a row of them is more than HDF5's cache holds."""
    from sar_runtime.chips.readers.hdf5 import read

    stack = np.random.default_rng(0).integers(1, 99, (200, 128, 128)).astype("f4")
    stack[160, 60, 60] = -1
    with h5py.File(path, "w") as root:
        root.create_dataset("x", data=stack, chunks=(150, 8, 8), compression="lzf")
        root["x"].attrs.update(scale_factor=2, _FillValue=-1)

    class Counted(io.BytesIO):
        taken = 0

        def readinto(self, buffer):
            self.taken += len(buffer)
            assert self.taken < 2 * path.stat().st_size
            return super().readinto(buffer)

    file = Counted(path.read_bytes())
    chips = np.ma.stack([raster.pixels for _, raster in read(file, ReadOptions())])
    assert file.taken > path.stat().st_size / 2
    assert np.array_equal(chips.data, 2 * stack)
    assert np.array_equal(chips.mask, stack == -1)


def test_a_damaged_chunk_spares_the_chips_before_it(path):
    from sar_runtime.chips.load import read_rasters

    stack = np.random.default_rng(0).integers(1, 99, (30, 16, 16)).astype("f4")
    with h5py.File(path, "w") as root:
        dataset = root.create_dataset("x", data=stack, chunks=(1, 16, 16), compression="gzip")
        dataset.id.write_direct_chunk((20, 0, 0), b"no deflate stream")
    *good, (_, fault) = read_rasters(path, ReadOptions())
    assert np.array_equal([raster.pixels for _, raster in good], stack[:20])
    assert "damaged" in str(fault)
