import numpy as np
import pytest
import torch

from sar_train.simulator import KNOWN, UNKNOWN, simulate_chip

CENTRES = [(70, 61), (75, 190), (181, 66), (187, 203)]


@pytest.fixture(scope="session")
def scene():
    """256×256 simulated ground with a vehicle at each of its `centres`, shadows up."""
    rng = np.random.default_rng(5)
    pixels = simulate_chip(UNKNOWN[-1], 0, rng, 256).astype(np.float32)
    for (row, column), vehicle in zip(CENTRES, KNOWN, strict=False):
        chip = simulate_chip(vehicle, rng.uniform(0, 6), rng)
        window = pixels[row - 48 : row + 48, column - 48 : column + 48]
        window[:] = chip * (window[-16:].mean() / chip[-16:].mean())
    return torch.from_numpy(pixels)[None, None], np.array(CENTRES)


@pytest.fixture(scope="session")
def finds():
    """The centres that a finder gives in one image, as its interface describes them."""

    @torch.no_grad()
    def find(finder, image):
        objectness, offset = finder.network(image)
        highest = torch.nn.functional.max_pool2d(objectness, 3, 1, 1)
        cells = ((objectness == highest) & (objectness >= finder.spec.threshold))[0, 0].nonzero()
        return (
            (cells + 0.5) * finder.spec.stride + offset[0, :, cells[:, 0], cells[:, 1]].T
        ).numpy()

    return find
