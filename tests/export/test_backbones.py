"""One contract for every backbone: train a step, select a block, export and compare."""

import pytest
import torch

from sar_calib.fit.calibrator import Calibrator
from sar_calib.fit.chip_set import ChipSet
from sar_export.exporting import ExportOptions, write_model
from sar_runtime import Recognizer
from sar_runtime.chips.hashes import chip_hash
from sar_runtime.description import ChipSpec
from sar_runtime.writing.outputs import MODEL, Output
from sar_train.backbones import BACKBONES
from sar_train.backbones.networks import build_network
from sar_train.learning import LOSSES
from sar_train.learning.objective import Objective
from sar_train.learning.optimisers import Optimisers
from sar_train.recipes import RECIPES
from sar_train.simulator import probe_chips

# The number of blocks, and the name of one that the FeatureNorm paper selected.
BLOCKS = {
    "slim": (6, "6"),
    "compact": (7, "7"),
    "resnet18": (8, "4.1"),
    "cifar_resnet18": (8, "4.1"),
    "resnet50": (16, "4.2"),
    "wide_resnet50_2": (16, "4.2"),
    "densenet121": (7, "denseblock4"),
    "vgg11": (8, "7"),
    "cifar_vgg11": (8, "7"),
    "vgg16": (13, "13"),
    "mobilenet_v3_large": (17, "17"),
    "wrn_28_10": (12, "3.3"),
    "preact_resnet18": (8, "4.1"),
}
QUICK = ("slim", "resnet18")


@pytest.mark.parametrize(
    "arch", [a if a in QUICK else pytest.param(a, marks=pytest.mark.full) for a in BACKBONES]
)
def test_contract(arch, tmp_path):
    torch.manual_seed(0)
    size = 32 if "wrn" in arch or "preact" in arch else 90
    spec = ChipSpec(size, "resize", eight_bit=True)
    pixels = probe_chips(12, size)
    chips, labels = torch.from_numpy(pixels)[:, None].float(), torch.arange(12) % 2
    network = build_network(arch, 2, spec)
    assert len(network.blocks) == BLOCKS[arch][0]
    assert BLOCKS[arch][1] in network.blocks
    for module in network.modules():
        if isinstance(module, torch.nn.BatchNorm2d):
            module.momentum = 1.0  # so that one step leaves usable statistics

    before = network.head.weight.clone()
    objective = Objective(network, LOSSES["ce"], RECIPES["paper"], 12)
    objective(chips[:8], labels[:8], torch.arange(8), 1, False).backward()
    assert all(weight.grad is not None for weight in network.parameters())
    Optimisers(objective, RECIPES["paper"], False).step(0)
    assert not network.head.weight.equal(before)

    data = ChipSet(chips, 0, labels, ("a", "b"), tuple(map(chip_hash, pixels)))
    training, held = data.select(torch.arange(12) < 8), data.select(torch.arange(12) >= 8)
    facts = (spec, "paper", arch, "ce", False)
    checkpoint = Calibrator(network, training, held, *facts).calibrate(0.5, score="feature_norm")
    ratios, block = checkpoint.description.norm_ratios, checkpoint.description.block
    assert ratios[block] == max(ratios.values())

    write_model(checkpoint, None, Output(tmp_path / "model.onnx", MODEL), ExportOptions())
    got = Recognizer(tmp_path / "model.onnx", "cpu").run(pixels[:3], ["logits", "score"])
    want = network.read(chips[:3])
    assert got["logits"] == pytest.approx(want.logits.numpy(), rel=1e-2, abs=1e-3)
    assert got["score"] == pytest.approx(want.norms[block].numpy(), rel=1e-3)
