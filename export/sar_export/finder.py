"""Put a finder into an exported model, making one first if need be."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

import torch

from sar_calib.stamp import stamp
from sar_export.graph.tracing import to_onnx
from sar_runtime.backends import open_backend
from sar_runtime.chips import Floats
from sar_runtime.errors import CheckError, SarError
from sar_runtime.model.file import ModelFile
from sar_runtime.model.finder import OUTPUTS, FinderFile
from sar_runtime.model.probes import ProbeError
from sar_train.finder import STEPS
from sar_train.finder.chips import ChipFiles
from sar_train.finder.making import Finder, FinderMaker

_log = logging.getLogger(__name__)


def make_finder(
    files: Callable[[], ChipFiles], clutter: Path | None, steps: int | None, usual: int = STEPS
) -> Finder | None:
    """A new finder. Unless an option asked for it, a failure costs only the means to scan."""
    if steps == 0 or not (steps or usual or clutter):
        return None
    try:
        return FinderMaker(files(), clutter).make(steps or usual or STEPS)
    except SarError as error:
        if clutter or steps:
            raise
        _log.warning(f"the model gets no finder, so it cannot scan scenes: {error}")
        return None


def with_finder(model: ModelFile, finder: Finder) -> ModelFile:
    """Trace it. Its probes hold PyTorch's answers, so opening it compares the two."""
    file = FinderFile(b"", finder.spec)
    file = replace(file, content=to_onnx(finder.network, file.shape, OUTPUTS, 1))

    @torch.no_grad()
    def in_torch(tile: Floats, _: Sequence[str]) -> list[Floats]:
        return [answer.numpy() for answer in finder.network(torch.from_numpy(tile))]

    file = replace(file, spec=replace(file.spec, probes=file.answer_probes(in_torch)))
    try:
        open_backend(file, "cpu").close()
    except ProbeError as error:
        raise CheckError(f"the exported finder differs from PyTorch's ({error})") from error
    derived = "the finder's weights and threshold"
    derived += ", which also come from the clutter scenes" * finder.spec.clutter
    made = model.description
    return stamp(
        model.content,
        replace(made, finder=file.spec, derived=(*made.derived, derived)),
        file.content,
    )
