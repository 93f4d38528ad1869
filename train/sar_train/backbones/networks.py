"""Build a backbone of the table, and find its blocks."""

import re
from functools import partial

import torch
from torch import Tensor, nn

from sar_calib.fit.network import Network
from sar_calib.fit.normalise import GainFree, GreyLevels, KeptLevel
from sar_runtime.description import ChipSpec
from sar_runtime.errors import SarError, choose
from sar_train.backbones import BACKBONES


def from_torchvision(name: str, classes: int) -> nn.Module:
    from torchvision.models import get_model

    model: nn.Module = get_model(name, num_classes=classes)
    return model


def residual_blocks(model: nn.Module) -> dict[str, str]:
    """Stage.block, counted from 1 as Yu et al. do: 4.1 is the last stage's first block."""
    paths = (re.search(r"layer(\d)\.(\d+)$", path) for path, _ in model.named_modules())
    return {f"{found[1]}.{int(found[2]) + 1}": found.string for found in paths if found}


def _numbered(pattern: str, kind: type[nn.Module], model: nn.Module) -> dict[str, str]:
    modules = model.named_modules()
    paths = [path for path, m in modules if re.fullmatch(pattern, path) and isinstance(m, kind)]
    return {str(number): path for number, path in enumerate(paths, 1)}


def dense_blocks(model: nn.Module) -> dict[str, str]:
    names = (name for name, _ in model.get_submodule("features").named_children())
    return {name: f"features.{name}" for name in names if name.startswith(("dense", "transition"))}


vgg_blocks = partial(_numbered, r"features\.\d+", nn.ReLU)
compact_blocks = partial(_numbered, r"blocks\.\d+", nn.Module)
mobile_blocks = partial(_numbered, r"features\.\d+", nn.Module)


def build_network(arch: str, classes: int, spec: ChipSpec) -> Network:
    """A network with random weights, and the normalisation that suits `spec`."""
    backbone = choose("backbone", arch, BACKBONES)
    if spec.size // spec.binning < backbone.min_size:
        raise SarError(f"{arch} needs an input of at least {backbone.min_size} px")
    module = backbone.build(classes)
    channels = backbone.channels if spec.bands == 1 else spec.bands
    if channels != backbone.channels:
        _widen_stem(module, channels)
    if isinstance(pool := getattr(module, "avgpool", None), nn.AdaptiveAvgPool2d):
        module.avgpool = RepeatablePool(pool.output_size)
    normalise: nn.Module = (KeptLevel if spec.calibrated else GainFree)(channels, spec.ceiling)
    if spec.eight_bit:
        normalise = GreyLevels() if channels == 3 else GreyLevels([0.449], [0.226], channels)
    return Network(normalise, module, backbone.blocks(module), spec)


def _widen_stem(module: nn.Module, channels: int) -> None:
    stem = next(layer for layer in module.modules() if isinstance(layer, nn.Conv2d))
    stem.in_channels = channels
    stem.weight = nn.Parameter(torch.empty(stem.out_channels, channels, *stem.kernel_size))
    stem.reset_parameters()


class RepeatablePool(nn.AdaptiveAvgPool2d):
    """In training, as two products. On CUDA the usual gradient adds up in no fixed order, so VGG,
    which pools to 7×7, would not resume to the same weights."""

    def forward(self, maps: Tensor) -> Tensor:
        if not self.training or self.output_size in (1, (1, 1)):
            return super().forward(maps)
        shares = super().forward(torch.eye(maps.shape[-1], device=maps.device)[:, None, :])[:, 0]
        return shares.T @ maps @ shares
