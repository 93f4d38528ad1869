import pytest
import torch
from torch import nn

from sar_calib.fit.network import Network
from sar_calib.fit.normalise import GainFree
from sar_calib.fit.selection import jigsaw, norm_ratios


def test_a_jigsaw_moves_whole_tiles_and_leaves_the_remainder():
    chip = torch.arange(49.0).view(1, 1, 7, 7)
    shuffled = jigsaw(chip, torch.Generator().manual_seed(1))

    def tiles(x):
        return [x[0, 0, r : r + 2, c : c + 2].tolist() for r in (0, 2, 4) for c in (0, 2, 4)]

    assert tiles(shuffled) != tiles(chip)
    assert sorted(tiles(shuffled)) == sorted(tiles(chip))
    assert shuffled[..., 6, :].equal(chip[..., 6, :])
    assert shuffled[..., 6].equal(chip[..., 6])


def test_a_jigsaw_is_never_the_identity():
    chips = torch.arange(9.0).view(1, 1, 3, 3).expand(1_500_000, -1, -1, -1)  # four times 9!
    assert not (jigsaw(chips, torch.Generator().manual_seed(0)) == chips).flatten(1).all(1).any()


def test_norm_ratio_is_a_mean_of_ratios():
    torch.manual_seed(0)
    layers = nn.Sequential(nn.Identity(), nn.MaxPool2d(2), nn.Flatten(), nn.Linear(9, 2))
    network = Network(nn.Identity(), layers, {"pixels": "0", "pooled": "1"})
    chips = torch.rand(20, 1, 7, 7) ** 8 * torch.logspace(0, 3, 20).view(-1, 1, 1, 1)
    ratios = norm_ratios(network, chips, network.read(chips))
    shuffled = jigsaw(chips, torch.Generator().manual_seed(0))
    assert ratios["pixels"] == pytest.approx(1)
    layers[1] = nn.MaxPool2d(3, 2)
    before, after = (layers[1](x).flatten(1).norm(dim=1) for x in (chips, shuffled))
    ratio = norm_ratios(network, chips, network.read(chips))["pooled"]
    assert ratio == pytest.approx(float((before / after).mean()))
    assert ratio != pytest.approx(float(before.mean() / after.mean()))


@pytest.mark.parametrize("gain", [1e-20, 1 / 255, 257, 1e20])
def test_normalisation_ignores_gain(gain):
    chips = torch.rand(2, 1, 32, 32) ** 4
    torch.testing.assert_close(GainFree()(chips * gain), GainFree()(chips))
