"""Cutting the weights out of a serialised model, so that parsing it does not copy them.

Each large tensor loses its data and gains an ``external_data`` entry, keyed ``SPAN``, that says
where in the file the data lies. Small messages are passed on whole, unread.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from google.protobuf.message import DecodeError
from onnx import AttributeProto, GraphProto, ModelProto, NodeProto, TensorProto

from graphwright.emitters.weights import varint

SPAN = "graphwright.span"
LARGE = 1 << 14
"""The fewest bytes that are worth leaving in the file."""

_MAX_DEPTH = 100
_VARINT, _FIXED64, _DELIMITED, _FIXED32 = 0, 1, 2, 5
_PATHS_TO_TENSORS: dict[type, dict[int, type]] = {
    ModelProto: {ModelProto.GRAPH_FIELD_NUMBER: GraphProto},
    GraphProto: {
        GraphProto.NODE_FIELD_NUMBER: NodeProto,
        GraphProto.INITIALIZER_FIELD_NUMBER: TensorProto,
    },
    NodeProto: {NodeProto.ATTRIBUTE_FIELD_NUMBER: AttributeProto},
    AttributeProto: {
        AttributeProto.T_FIELD_NUMBER: TensorProto,
        AttributeProto.G_FIELD_NUMBER: GraphProto,
    },
}
_LIST_FIELDS = (
    AttributeProto.FLOATS_FIELD_NUMBER,
    AttributeProto.INTS_FIELD_NUMBER,
    AttributeProto.STRINGS_FIELD_NUMBER,
)
# Packed floats are laid out just as raw data is.
_DATA_FIELDS = (TensorProto.RAW_DATA_FIELD_NUMBER, TensorProto.FLOAT_DATA_FIELD_NUMBER)


class _Field(NamedTuple):
    """Offsets of a field: its tag, the length that follows, its payload and its end."""

    number: int
    start: int
    length_at: int
    payload: int
    end: int


def without_weights(data: memoryview) -> bytes:
    """The serialised model ``data``, with spans in place of its large tensors' data."""
    return _strip(data, 0, len(data), ModelProto, 0)


def _strip(data: memoryview, start: int, end: int, message: type, depth: int) -> bytes:
    if depth > _MAX_DEPTH:
        raise DecodeError("messages are nested too deeply")
    if message is TensorProto:
        return _strip_tensor(data, start, end)
    children = _PATHS_TO_TENSORS[message]
    parts: list[bytes | memoryview] = []
    for field in _fields(data, start, end):
        if message is AttributeProto and field.number in _LIST_FIELDS:
            break  # A list holds no tensor, and that of a forest has millions of fields.
        if field.end - field.payload >= LARGE and field.number in children:
            inner = _strip(data, field.payload, field.end, children[field.number], depth + 1)
            parts += [data[start : field.length_at], varint(len(inner)), inner]
            start = field.end
    return b"".join([*parts, data[start:end]])


def _strip_tensor(data: memoryview, start: int, end: int) -> bytes:
    found = (field for field in _fields(data, start, end) if field.number in _DATA_FIELDS)
    field = next(found, None)
    if field is None or field.end - field.payload < LARGE or next(found, None) is not None:
        return bytes(data[start:end])
    note = TensorProto()
    note.external_data.add(key=SPAN, value=f"{field.payload}:{field.end}")
    return b"".join([data[start : field.start], data[field.end : end], note.SerializeToString()])


def _fields(data: memoryview, position: int, end: int) -> Iterator[_Field]:
    while position < end:
        tag, length_at = _read_varint(data, position, end)
        wire_type, payload = tag & 7, length_at
        if wire_type == _DELIMITED:
            length, payload = _read_varint(data, length_at, end)
        elif wire_type == _VARINT:
            length = _read_varint(data, length_at, end)[1] - length_at
        elif wire_type in (_FIXED32, _FIXED64):
            length = 4 if wire_type == _FIXED32 else 8
        else:
            raise DecodeError("a field has an unknown type")
        if tag < 8 or payload + length > end:
            raise DecodeError("a field has no number, or runs past the end")
        yield _Field(tag >> 3, position, length_at, payload, payload + length)
        position = payload + length


def _read_varint(data: memoryview, start: int, end: int) -> tuple[int, int]:
    number = 0
    for position in range(start, min(start + 10, end)):
        byte = data[position]
        number |= (byte & 0x7F) << 7 * (position - start)
        if byte < 0x80:
            return number, position + 1
    raise DecodeError("a number runs past the end")
