"""Every backbone, by the name that `--arch` takes. The table loads without PyTorch."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

from sar_runtime.lazy import deferred

if TYPE_CHECKING:
    from torch import nn


@dataclass(frozen=True)
class Backbone:
    build: Callable[[int], "nn.Module"]
    """Takes the number of classes."""
    blocks: Callable[["nn.Module"], dict[str, str]]
    """Gives each block's name and submodule path, in the order in which they run."""
    channels: int = 3
    min_size: int = 32


_torchvision = partial(deferred, f"{__name__}.networks", "from_torchvision")
_preactivation = partial(deferred, f"{__name__}.preactivation", "PreActivation")
_compact, _residual, _dense, _vgg, _mobile = (
    deferred(f"{__name__}.networks", f"{kind}_blocks")
    for kind in ("compact", "residual", "dense", "vgg", "mobile")
)

BACKBONES = {
    "slim": Backbone(deferred(f"{__name__}.compact", "slim"), _compact, 1, 16),
    "compact": Backbone(deferred(f"{__name__}.compact", "Compact"), _compact, 1, 16),
    "resnet18": Backbone(_torchvision("resnet18"), _residual),
    "resnet50": Backbone(_torchvision("resnet50"), _residual),
    "wide_resnet50_2": Backbone(_torchvision("wide_resnet50_2"), _residual),
    "densenet121": Backbone(_torchvision("densenet121"), _dense),
    "vgg11": Backbone(_torchvision("vgg11"), _vgg),
    "vgg16": Backbone(_torchvision("vgg16"), _vgg),
    "mobilenet_v3_large": Backbone(_torchvision("mobilenet_v3_large"), _mobile),
    "wrn_28_10": Backbone(_preactivation(stem=16, widths=(160, 320, 640), depth=4), _residual),
    "preact_resnet18": Backbone(
        _preactivation(stem=64, widths=(64, 128, 256, 512), depth=2), _residual
    ),
    "cifar_resnet18": Backbone(deferred(f"{__name__}.cifar", "resnet18"), _residual),
    "cifar_vgg11": Backbone(deferred(f"{__name__}.cifar", "Vgg11"), _vgg),
}
