"""What a scan relies on, in the finder that the demo trained."""

import numpy as np
import pytest
import torch

from sar_train.checkpoint import Checkpoint


@pytest.fixture
def finder(demo):
    return Checkpoint.load(demo / "model.pt").finder


def test_it_finds_and_centres_each_vehicle_and_nothing_else(finder, scene, finds):
    image, centres = scene
    distances = np.linalg.norm(finds(finder, image)[:, None] - centres, axis=2)
    assert distances.min(1).max() < 16
    assert np.sort(distances.min(0))[-2] < 5  # its threshold gives up the faintest


@pytest.mark.parametrize("gain", [1e-15, 1e15])
def test_it_ignores_gain(finder, scene, gain):
    for got, want in zip(finder.network(scene[0] * gain), finder.network(scene[0]), strict=True):
        torch.testing.assert_close(got, want, atol=1e-3, rtol=0)


def test_inside_the_margin_a_tile_gives_what_the_scene_does(finder, scene):
    stride, cells = finder.spec.stride, finder.spec.margin // finder.spec.stride
    whole = finder.network(scene[0])[1][..., 2:-2, 2:-2]
    part = finder.network(scene[0][..., 2 * stride : -2 * stride, 2 * stride : -2 * stride])[1]
    gaps = (whole - part).abs()
    assert gaps[..., cells:-cells, cells:-cells].max() < 1e-3 < gaps.max()


@pytest.mark.parametrize("level", [0, 0.5, 1])
def test_a_fill_gives_no_find_and_hides_none(finder, scene, finds, level):
    image = scene[0].clone()
    image[..., 128:] = level * image.mean()
    before = finds(finder, scene[0])
    assert finds(finder, image) == pytest.approx(before[before[:, 1] < 128], abs=1)


def test_turned_it_finds_the_same_in_a_turned_scene(finder, scene, finds):
    rows, columns = finds(finder, scene[0]).T
    finder.network.turn(1)
    turned = finds(finder, scene[0].rot90(-1, (2, 3)))
    expected = np.stack([columns, 256 - rows], 1)
    assert turned[turned[:, 0].argsort()] == pytest.approx(expected[columns.argsort()], abs=0.01)
