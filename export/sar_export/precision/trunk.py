"""The convolutional part of a graph, which is all that a lower precision touches."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import count
from typing import Any

import onnx_ir as ir
from numpy.typing import NDArray
from onnx import load_from_string
from onnx_ir.passes.common import RemoveUnusedNodesPass

from sar_runtime.backends import open_backend
from sar_runtime.chips import Floats
from sar_runtime.errors import SarError
from sar_runtime.model.file import ModelFile

_BATCH = 16


class Trunk:
    """An FP32 model opened for editing.

    `nodes` run from the first convolution to the last one and its ReLU. In any backbone the
    normalisation comes before them, and the head and the scores after.
    """

    def __init__(self, model: ModelFile) -> None:
        self._file = model
        self._model = ir.from_proto(load_from_string(model.content))
        self._numbers = count()
        self.graph = self._model.graph
        self.convolutions = [node for node in self.graph if node.op_type == "Conv"]
        if not self.convolutions:
            raise SarError("only convolutions are converted, and this network has none: use fp32")
        after = _reach(self.convolutions, ir.Node.successors)
        inside = after & _reach(self.convolutions, ir.Node.predecessors)
        inside |= {relu for node in self.convolutions if (relu := sole_relu(node.outputs[0]))}
        self.nodes = [node for node in self.graph if node in inside]

    def watch(self, values: Sequence[ir.Value], chips: Floats) -> Iterator[dict[ir.Value, Floats]]:
        """What these values hold in the FP32 graph, for one batch of chips after another."""
        values = list(dict.fromkeys(values))
        names = [str(value.name) for value in values]
        opened = load_from_string(self._file.content)
        for name in sorted(set(names) - {output.name for output in opened.graph.output}):
            opened.graph.output.add().name = name
        for arrays in run(replace(self._file, content=opened.SerializeToString()), chips, names):
            yield dict(zip(values, arrays, strict=True))

    def constant(self, array: NDArray[Any]) -> ir.Value:
        name = self.new_name()
        value = ir.val(name, const_value=ir.tensor(array, name=name))
        self.graph.register_initializer(value)
        return value

    def add(self, operator: str, *inputs: ir.Value, **attributes: int) -> ir.Value:
        """The output of a new node."""
        node = ir.node(operator, inputs, attributes, name=self.new_name())
        node.outputs[0].name = node.name
        self.graph.append(node)
        return node.outputs[0]

    def hand_over(self, old: ir.Value, new: ir.Value, readers: Iterable[ir.Node]) -> None:
        """Make these nodes, and the graph's caller, read `new` in place of `old`."""
        for node in readers:
            for index in (i for i, value in enumerate(node.inputs) if value is old):
                node.replace_input_with(index, new)
        if old.is_graph_output():
            self.graph.outputs[self.graph.outputs.index(old)] = new
            old.name, new.name = self.new_name(), old.name
            new.dtype, new.shape = ir.DataType.FLOAT, old.shape

    def new_name(self) -> str:
        return f"converted_{next(self._numbers)}"

    def serialise(self) -> bytes:
        self.graph.sort()
        RemoveUnusedNodesPass()(self._model)
        content: bytes = ir.to_proto(self._model).SerializeToString()
        return content


def sole_relu(value: ir.Value) -> ir.Node | None:
    """The ReLU that is this value's only reader, if there is one."""
    readers = value.consumers()
    alone = len(readers) == 1 and not value.is_graph_output()
    return readers[0] if alone and readers[0].op_type == "Relu" else None


def run(model: ModelFile, chips: Floats, outputs: Sequence[str]) -> Iterator[list[Floats]]:
    """The outputs on the CPU, a batch at a time, so that memory does not grow with the chips."""
    step = model.description.batch or _BATCH
    with open_backend(model, "cpu", spin=False) as backend:
        for start in range(0, len(chips), step):
            yield backend.run(chips[start : start + step], outputs)


def _reach(start: list[ir.Node], step: Callable[[ir.Node], Iterable[ir.Node]]) -> set[ir.Node]:
    found, edge = set(start), set(start)
    while edge := {other for node in edge for other in step(node)} - found:
        found |= edge
    return found
