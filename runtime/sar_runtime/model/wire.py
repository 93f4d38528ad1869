"""The fields of a serialised ONNX message, for a runtime that has no protobuf library."""

from collections.abc import Iterable, Iterator

from sar_runtime.errors import ModelError

GRAPH, METADATA_PROPS = 7, 14
"""Field numbers in a ModelProto."""
_SIZED = 2


def fields(message: memoryview) -> Iterator[tuple[int, memoryview, memoryview]]:
    """Each field's number, its content, and all of its bytes. A number has no content.

    The messages that are read hold no fields of fixed width.
    """
    position = 0
    while (start := position) < len(message):
        tag, position = _varint(message, position)
        value, content = _varint(message, position)
        if tag < 8 or tag & 7 not in (0, _SIZED):
            raise ModelError("it is not an ONNX file")
        position = content + value * (tag & 7 == _SIZED)
        if position > len(message):
            raise ModelError("it is cut short, or not an ONNX file")
        yield tag >> 3, message[content:position], message[start:position]


def contents(message: memoryview, number: int) -> Iterator[memoryview]:
    return (content for found, content, _ in fields(message) if found == number)


def texts(message: memoryview, number: int) -> list[str]:
    return [str(content, errors="replace") for content in contents(message, number)]


def nested(number: int, parts: Iterable[memoryview]) -> list[bytes | memoryview]:
    """The pieces of a field, numbered under 16, that holds a message of these fields."""
    parts = list(parts)
    size, head = sum(map(len, parts)), [number << 3 | _SIZED]
    while size >= 0x80:
        head.append(size & 0x7F | 0x80)
        size >>= 7
    return [bytes([*head, size]), *parts]


def _varint(message: memoryview, position: int) -> tuple[int, int]:
    value = 0
    for index, byte in enumerate(message[position : position + 10]):
        value |= (byte & 0x7F) << (7 * index)
        if byte < 0x80:
            return value, position + index + 1
    raise ModelError("it is cut short, or not an ONNX file")
