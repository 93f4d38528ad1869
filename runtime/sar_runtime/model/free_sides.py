"""Let a graph of convolutions take images of any height and width."""

from collections.abc import Sequence

from sar_runtime.model.wire import GRAPH, fields, nested

# Field numbers in ONNX's GraphProto, and from a ValueInfoProto down to its TensorShapeProto.
_INPUT, _OUTPUT, _VALUE_INFO = 11, 12, 13
_TO_SHAPE = 2, 1, 2
_DIM = 1


def with_free_sides(content: bytes) -> bytes:
    """A serialised model whose N×C×H×W inputs and outputs state no H or W. No other shape stays."""
    parts: list[bytes | memoryview] = []
    for number, graph, whole in fields(memoryview(content)):
        if number != GRAPH:
            parts.append(whole)
            continue
        kept = (
            _freed(kind, value, _TO_SHAPE) if kind in (_INPUT, _OUTPUT) else field
            for kind, value, field in fields(graph)
            if kind != _VALUE_INFO
        )
        parts += nested(GRAPH, kept)
    return b"".join(parts)


def _freed(number: int, message: memoryview, path: Sequence[int]) -> memoryview:
    """A field whose message has a shape at the end of this path."""
    parts = [
        _freed(inner, value, path[1:]) if path and inner == path[0] else whole
        for inner, value, whole in fields(message)
    ]
    if not path:
        parts[2:] = [memoryview(b"".join(nested(_DIM, [])))] * 2
    return memoryview(b"".join(nested(number, parts)))
