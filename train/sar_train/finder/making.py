"""From a model's chips to its finder, for training and for export alike."""

import logging
import math
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import torch

from sar_runtime.description import FinderSpec
from sar_runtime.errors import CheckError
from sar_train.augment.windows import Windows
from sar_train.finder.backgrounds import Backgrounds
from sar_train.finder.chips import ChipFiles, read_targets
from sar_train.finder.clutter import read_clutter
from sar_train.finder.learning import fit_finder
from sar_train.finder.network import CELL, MARGIN, FinderNetwork
from sar_train.finder.pasting import Paster
from sar_train.finder.threshold import KEEP, set_threshold

_log = logging.getLogger(__name__)
_TILE_CELLS, _LARGEST_TILE = 128, 2048
_STEPS_A_TERRAIN = 5
_MOST_TERRAINS, _MOST_PASTES = 600, 3000


@dataclass(frozen=True)
class Finder:
    network: FinderNetwork
    spec: FinderSpec

    def to_content(self) -> dict[str, Any]:
        return {"spec": asdict(self.spec), "network": self.network.state_dict()}

    @classmethod
    def from_content(cls, content: dict[str, Any]) -> "Finder":
        spec = FinderSpec(**content["spec"])
        *widths, _ = (len(weight) for weight in content["network"].values() if weight.ndim == 4)
        network = FinderNetwork(spec.stride // CELL, widths, content["network"].get("mix"))
        network.load_state_dict(content["network"])
        return cls(network.eval(), spec)


class FinderMaker:
    """Reads its inputs at once, so that a fault in them shows before any long work."""

    def __init__(self, files: ChipFiles, clutter: Path | None = None) -> None:
        self._targets = targets = read_targets(files)
        self._bands, pieces = files.spec.bands, []
        if clutter:
            pieces = read_clutter(clutter, files.spec, files.read, targets.pool, targets.mix)
        self._clutter = [piece.rot90(targets.turns or 0) for piece in pieces]

    def make(self, steps: int, seed: int = 0) -> Finder:
        """Train it and set its threshold. PyTorch's global generator is left as it was."""
        targets = self._targets
        with torch.random.fork_rng(devices=[]), torch.enable_grad():
            torch.default_generator.manual_seed(seed)
            terrains = min(_MOST_TERRAINS, math.ceil(steps / _STEPS_A_TERRAIN))
            backgrounds = Backgrounds(terrains, targets.pool, self._clutter)
            training, held = (
                Paster(
                    Windows(chips, targets.turns or 0),
                    targets.fine,
                    backgrounds,
                    turning=targets.turns is None,
                )
                for chips in (targets.training, targets.held)
            )
            network = FinderNetwork(targets.pool, mix=targets.mix)
            fit_finder(network, training, steps)
            threshold = set_threshold(network, held, min(steps, _MOST_PASTES), KEEP)
        if not 0 < threshold < 1:
            raise CheckError(f"the finder's threshold came out as {threshold}")
        network.turn(targets.turns or 0)
        stride = CELL * targets.pool
        spec = FinderSpec(
            tile=max(min(_TILE_CELLS * stride, _LARGEST_TILE), 4 * MARGIN * stride),
            stride=stride,
            margin=MARGIN * stride,
            chip_side=targets.side,
            threshold=threshold,
            keep=KEEP,
            chips=held.chips,
            steps=steps,
            clutter=bool(self._clutter),
            bands=self._bands,
        )
        _log.info(f"finder: {spec.text}")
        return Finder(network, spec)
