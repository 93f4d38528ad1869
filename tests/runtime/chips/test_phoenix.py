import hashlib
import io

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sar_runtime.chips import ReadOptions
from sar_runtime.chips.readers.phoenix import read
from sar_runtime.description import ChipSpec
from sar_runtime.errors import InvalidChipError

PIXELS = np.arange(48.0).reshape(6, 8)
KEYS = [
    "PhoenixHeaderLength",
    "native_header_length",
    "NumberOfRows",
    "NumberOfColumns",
    "Chip_MD5_CheckSum",
    "RangePixelSpacing",
    "CrossRangePixelSpacing",
]


def phoenix(pixels, dtype=">f4", native=0, **changes):
    data = np.stack([pixels, pixels[::-1]]).astype(dtype).tobytes()
    values = ["00600", native, *pixels.shape, hashlib.md5(data).hexdigest(), 0.202148, 0.203125]
    fields = dict(zip(KEYS, values, strict=True)) | changes
    lines = "".join(f"{key}= {value}\n" for key, value in fields.items() if value is not None)
    text = f"\n[PhoenixHeaderVer01.04]\n{lines}[EndofPhoenixHeader]\n".encode()
    return text.ljust(600 + native) + data


@pytest.fixture
def path(tmp_path):
    return tmp_path / "HB03787"


@pytest.mark.parametrize(("dtype", "native"), [(">f4", 0), (">f4", 512), (">u2", 512)])
def test_magnitudes_are_amplitude_whatever_the_scale(dtype, native, path, chip, centre, one):
    path.write_bytes(phoenix(chip, dtype, native))
    assert np.array_equal(one(path, ChipSpec(64, scale="db", pixel_spacing=0.2)), centre)


def test_spacings_are_compared_if_both_are_stated(path, chip, one):
    spec = ChipSpec(64, pixel_spacing=0.05)
    path.write_bytes(phoenix(chip))
    with pytest.raises(InvalidChipError, match=r"0.202×0.203 m and the model's is 0.05 m"):
        one(path, spec)
    path.write_bytes(phoenix(chip, RangePixelSpacing=""))
    assert one(path, spec).shape == (64, 64)


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (phoenix(PIXELS)[:-1] + b"\1", "Chip_MD5_CheckSum"),
        (phoenix(PIXELS)[:100], "header is truncated"),
        (phoenix(PIXELS, Chip_MD5_CheckSum=None)[: -4 * PIXELS.size], "192 bytes are missing"),
        (phoenix(PIXELS, NumberOfRows=10**9), "scene"),
        (phoenix(PIXELS, NumberOfRows=-6), "no valid NumberOfRows"),
        (phoenix(PIXELS, NumberOfColumns=None), "no valid NumberOfColumns"),
        (phoenix(PIXELS, PhoenixHeaderLength=10), "shorter than its header"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_faults_are_named(data, cause, path, one):
    path.write_bytes(data)
    with pytest.raises(InvalidChipError, match=cause):
        one(path)


# The parser is called directly, so that nothing turns a crash into an invalid result.
def parse(data):
    try:
        ((_, raster),) = read(io.BytesIO(data), ReadOptions())
    except InvalidChipError:
        return None
    return raster


@settings(deadline=None, max_examples=400)
@given(
    st.dictionaries(
        st.sampled_from(KEYS),
        st.none() | st.integers() | st.integers(0, 700) | st.floats() | st.text(max_size=20),
        max_size=3,
    )
)
def test_fuzzed_fields_never_crash(changes):
    if raster := parse(phoenix(PIXELS, **changes)):
        assert 0 < raster.pixels.size <= PIXELS.size * 2
        assert raster.spacing is None or 0 < min(raster.spacing) <= max(raster.spacing) < np.inf


@settings(deadline=None, max_examples=400)
@given(st.integers(0, 1000), st.integers(0, 8), st.binary(max_size=8))
def test_fuzzed_bytes_never_pass_the_checksum_changed(start, length, insert):
    data = phoenix(PIXELS)
    data = data[:start] + insert + data[start + length :]
    if (raster := parse(data)) and phoenix(PIXELS).split(b"\n")[6] in data.split(b"\n"):
        assert np.array_equal(raster.pixels.ravel(), PIXELS.ravel())


@pytest.mark.parametrize(
    ("position", "direction", "rows"),
    [
        ("bottom", 0, 0.202148),
        ("top", 180, 0.202148),
        ("left", 90, 0.203125),
        (None, None, 0.202148),
    ],
)
def test_shadows_fall_away_from_the_radar(position, direction, rows):
    raster = parse(phoenix(PIXELS, RadarPosition=position))
    assert (raster.direction, raster.mirrored, raster.spacing[0]) == (direction, False, rows)
