"""A copy of the finder's graph in 8-bit integers, which the `cpu` back end scans with."""

from pathlib import Path
from tempfile import TemporaryDirectory
from types import SimpleNamespace

import onnx
import torch
from onnxruntime.quantization import QuantFormat, QuantType, quantize_static
from onnxruntime.quantization.quant_utils import add_pre_process_metadata
from torch import Tensor, nn

from sar_runtime.description import INPUT
from sar_runtime.model.finder import FinderFile, probe_tile
from sar_train.finder.backgrounds import Backgrounds
from sar_train.finder.network import FinderNetwork, normalised

_TERRAINS, _PIECES = 8, 32
_HEADROOM = 1.5
"""Targets excite the last layers more than any terrain does."""


def in_int8(file: FinderFile, network: FinderNetwork) -> bytes:
    """The first convolution is faster in FP32, and the last gives the answers."""
    model = onnx.load_from_string(file.content)
    for index, node in enumerate(model.graph.node):
        node.name = f"node_{index}"
    layers = [node for node in model.graph.node if node.op_type in ("Conv", "Relu")]
    relus = [node for node in layers if node.op_type == "Relu"]
    # A range from 0 on its input makes a ReLU part of the convolution before it.
    ranges = {
        name: [{"rmin": (0 * peak).numpy(), "rmax": (_HEADROOM * peak).numpy()}]
        for relu, peak in zip(relus, _peaks(network), strict=True)
        for name in (*relu.input, *relu.output)
    }
    add_pre_process_metadata(model)  # or it advises that, through the root logger
    tiles = iter([{INPUT: probe_tile(file.spec)}])
    with TemporaryDirectory() as folder:
        quantize_static(
            model,
            path := Path(folder, "finder.onnx"),
            SimpleNamespace(get_next=lambda: next(tiles, None)),
            QuantFormat.QOperator,
            nodes_to_quantize=[node.name for node in layers[2:-1]],
            per_channel=True,
            reduce_range=True,  # Without VNNI, x86 would saturate on weights of 8 bits.
            activation_type=QuantType.QUInt8,
            extra_options={"TensorQuantOverrides": ranges},
        )
        return path.read_bytes()


@torch.no_grad()
def _peaks(network: FinderNetwork) -> list[Tensor]:
    """The highest value after each ReLU, over made-up terrain that lies every way."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(0)
        pieces = Backgrounds(_TERRAINS, network.pool).take(_PIECES)
    values, peaks = normalised(torch.cat([pieces.rot90(turns, (2, 3)) for turns in range(4)])), []
    for layer in network.body:
        values = layer(values)
        if isinstance(layer, nn.ReLU):
            peaks.append(values.max().clamp(min=1e-6))
    return peaks
