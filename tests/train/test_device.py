"""PyTorch's meta device holds no values, so it fails where a GPU would be waited for. It also
refuses most tensors that were left on the CPU."""

from dataclasses import replace

import pytest
import torch

from sar_calib.fit.chip_set import ChipSet
from sar_runtime.description import ChipSpec
from sar_train.augment.batches import Batches
from sar_train.backbones.networks import RepeatablePool, build_network
from sar_train.learning import LOSSES
from sar_train.learning.objective import Objective
from sar_train.learning.optimisers import Muon, Optimisers
from sar_train.recipes import AUGMENTS, RECIPES, Settings


@pytest.mark.parametrize("augment", AUGMENTS)
@pytest.mark.parametrize("direction", [90, "unknown"])
def test_a_batch_is_made_on_the_device_without_waiting_for_it(augment, direction):
    device, recipe = torch.device("meta"), replace(RECIPES["default"], augment=augment)
    spec = ChipSpec(64, range_direction=direction, bands=2, binning=2, calibrated=True)
    chips = ChipSet(torch.rand(8, 2, 96, 96), 16, torch.arange(8) % 2, ("a", "b"), ("",) * 8)
    batch = Batches(chips, recipe, spec, chips, device)(torch.arange(8, device=device))
    assert batch.device == device
    assert batch.shape == (11 if recipe.margin else 9, 2, 32, 32)


@pytest.mark.parametrize("side", [2, 7, 9])
def test_the_repeatable_pool_is_the_usual_one(side):
    maps, pool = torch.rand(2, 3, side, side), RepeatablePool((7, 7))
    torch.testing.assert_close(pool.train()(maps), torch.nn.AdaptiveAvgPool2d(7)(maps))


def test_muon_leaves_a_stem_of_four_bands_alone():
    network = build_network("compact", 2, ChipSpec(64, bands=4))
    objective = Objective(network, LOSSES["umse"], RECIPES["default"], 4)
    muon = Optimisers(objective, RECIPES["default"], False)._parts[0]
    assert isinstance(muon, Muon)
    assert [weight.shape[1] for weight in muon.param_groups[0]["params"]][:2] == [16, 32]


@pytest.mark.parametrize(
    ("arch", "network", "rates"),
    [
        (None, "cifar_resnet18", [0.1, 0.01, 1e-3, 1e-4]),
        ("vgg11", "cifar_vgg11", [0.05, 5e-3, 5e-4, 5e-5]),
        ("wrn_28_10", "wrn_28_10", [0.1, 0.01, 1e-3, 1e-3]),
    ],
)
def test_the_featurenorm_recipe_has_the_papers_networks_and_rates(arch, network, rates):
    recipe = Settings(arch=arch).applied_to(RECIPES["featurenorm"])
    assert (recipe.arch, recipe.loss, recipe.score) == (network, "ce", "feature_norm")
    optimisers = Optimisers(torch.nn.Linear(1, 1), recipe, False)
    for progress, rate in zip((0.49, 0.5, 0.75, 0.9), rates, strict=True):
        optimisers.step(progress)
        assert optimisers._parts[0].param_groups[0]["lr"] == pytest.approx(rate)
