"""From a module to the bytes of one standard ONNX file."""

import logging
import warnings
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

import onnx
import torch

from sar_export.graph.simplify import simplify
from sar_runtime.description import INPUT
from sar_runtime.errors import SarError

# The newest that TensorRT 10 and onnxruntime 1.23 both read.
_OPSET, _IR_VERSION = 18, 10


def to_onnx(
    graph: torch.nn.Module, shape: Sequence[int], outputs: Sequence[str], batch: int | None
) -> bytes:
    """Trace a graph of C×H×W images, for a fixed batch or for any."""
    example = torch.rand(batch or 2, *shape)  # a batch of 1 would be frozen
    try:
        with _quietly():
            program = torch.onnx.export(
                graph,
                (example,),
                input_names=[INPUT],
                output_names=outputs,
                dynamic_shapes=None if batch else ({0: torch.export.Dim("batch")},),
                opset_version=_OPSET,
                dynamo=True,
                optimize=False,
                verbose=False,
            )
    except torch.onnx.OnnxExporterError as error:
        cause = str(error.__cause__ or error).strip().splitlines()[0]
        raise SarError(f"PyTorch cannot export this network: {cause}") from error
    assert program is not None
    with _quietly():
        simplify(program.model)
    model: onnx.ModelProto = program.model_proto
    model.ir_version = _IR_VERSION
    # The exporter notes each node's stack trace, which holds local paths.
    body = model.graph
    values = [*body.input, *body.output, *body.value_info]
    parts: list[Any] = [model, body, *body.node, *values, *body.initializer]
    for part in parts:
        part.ClearField("metadata_props")
        part.ClearField("doc_string")
    content: bytes = model.SerializeToString()
    return content


@contextmanager
def _quietly() -> Iterator[None]:
    """The exporter warns of its own internals, which a user can do nothing about."""
    with ExitStack() as stack:
        stack.enter_context(warnings.catch_warnings())
        warnings.simplefilter("ignore")
        for logger in map(logging.getLogger, ("torch.onnx", "onnxscript", "onnx_ir")):
            stack.callback(logger.setLevel, logger.level)
            logger.setLevel(logging.ERROR)
        yield
