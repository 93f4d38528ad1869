"""The finder: a second, small graph inside a model's file, which marks targets in a scene.

It takes one tile, float32 1×C×tile×tile: amplitude at any one gain, turned and resampled as the
model's chips are. Fill no-data, and what lies beyond the scene, with the mean of the ground nearby.
"""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from sar_runtime.chips import Floats
from sar_runtime.description import FinderSpec, Precision
from sar_runtime.errors import ModelError
from sar_runtime.model.free_sides import with_free_sides
from sar_runtime.model.probes import require_agreement
from sar_runtime.model.runnable import Run

OBJECTNESS = "objectness"
"""1×1×cells×cells, from 0 to 1. A target is a local maximum that reaches the threshold."""
OFFSET = "offset"
"""1×2×cells×cells: pixels down and to the right, from the middle of a cell to the target's."""
OUTPUTS = (OBJECTNESS, OFFSET)
INT8_KEY = "sar_edge_int8"
"""The entry in the finder's own metadata that holds Base64 of its copy in integers."""
STEPS = 3000
"""Of a full run of its training."""
_PATTERN, _PROBED_CELLS = 75, 8
_FLOOR = 1e-3
"""Fast sigmoids are exact only to about 1e-7."""


@dataclass(frozen=True)
class FinderFile:
    """The finder's own ONNX model, which `open_backend` runs as it does a `ModelFile`."""

    content: bytes = field(repr=False)
    spec: FinderSpec
    int8: bytes = field(default=b"", repr=False)
    """The copy in integers that its metadata holds, if any."""
    any_size: bool = False
    precision: Precision = "fp32"

    batch = 1
    outputs = probed = OUTPUTS
    saturates = False

    @cached_property
    def hash(self) -> str:
        return hashlib.sha256(self.content).hexdigest()[:12]

    @property
    def shape(self) -> tuple[int, int, int]:
        return self.spec.bands, self.spec.tile, self.spec.tile

    def for_backend(self, name: str) -> "FinderFile":
        """For `cpu` it is in integers, and takes any number of cells to spare work at an edge."""
        if name != "cpu":
            return self
        content = with_free_sides(self.int8 or self.content)
        return FinderFile(content, self.spec, b"", True, "int8" if self.int8 else "fp32")

    def answer_probes(self, run: Run) -> dict[str, tuple[float, ...]]:
        """By output, what `run` gives for some cells of the probe tile, from corner to corner."""
        cells = np.linspace(0, self.spec.tile // self.spec.stride - 1, _PROBED_CELLS).astype(int)
        objectness, offset = (
            answer[0][:, cells][:, :, cells].ravel().astype(np.float64)
            for answer in run(probe_tile(self.spec), OUTPUTS)
        )
        # Nearly every objectness is close to 0, where only a logarithm shows an error.
        logarithm = np.log(objectness + _FLOOR)
        kind = "" if self.precision == "fp32" else f" in {self.precision}"
        return {OBJECTNESS + kind: tuple(logarithm.tolist()), OFFSET + kind: tuple(offset.tolist())}

    def check(self, run: Run, sizes: Sequence[int] = ()) -> float:
        gaps = {}
        for name, got in self.answer_probes(run).items():
            expected = self.spec.probes.get(name, ())
            if len(expected) != len(got):
                raise ModelError("the probes of the model's finder are damaged")
            gaps[f"the finder's {name}"] = np.subtract(got, expected), max(1, *map(abs, expected))
        return require_agreement(gaps, self.precision)


def probe_tile(spec: FinderSpec) -> Floats:
    """1×C×tile×tile noise with bright patches, made of whole numbers and so the same anywhere."""
    rows, columns = np.indices((_PATTERN, _PATTERN), np.int64)
    noise = (rows * 7919 + columns * 104729) ** 2 % 251
    pattern = noise * np.where((rows // 5 % 7 == 3) & (columns // 9 % 4 == 1), 6, 1)
    pixels = np.arange(spec.tile) * 4 // spec.stride % _PATTERN
    # Each band has its own, so that a back end which mixes them up is caught.
    patterns = np.array([np.roll(pattern, 11 * band, 1) for band in range(spec.bands)], np.float32)
    return patterns.take(pixels, 1).take(pixels, 2)[None]
