"""Make a trunk's convolutions compute in 8-bit integers, through Q/DQ pairs.

TensorRT needs signed values, zero point 0 and a float bias. With zero point 0, onnxruntime cannot
fold a ReLU into the Q after it, and it has an integer kernel only for a convolution that leads
straight to a Q. So each convolution has a pair on its output as well as on its input. Each pair has
one reader: on x86 onnxruntime leaves both sides of a shared one in FP32.
"""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx_ir as ir
from numpy.typing import NDArray

from sar_export.precision.trunk import Trunk, sole_relu
from sar_runtime.chips import Floats
from sar_runtime.errors import SarError

_COVERED = 0.99
"""The share of chips that a value's range holds whole, so that one odd chip cannot set it."""
_ACTIVATION_LIMIT, _WEIGHT_LIMIT = 127, 64
"""Without VNNI, x86 adds two unsigned-by-signed products in 16 bits: 2 × 255 × 64 just fits."""
_FAINTEST = 1e-4
"""A channel's least scale, as a share of the layer's largest: its bias must fit 32-bit steps."""


def to_int8(trunk: Trunk, chips: Floats) -> None:
    # With its one to four input channels, the first convolution is faster in FP32.
    nodes = [node for node in trunk.convolutions[1:] if _constants(node)]
    if not nodes:
        raise SarError("int8 leaves the first convolution alone, and there is no other: use fp32")
    inputs = [value for node in nodes if (value := node.inputs[0]) is not None]
    # Before a ReLU, negative values may saturate. Both pairs then share a scale and round once.
    results = [(sole_relu(node.outputs[0]) or node).outputs[0] for node in nodes]
    scales, means = _measure(trunk, [*inputs, *results], chips)
    for node, value in zip(nodes, inputs, strict=True):
        node.replace_input_with(0, _pair(trunk, value, scales[value]))
        _round_weights(trunk, node, scales[value], means[value])
    for node, result in zip(nodes, results, strict=True):
        output = node.outputs[0]
        readers = output.consumers()
        rounded = _pair(trunk, output, scales[result])
        if len(readers) + output.is_graph_output() > 1:
            rounded = trunk.add("Sum", rounded)  # an Identity would be optimised away
        trunk.hand_over(output, rounded, readers)


def _measure(
    trunk: Trunk, values: Sequence[ir.Value], chips: Floats
) -> tuple[dict[ir.Value, Floats], dict[ir.Value, Floats]]:
    """Each value's scale, and the mean of each of its channels."""
    peaks: dict[ir.Value, list[float]] = defaultdict(list)
    means: dict[ir.Value, list[Floats]] = defaultdict(list)
    for batch in trunk.watch(values, chips):
        for value, array in batch.items():
            channels = array.reshape(*array.shape[:2], -1)
            peaks[value] += list(np.abs(channels).max((1, 2)))
            means[value] += list(channels.mean(2))
    return (
        {
            value: _scale(np.quantile(each, [_COVERED]), _ACTIVATION_LIMIT).reshape(())
            for value, each in peaks.items()
        },
        {value: np.mean(each, 0) for value, each in means.items()},
    )


def _round_weights(trunk: Trunk, node: ir.Node, input_scale: Floats, input_mean: Floats) -> None:
    """One scale for each output channel. The bias takes up the mean error (Nagel et al. 2019)."""
    weights, *bias = _constants(node)
    rows = weights.reshape(*weights.shape[:2], -1)
    peaks = np.abs(rows).max((1, 2), keepdims=True)
    scale = _scale(peaks.clip(min=_FAINTEST * peaks.max()), _WEIGHT_LIMIT)
    levels = _round_kernels(rows / scale)
    zeros = np.zeros(len(scale), np.int8)
    grid: list[NDArray[Any]] = [levels.reshape(weights.shape), scale.ravel(), zeros]
    node.replace_input_with(1, trunk.add("DequantizeLinear", *map(trunk.constant, grid), axis=0))
    if bias:
        groups = node.attributes.get_int("group", 1)
        seen = input_mean.reshape(groups, -1).repeat(len(rows) // groups, 0)
        error = ((levels * scale - rows).sum(2) * seen).sum(1)
        # onnxruntime rounds the bias to this step, and other back ends do not.
        step = input_scale * scale.ravel()
        node.replace_input_with(2, trunk.constant(np.rint((bias[0] - error) / step) * step))


def _round_kernels(kernels: Floats) -> NDArray[np.int8]:
    """Round up the weights with the largest remainders, as many as keep each kernel's sum.

    Neighbouring pixels are alike, so errors that add up to nothing along the last axis cancel.
    """
    lower = np.floor(kernels)
    remainders = kernels - lower
    ranks = np.argsort(-remainders, kind="stable").argsort()
    return np.asarray(lower + (ranks < np.rint(remainders.sum(-1, keepdims=True))), np.int8)


def _constants(node: ir.Node) -> list[Floats]:
    """A convolution's weights and bias, or nothing if the graph computes them."""
    tensors = [value.const_value for value in node.inputs[1:] if value is not None]
    arrays = [tensor.numpy() for tensor in tensors if tensor is not None]
    return arrays if len(arrays) == len(tensors) else []


def _scale(peak: NDArray[Any], limit: int) -> Floats:
    """A dead layer has no range, and any small scale suits it."""
    return (np.where(peak > 0, peak, 1) / limit).astype(np.float32)


def _pair(trunk: Trunk, value: ir.Value, scale: Floats) -> ir.Value:
    grid = trunk.constant(scale), trunk.constant(np.array(0, np.int8))
    return trunk.add("DequantizeLinear", trunk.add("QuantizeLinear", value, *grid), *grid)
