"""Make a trunk compute in half precision, with a cast wherever a value enters or leaves it."""

import numpy as np
import onnx_ir as ir

from sar_export.precision.trunk import Trunk
from sar_runtime.chips import Floats
from sar_runtime.errors import CheckError

# A quarter of the largest FP16 number, since other chips may drive the network harder.
_CEILING = 65504 / 4


def to_fp16(trunk: Trunk, chips: Floats) -> None:
    inside = set(trunk.nodes)
    entering = dict.fromkeys(
        value
        for node in trunk.nodes
        for value in node.inputs
        if value is not None and value.dtype == ir.DataType.FLOAT and value.producer() not in inside
    )
    _require_room(trunk, chips)
    for value in entering:
        if value.const_value is None:
            half = trunk.add("Cast", value, to=ir.DataType.FLOAT16)
        else:
            half = trunk.constant(value.const_value.numpy().astype(np.float16))
        for node, index in value.uses():
            if node in inside:
                node.replace_input_with(index, half)
    for value in (output for node in trunk.nodes for output in node.outputs):
        if value.dtype == ir.DataType.FLOAT:
            value.dtype = ir.DataType.FLOAT16
            outside = [node for node in value.consumers() if node not in inside]
            trunk.hand_over(value, trunk.add("Cast", value, to=ir.DataType.FLOAT), outside)


def _require_room(trunk: Trunk, chips: Floats) -> None:
    """A CPU computes an FP16 graph in FP32, so an overflow would show only on the GPU."""
    batches = trunk.watch([node.outputs[0] for node in trunk.convolutions], chips)
    peak = max(np.abs(array).max() for batch in batches for array in batch.values())
    if not peak <= _CEILING:
        raise CheckError(
            f"the network's activations reach {peak:.3g}, too near FP16's limit of 65504: "
            "use fp32 or int8"
        )
