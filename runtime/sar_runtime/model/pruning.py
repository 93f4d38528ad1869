"""Cut a graph down to some of its outputs. onnxruntime runs every node, fetched or not."""

from collections.abc import Collection

from sar_runtime.model.wire import GRAPH, METADATA_PROPS, contents, fields, nested, texts

# Field numbers in ONNX's GraphProto, NodeProto and ValueInfoProto.
_NODE, _GRAPH_OUTPUT = 1, 12
_INPUT, _OUTPUT, _OP_TYPE = 1, 2, 4
_NAME = 1
_WITH_BODIES = {"If", "Loop", "Scan"}
"""Their bodies read values that their inputs do not name."""


def pruned(content: bytes, outputs: Collection[str]) -> bytes:
    """A serialised model with only these outputs and the nodes behind them, and no metadata."""
    model = memoryview(content)
    needed, kept = set(outputs), []
    # Nodes are stored with each one after those that it reads.
    parts = [part for graph in contents(model, GRAPH) for part in fields(graph)]
    if needed - {texts(part, _NAME)[0] for number, part, _ in parts if number == _GRAPH_OUTPUT}:
        return content  # whose session will name the output that it lacks
    for number, part, whole in reversed(parts):
        if number == _NODE:
            if needed.isdisjoint(texts(part, _OUTPUT)):
                continue
            if _WITH_BODIES.intersection(texts(part, _OP_TYPE)):
                return content
            needed.update(texts(part, _INPUT))
        elif number == _GRAPH_OUTPUT and texts(part, _NAME)[0] not in outputs:
            continue
        kept.append(whole)
    rest = [whole for number, _, whole in fields(model) if number not in (GRAPH, METADATA_PROPS)]
    return b"".join([*rest, *nested(GRAPH, reversed(kept))])
