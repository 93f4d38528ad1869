"""A classifier opened up, so that one forward pass feeds every score."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial

import torch
from torch import Tensor, nn

from sar_runtime.description import ChipSpec
from sar_runtime.errors import SarError
from sar_runtime.progress import track


@dataclass(frozen=True)
class Trace:
    """What one forward pass leaves behind."""

    logits: Tensor
    feature: Tensor
    """N×D, the input of the last linear layer."""
    maps: dict[str, Tensor]
    """N×C×H×W, by block."""
    level: Tensor | None = None
    """N, the mean of each normalised chip, if that is its calibrated brightness."""


@dataclass(frozen=True)
class Readout:
    """A trace with its maps reduced, small enough to keep for a whole data set."""

    logits: Tensor
    feature: Tensor
    norms: dict[str, Tensor]
    """N, FeatureNorm by block."""
    level: Tensor | None = None

    @classmethod
    def of(cls, trace: Trace) -> "Readout":
        norms = {name: feature_norm(z) for name, z in trace.maps.items()}
        return cls(trace.logits, trace.feature, norms, trace.level)


def feature_norm(z: Tensor) -> Tensor:
    """The mean over channels of the Frobenius norm of relu(z) (Yu et al. 2023)."""
    norms: Tensor = torch.linalg.vector_norm(z.relu().flatten(2), dim=2)
    return norms.mean(1)


class Network(nn.Module):
    """Normalisation and a backbone, which is any module that ends in a linear layer.

    `blocks` maps each block's name to its submodule's path, in the order in which they run.
    `spec` adds its binning and its turns.
    """

    def __init__(
        self,
        normalise: nn.Module,
        backbone: nn.Module,
        blocks: Mapping[str, str],
        spec: ChipSpec | None = None,
    ):
        super().__init__()
        self._spec = spec
        self.normalise = normalise
        self.backbone = backbone
        self.blocks = dict(blocks)
        modules = dict(backbone.named_modules())
        if missing := [path for path in blocks.values() if path not in modules]:
            raise SarError(f"the network has no submodule {', '.join(missing)}")
        linear = [path for path, module in modules.items() if isinstance(module, nn.Linear)]
        if not blocks or not linear:
            raise SarError("the network needs at least one block and a last nn.Linear layer")
        self.head_path = linear[-1]

    @property
    def head(self) -> nn.Linear:
        head = self.backbone.get_submodule(self.head_path)
        assert isinstance(head, nn.Linear)
        return head

    def binned(self, chips: Tensor) -> Tensor:
        """Training's batches have the binned size already."""
        spec = self._spec
        if spec and spec.binning > 1 and chips.shape[-1] == spec.size:
            return nn.functional.avg_pool2d(chips, spec.binning)
        return chips

    def forward(self, chips: Tensor) -> Trace:
        with torch.autocast(chips.device.type, enabled=False):
            normalised = self.normalise(self.binned(chips))
        spec = self._spec
        turning = spec and spec.any_turn and not self.training
        trace = self._trace_turns(normalised) if turning else self._trace(normalised)
        return (
            replace(trace, level=normalised.mean((1, 2, 3))) if spec and spec.calibrated else trace
        )

    def _trace_turns(self, normalised: Tensor) -> Trace:
        turned = normalised.transpose(2, 3).flip(2)
        views = torch.stack([normalised, turned, normalised.flip(2, 3), turned.flip(2, 3)], 1)
        trace = self._trace(views.flatten(0, 1))
        logits, feature = (x.unflatten(0, (-1, 4)).mean(1) for x in (trace.logits, trace.feature))
        # The four maps lie one below the other, so that FeatureNorm covers them all.
        maps = {
            name: z.unflatten(0, (-1, 4)).transpose(1, 2).flatten(2, 3)
            for name, z in trace.maps.items()
        }
        return Trace(logits, feature, maps)

    def _trace(self, normalised: Tensor) -> Trace:
        maps: dict[str, Tensor] = {}
        features: list[Tensor] = []

        def keep(name: str, _module: nn.Module, _inputs: object, output: Tensor) -> None:
            maps[name] = output

        hooks = [self.head.register_forward_pre_hook(lambda _, inputs: features.append(inputs[0]))]
        for name, path in self.blocks.items():
            hooks.append(
                self.backbone.get_submodule(path).register_forward_hook(partial(keep, name))
            )
        try:
            logits = self.backbone(normalised)
        finally:
            for hook in hooks:
                hook.remove()
        return Trace(logits, features[-1], maps)

    @torch.no_grad()
    def read(self, chips: Tensor) -> Readout:
        """Run N×C×H×W chips in batches, in evaluation mode."""
        self.eval()
        # Large maps are fresh pages from the system each time, which costs a third of a pass.
        batches = chips.split(min(64, max(4, (512 // chips.shape[-1]) ** 2)))
        parts = [Readout.of(self(batch)) for batch in track("calibrating", batches)]
        levels = [part.level for part in parts if part.level is not None]
        return Readout(
            torch.cat([part.logits for part in parts]),
            torch.cat([part.feature for part in parts]),
            {name: torch.cat([part.norms[name] for part in parts]) for name in self.blocks},
            torch.cat(levels) if levels else None,
        )
