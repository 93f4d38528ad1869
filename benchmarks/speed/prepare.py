"""Make every contestant's model file from the two checkpoints."""

import logging
import math
from dataclasses import dataclass
from pathlib import Path

from sar_runtime.cli.console import say
from sar_runtime.description import INPUT
from sar_runtime.errors import CheckError, SarError

from . import plain


@dataclass(frozen=True)
class Facts:
    """What the table needs to know about the two models."""

    classes: tuple[str, ...]
    side: int
    flops: dict[str, int]
    """For one chip, by network, with a multiply-add as two."""
    training_steps: int
    """That the paper's recipe takes on all of the chips."""


def prepare(default: Path, resnet: Path, data: Path | None, folder: Path) -> Facts:
    """Write {default,resnet}-{fp32,int8,plain}.onnx, default-lean.onnx and nncf.xml."""
    import nncf
    import onnx.utils
    import openvino
    import torch
    from torch.utils.flop_counter import FlopCounterMode

    from sar_calib.stamp import stamp
    from sar_export.exporting import ExportOptions, export
    from sar_train.checkpoint import Checkpoint
    from sar_train.recipes import RECIPES

    small, paper = Checkpoint.load(default), Checkpoint.load(resnet)
    if (paper.description.recipe, paper.description.arch) != ("paper", "resnet18"):
        raise SarError(f"{resnet} is not a resnet18 from sar-train --recipe paper")
    if (
        small.description.chip.fit != "crop"
        or small.description.classes != paper.description.classes
    ):
        raise SarError(f"{default} is not a default-recipe model of the same classes as {resnet}")
    side = small.description.chip.size
    networks = {
        "default": (small, [small.network.normalise], (1, side, side)),
        "resnet": (paper, [], (3, plain.SIDE, plain.SIDE)),
    }
    flops, files = {}, {}
    for name, (checkpoint, before, shape) in networks.items():
        files[name] = export(checkpoint, folder / f"{name}-fp32.onnx")
        try:
            export(checkpoint, folder / f"{name}-int8.onnx", ExportOptions("int8"), data)
        except CheckError as error:
            say(f"leaving out {name} in int8: {error}")
        module = torch.nn.Sequential(*before, checkpoint.network.backbone).eval()
        torch.onnx.export(
            module,
            (torch.rand(2, *shape),),
            folder / f"{name}-plain.onnx",
            input_names=["x"],
            dynamic_shapes=({0: torch.export.Dim("batch")},),
            verbose=False,
        )
        with FlopCounterMode(display=False) as counter:
            module(torch.rand(1, *shape))
        flops[name] = counter.get_total_flops()

    whole = onnx.utils.Extractor(onnx.load_from_string(files["default"].content))
    lean = whole.extract_model([INPUT], list(files["default"].probed)).SerializeToString()
    (folder / "default-lean.onnx").write_bytes(stamp(lean, files["default"].description).content)

    chips = paper.reopen(data).training.chips
    inputs = paper.network.normalise(chips[:: math.ceil(len(chips) / 300)]).numpy()[:, None]
    graph = openvino.Core().read_model(folder / "resnet-plain.onnx")
    graph.reshape(list(inputs.shape[1:]))
    nncf.set_log_level(logging.ERROR)
    quantised = nncf.quantize(graph, nncf.Dataset(list(inputs)), subset_size=len(inputs))
    openvino.save_model(quantised, folder / "nncf.xml", compress_to_fp16=False)

    recipe, source = RECIPES["paper"], paper.provenance
    steps = math.ceil((len(source.training) + len(source.calibration)) / recipe.batch)
    return Facts(small.description.classes, side, flops, steps * recipe.epochs)
