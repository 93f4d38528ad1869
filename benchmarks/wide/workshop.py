"""The chips and the models that jobs need, each made when one first asks for it."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

import numpy as np
from PIL import Image

from sar_train.simulator import KNOWN, UNKNOWN

from ..processes import Cost, installed, run_whole
from .files import DISTINCT, Chips

SIDE = 128
NO_FINDER = "--finder-steps", 0


class Workshop:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.scratch = folder / "scratch"
        """A job's own files, which go when it ends."""
        self.costs: dict[Path, Cost] = {}
        """Of making each thing."""

    def simulated(self, train: int = 0, test: int = 0, unknown: int = 0) -> Path:
        """A folder with about so many chips in each of its sets."""
        path = self.folder / f"chips-{train}-{test}-{unknown}"
        sets = ("train", train, KNOWN), ("test", test, KNOWN), ("unknown", unknown, UNKNOWN)
        sizes = [f"--{name}={max(1, count // len(kinds))}" for name, count, kinds in sets]
        return self._made(path, "sar-data", ["simulate", path, *sizes, "--size", SIDE])

    def checkpoint(self, chips: int, epochs: int = 3) -> Path:
        path = self.folder / f"model-{chips}-{epochs}.pt"
        words = [self.simulated(train=chips) / "train", "-o", path, "--epochs", epochs, *NO_FINDER]
        return self._made(path, "sar-train", words)

    def model(self, *options: str) -> Path:
        """One for all sizes, which has learnt enough to tell known chips from unknown ones."""
        path = self.folder / f"model{''.join(options)}.onnx"
        return self._made(path, "sar-export", [self.checkpoint(500, 30), "-o", path, *options])

    def chips(self, count: int) -> Chips:
        """N×H×W known chips, among which a few recur."""
        return np.resize(self._distinct, (count, SIDE, SIDE))

    @cached_property
    def _distinct(self) -> Chips:
        paths = sorted(self.simulated(test=DISTINCT).glob("test/*/*.png"))
        return np.stack([np.asarray(Image.open(path)) for path in paths])

    def _made(self, path: Path, command: str, words: Sequence[object]) -> Path:
        if path not in self.costs:
            self.costs[path] = run_whole([installed(command), *words])
        return path
