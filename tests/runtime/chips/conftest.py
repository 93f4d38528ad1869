import numpy as np
import pytest

from sar_runtime.chips import ReadOptions, load_chips, read_rasters
from sar_runtime.description import ChipSpec
from sar_runtime.errors import InvalidChipError

SPEC = ChipSpec(64)


@pytest.fixture
def chip():
    """80×72 speckle in 8 bits. No two ways of turning it look alike."""
    speckle = np.random.default_rng(0).rayleigh(40, (80, 72))
    return speckle.clip(1, 254).astype(np.uint8)


@pytest.fixture
def centre(chip):
    return chip[8:72, 4:68].astype(np.float32)


@pytest.fixture(scope="session")
def load():
    """A file's fitted chips or errors, by what follows the path in their names."""

    def load(path, spec=SPEC, **options):
        loaded = load_chips(str(path), spec, ReadOptions(**options))
        return {name.removeprefix(str(path)): chip for name, chip in loaded}

    return load


@pytest.fixture(scope="session")
def one(load):
    """A file's only chip. Its error is raised."""

    def one(path, spec=SPEC, **options):
        (chip,) = load(path, spec, **options).values()
        if isinstance(chip, InvalidChipError):
            raise chip
        return chip

    return one


@pytest.fixture(scope="session")
def raster():
    """A file's only image, as its reader hands it over. Its error is raised."""

    def raster(source, **options):
        ((_, found),) = read_rasters(source, ReadOptions(**options))
        if isinstance(found, InvalidChipError):
            raise found
        return found

    return raster


@pytest.fixture(scope="session")
def same_but_for_gain():
    def check(found, expected):
        np.testing.assert_allclose(found / found.max(), expected / expected.max(), atol=2e-6)

    return check
