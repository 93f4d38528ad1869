"""Take out of a traced graph what costs time and changes no answer."""

import onnx_ir as ir
from onnx_ir.passes.common import RemoveUnusedNodesPass
from onnxscript.optimizer import optimize_ir
from onnxscript.rewriter import RewritePass
from onnxscript.rewriter.rules.common import expand_before_binary_op_rules


def simplify(model: ir.Model) -> None:
    # The optimiser drops x + c for any c under 1e-8, which is how a divisor is kept from zero.
    # It leaves Sum alone.
    sums = [
        n for n in model.graph if n.op_type == "Add" and n.outputs[0].dtype == ir.DataType.FLOAT
    ]
    for node in sums:
        node.op_type = "Sum"
    optimize_ir(model)
    for node in sums:
        node.op_type = "Add"
    # With an Expand go the Shape nodes behind it, which a GPU provider would leave to the CPU.
    RewritePass(expand_before_binary_op_rules)(model)
    _skip_second_relus(model.graph)
    RemoveUnusedNodesPass()(model)


def _skip_second_relus(graph: ir.Graph) -> None:
    """FeatureNorm takes the ReLU of a block's output, which most blocks have just taken."""
    for node in graph:
        if node.op_type == "Relu" and not node.outputs[0].is_graph_output():
            for first in node.predecessors():
                if first.op_type == "Relu":
                    node.outputs[0].replace_all_uses_with(first.outputs[0])
