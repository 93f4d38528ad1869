"""Training tells how many bands its chips have."""

import numpy as np
import pytest
import tifffile
from matplotlib import colormaps

from sar_runtime import ReadOptions
from sar_runtime.description import ChipSpec
from sar_runtime.errors import SarError
from sar_train.data.input_spec import describe_input
from sar_train.data.sample import Sample

RNG = np.random.default_rng(0)


def speckle(*shape):
    return RNG.rayleigh(30, shape).clip(1, 255).astype(np.uint8)


def grey(bands):
    return speckle(32, 32, 1).repeat(bands, 2)


def marked():
    picture = grey(3)
    picture[0] = 255, 0, 0
    return picture


@pytest.fixture
def bands(tmp_path):
    """Of ten files that `make(number)` fills."""

    def run(make, given=1, may_turn=True, **options):
        paths = [str(tmp_path / f"{number}.npy") for number in range(10)]
        for number, path in enumerate(paths):
            np.save(path, make(number))
        spec, read = ChipSpec(32, bands=given), ReadOptions(**options)
        return describe_input(spec, Sample({"a": paths}), read, may_turn=may_turn).bands

    return run


@pytest.mark.parametrize(
    ("make", "options", "expected"),
    [
        (lambda _: speckle(32, 32, 2), {}, 2),
        (lambda _: speckle(2, 32, 32), {}, 2),
        (lambda _: speckle(7, 32, 32, 3), {}, 3),
        (lambda n: speckle(32, 32, 3) if n % 2 else grey(3), {}, 3),
        (lambda _: np.dstack([speckle(32, 32, 3), np.full((32, 32), 255, np.uint8)]), {}, 3),
        (lambda n: speckle(32, 32, 2) if n else speckle(32, 32), {}, 2),
        (lambda _: RNG.normal(size=(32, 32, 4)), {"iq": True}, 2),
        (lambda _: RNG.normal(size=(32, 32, 2)), {"scale": "db"}, 2),
        (lambda _: RNG.normal(size=(32, 32, 2)), {"iq": True}, 1),
        (lambda _: speckle(32, 32, 2), {"band": 2}, 1),
        (lambda _: grey(2), {}, 1),
        (lambda _: grey(3) + RNG.integers(0, 2, (32, 32, 3), np.uint8), {}, 1),
        (lambda _: marked(), {}, 1),
        (lambda _: colormaps["viridis"](speckle(32, 32), bytes=True), {}, 1),
        (lambda n: speckle(3 if n else 9, 32, 32), {}, 1),
    ],
)
def test_only_bands_that_differ_count(bands, make, options, expected, caplog):
    assert bands(make, **options) == expected
    assert (f"all {expected} bands" in caplog.text) == (expected > 1)


def test_what_may_be_i_and_q_is_not_guessed_at(bands):
    with pytest.raises(SarError, match="as I and Q are"):
        bands(lambda _: RNG.normal(size=(32, 32, 2)))


def test_a_mixed_folder_is_refused(bands):
    with pytest.raises(SarError, match=r"5 with 1, such as .*8\.npy; 5 with 2"):
        bands(lambda number: speckle(32, 32, 1 + number % 2))


@pytest.mark.parametrize(("given", "stored", "expected"), [(3, 3, 3), (3, 2, 1), (1, 3, 1)])
def test_an_imported_network_gets_only_its_own_number(bands, given, stored, expected):
    assert bands(lambda _: speckle(32, 32, stored), given, may_turn=False) == expected


@pytest.mark.parametrize(("last", "expected"), [(speckle(32, 32), 4), (255 - np.eye(32) * 255, 3)])
def test_a_fourth_band_is_opacity_only_if_it_looks_so(last, expected, tmp_path):
    pixels = np.dstack([speckle(32, 32, 3), last]).astype(np.uint8)
    tifffile.imwrite(tmp_path / "a.tif", pixels, photometric="rgb", extrasamples=["unassalpha"])
    assert (
        describe_input(ChipSpec(32), Sample({"a": [str(tmp_path / "a.tif")]}), ReadOptions()).bands
        == expected
    )
