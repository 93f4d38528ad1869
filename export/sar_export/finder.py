"""Put a finder into an exported model, making one first if need be."""

import base64
import logging
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
import torch

from sar_calib.stamp import stamp
from sar_export.finder_int8 import in_int8
from sar_export.graph.tracing import to_onnx
from sar_runtime.backends import open_backend
from sar_runtime.backends.base import BackendSettings
from sar_runtime.backends.ort import Cpu
from sar_runtime.chips import Floats
from sar_runtime.errors import CheckError, SarError
from sar_runtime.model.file import ModelFile
from sar_runtime.model.finder import INT8_KEY, OBJECTNESS, OUTPUTS, FinderFile
from sar_runtime.model.probes import ProbeError
from sar_train.finder import STEPS
from sar_train.finder.chips import ChipFiles
from sar_train.finder.making import Finder, FinderMaker
from sar_train.finder.network import FinderNetwork

_log = logging.getLogger(__name__)
_INT8_ERROR = 0.5
"""In the logarithm of a probe's objectness. A tenth of this is usual."""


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
    file = _with_int8(file, finder.network)
    derived = "the finder's weights and threshold"
    derived += ", which also come from the clutter scenes" * finder.spec.clutter
    made = model.description
    return stamp(
        model.content,
        replace(made, finder=file.spec, derived=(*made.derived, derived)),
        file.content,
    )


def _with_int8(file: FinderFile, network: FinderNetwork) -> FinderFile:
    """With its copy in integers and that copy's probes, unless it strays from the original."""
    int8 = in_int8(file, network)
    copy = replace(file, int8=int8).for_backend("cpu")
    with Cpu(copy, BackendSettings(threads=1)) as backend:
        probes = copy.answer_probes(backend.run)
    own, _ = probes.values()
    if not np.allclose(own, file.spec.probes[OBJECTNESS], rtol=0, atol=_INT8_ERROR):
        _log.warning("the finder is too inexact in integers, so it scans in fp32, which is slower")
        return file
    model = onnx.load_from_string(file.content)
    onnx.helper.set_model_props(model, {INT8_KEY: base64.b64encode(int8).decode()})
    spec = replace(file.spec, probes=file.spec.probes | probes)
    return FinderFile(model.SerializeToString(), spec, int8)
