"""The layers whose weights become int8, and where each keeps its channels."""

from __future__ import annotations

import numpy as np

from graphwright.ir import Node, Role, Value
from graphwright.ir.mapped import pieces
from graphwright.ir.types import FLOAT32, Array, TensorType

LAYERS = ("Conv", "ConvTranspose", "Linear")

_NARROWEST_TABLE = 8
"""A table with shorter rows holds settings such as anchors or colours, and no embeddings."""


def is_float32(value: Value) -> bool:
    return isinstance(value.type, TensorType) and value.dtype == FLOAT32


def is_layer(node: Node) -> bool:
    """Whether it multiplies a computed float32 tensor by a stored weight."""
    if node.kind not in LAYERS:
        return False
    x, weight, *_ = node.operands
    if x.data is not None or not is_float32(x) or weight.data is None or not weight.data.size:
        return False
    return all(value.data is not None for value in node.operands[1:])


def is_embedding(table: Value, lookup: Node) -> bool:
    """Rows of whole numbers may be indices or positions, which must stay exact."""
    if table.role is not Role.PARAMETER or table.rank != 2 or lookup.attrs["axis"] % 2:
        return False
    assert table.data is not None
    is_wide = table.data.shape[1] >= _NARROWEST_TABLE
    return is_wide and any((piece != np.round(piece)).any() for piece in pieces(table.data))


def is_lookup(node: Node) -> bool:
    """Whether it picks rows from a float32 embedding table."""
    if node.kind != "Gather" or (table := node.inputs[0]).data is None or not is_float32(table):
        return False
    return is_embedding(table, node)


def weight_slot(node: Node) -> int:
    """Which operand of a layer or a lookup is its weight."""
    return int(node.kind != "Gather")


def channel_axis(layer: Node) -> int:
    """The axis of the channels in the layer's input and in its result."""
    return -1 if layer.kind == "Linear" else 1


def weight_axis(layer: Node) -> int:
    """The axis of the weight that has the output channels, or those of one group."""
    return int(layer.kind == "ConvTranspose")


def channel_count(layer: Node) -> int:
    count = layer.inputs[1].data.shape[weight_axis(layer)]
    return int(count * layer.attrs["group"] if layer.kind == "ConvTranspose" else count)


def bias_of(layer: Node) -> Array:
    """The bias, with zeros for none."""
    bias = layer.inputs[2]
    return np.zeros(channel_count(layer), FLOAT32) if bias is None else bias.data


def along(vector: Array, axis: int, rank: int) -> Array:
    """``vector``, shaped to broadcast along one axis of a tensor."""
    return vector.reshape(-1, *[1] * (rank - 1 - axis % rank))


def other_axes(axis: int, rank: int) -> tuple[int, ...]:
    return tuple(other for other in range(rank) if other != axis % rank)


def scaled_outputs(layer: Node, gains: Array) -> Array:
    """The weight with which each output channel comes out multiplied by its gain."""
    weight = layer.inputs[1].data
    if layer.kind != "ConvTranspose":
        return weight * along(gains, 0, weight.ndim)
    groups = layer.attrs["group"]
    grouped = weight.reshape(groups, len(weight) // groups, weight.shape[1], -1)
    return (grouped * gains.reshape(groups, 1, -1, 1)).reshape(weight.shape)


def layer_name(node: Node) -> str:
    """The node's name in its source, or else its weight's or its result's."""
    named = node.inputs[1] if node.kind in LAYERS else node.output
    return node.origin.name or named.name or node.kind
