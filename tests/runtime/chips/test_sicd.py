import sys

import numpy as np
import pytest

from sar_runtime.chips import ReadOptions
from sar_runtime.chips.readers import sicd
from sar_runtime.description import ChipSpec
from sar_runtime.errors import InvalidChipError

TABLE = "".join(f'<Amplitude index="{n}">{5 * n}</Amplitude>' for n in range(256))


@pytest.fixture
def path(tmp_path):
    return tmp_path / "chip"


def write(path, data, pixel_type, shape=(80, 72), product="SICD", table="", east=None):
    """A NITF with the pixels in two segments, and only the metadata that is read."""
    pytest.importorskip("sarkit")
    import jbpy

    def vector(name, *values):
        parts = "".join(f"<{k}>{v}</{k}>" for k, v in zip("XYZ", values, strict=True))
        return "" if east is None else f"<{name}>{parts}</{name}>"

    xml = (
        f'<{product} xmlns="urn:{product}:1.3.0"><ImageData><PixelType>{pixel_type}</PixelType>'
        f"<AmpTable>{table}</AmpTable><NumRows>{shape[0]}</NumRows><NumCols>{shape[1]}</NumCols>"
        f"</ImageData><GeoData><SCP>{vector('ECF', 6378137, 0, 0)}</SCP></GeoData>"
        f"<Grid><Row><SS>0.5</SS>{vector('UVectECF', -0.6, 0, -0.8)}</Row>"
        f"<Col><SS>0.6</SS>{vector('UVectECF', 0, east, 0)}</Col></Grid></{product}>"
    ).encode()
    halves = data[: len(data) // 2], data[len(data) // 2 :]
    nitf = jbpy.Jbp()
    nitf["FileHeader"]["NUMI"].value = 2
    nitf["FileHeader"]["NUMDES"].value = 1
    for segment, half in zip(nitf["ImageSegments"], halves, strict=True):
        segment["subheader"]["IC"].value = "NC"
        segment["subheader"]["NBANDS"].value = 2
        segment["Data"].size = len(half)
    extension = nitf["DataExtensionSegments"][0]
    extension["DESDATA"].size = len(xml)
    nitf.finalize()
    parts = [*(segment["Data"] for segment in nitf["ImageSegments"]), extension["DESDATA"]]
    with path.open("wb") as file:
        nitf.dump(file)
        for part, content in zip(parts, [*halves, xml], strict=True):
            file.seek(part.get_offset())
            file.write(content)


@pytest.mark.parametrize(
    ("pixel_type", "dtype", "factors", "table", "gain"),
    [
        ("RE32F_IM32F", ">f4", (3, -4), "", 5),
        ("RE16I_IM16I", ">i2", (3, -4), "", 5),
        ("AMP8I_PHS8I", "u1", (1, 0), "", 1),
        ("AMP8I_PHS8I", "u1", (1, 0), TABLE, 5),
    ],
    ids=["float", "integer", "polar", "table"],
)
def test_each_pixel_type(pixel_type, dtype, factors, table, gain, path, chip, centre, one):
    write(path, (chip[..., None] * factors).astype(dtype).tobytes(), pixel_type, table=table)
    assert np.array_equal(one(path, scale="db"), centre * gain)
    with pytest.raises(InvalidChipError, match=r"0.5×0.6 m and the model's is 0.2 m"):
        one(path, ChipSpec(64, pixel_spacing=0.2))


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"shape": (50_000, 50_000)}, "scene"),
        ({"shape": (81, 72)}, "do not hold 81×72"),
        ({"product": "SIDD"}, "it is a SIDD"),
        ({"product": "Other"}, "not a SICD"),
    ],
)
def test_faults_are_named(options, cause, path, one):
    write(path, bytes(80 * 72 * 4), "RE16I_IM16I", **options)
    with pytest.raises(InvalidChipError, match=cause):
        one(path)


def test_a_truncated_file_is_invalid(path, chip, one):
    write(path, np.dstack([chip, chip]).tobytes(), "AMP8I_PHS8I")
    data = path.read_bytes()
    for length in (20, 500, len(data) // 2, len(data) - 5):
        path.write_bytes(data[:length])
        with pytest.raises(InvalidChipError, match="truncated"):
            one(path)


def test_the_missing_extra_is_named(path, one, monkeypatch):
    monkeypatch.setitem(sys.modules, "jbpy.core", None)
    path.write_bytes(b"NITF02.10")
    with pytest.raises(InvalidChipError, match="'sicd' extra"):
        one(path)


@pytest.mark.parametrize(("east", "mirrored"), [(1, False), (-1, True), (0, None), (None, None)])
def test_rows_run_south_and_columns_east_in_a_view_from_above(east, mirrored, path, raster):
    write(path, bytes(80 * 72 * 4), "RE16I_IM16I", east=east)
    assert (raster(path).direction, raster(path).mirrored) == (180, mirrored)


def test_a_sicd_is_turned_and_resampled_for_the_model(path, one):
    pixels = np.ones((80, 72, 2), ">f4")
    pixels[49:51, 40:42] = 50  # 5 m down and 3 m to the right, so as far up and to the left
    write(path, pixels.tobytes(), "RE32F_IM32F", east=1)
    chip = one(path, ChipSpec(64, pixel_spacing=0.4, range_direction=0.0))
    assert np.unravel_index(chip.argmax(), chip.shape) == (19, 24)


def test_windows_cross_segments(path):
    values = np.random.default_rng(0).normal(size=(80, 72, 2)).astype(">f4")
    write(path, values.tobytes(), "RE32F_IM32F")
    with path.open("rb") as file:
        ((_, image),) = sicd.windows(file, ReadOptions(max_side=8))
        window = image.read(slice(30, 55), slice(7, 20))
    assert np.array_equal(window.pixels, values.view(">c8")[30:55, 7:20, 0])
    assert window.spacing == (0.5, 0.6)


def test_compressed_pixels_are_named(path, one):
    write(path, bytes(1000), "RE16I_IM16I")
    path.write_bytes(path.read_bytes().replace(b"NC", b"NM"))
    with pytest.raises(InvalidChipError, match="compressed or masked"):
        one(path)
