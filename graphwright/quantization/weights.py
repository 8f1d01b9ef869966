"""Weight-only quantisation: each layer reads a DequantizeLinear of its weight's codes."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from graphwright.ir import Graph, Node, Role, Value, bind, constant, op
from graphwright.ir.mapped import drop_pages, pieces
from graphwright.ir.passes.common_subexpressions import merge_common_subexpressions
from graphwright.ir.rewrite import rewrite
from graphwright.ir.types import FLOAT32, HALVES, Array
from graphwright.quantization import rounding
from graphwright.quantization.static.folding import prepared
from graphwright.quantization.static.layers import is_embedding

_CHANNEL_AXES = {"Linear": 0, "Conv": 0, "ConvTranspose": 1}
"""The axis of the output channels in each layer's weight."""


class _Stored(NamedTuple):
    operands: list[Value]
    axis: int
    block_size: int


def quantize_weights(
    graph: Graph, bits: int, advance: Callable[[int, int], object] = lambda done, total: None
) -> tuple[Graph, dict[str, float]]:
    """A copy with quantised weights, and the relative error of each by its name.

    With 4 ``bits``, embedding tables and layers with less than a block of inputs still get 8.
    ``advance`` is told how many of the weights' items are done.
    """
    graph = prepared(graph)
    uses: dict[Value, list[Node]] = {}
    for node in graph.walk():
        if (slot := _weight_slot(node)) is not None:
            uses.setdefault(node.inputs[slot], []).append(node)
    sizes = {weight: weight.data.size for weight in uses if weight.data is not None}
    stored: dict[Value, _Stored] = {}
    errors, done, total = {}, 0, sum(sizes.values())
    for weight, nodes in uses.items():
        assert weight.data is not None
        if all(np.isfinite(piece).all() for piece in pieces(weight.data)):
            stored[weight], errors[weight.name or nodes[0].label] = _store(weight, nodes, bits)
        drop_pages(weight.data)
        advance(done := done + sizes[weight], total)

    def dequantizing(node: Node) -> Value | None:
        if stored.keys().isdisjoint(node.operands):
            return None
        operands = [_dequantized(stored[x]) if x in stored else x for x in node.inputs]
        return bind(node.kind, *operands, **node.attrs)

    rewrite(graph, dequantizing, revisit=False)
    merge_common_subexpressions(graph)
    return graph, errors


def _weight_slot(node: Node) -> int | None:
    """Which operand is a weight that is worth quantising, if any."""
    is_lookup = node.kind == "Gather"
    if not is_lookup and node.kind not in _CHANNEL_AXES:
        return None
    weight = node.inputs[0 if is_lookup else 1]
    if weight.data is None or not weight.data.size or weight.dtype not in (FLOAT32, *HALVES):
        return None
    if is_lookup:
        return 0 if is_embedding(weight, node) else None
    return 1 if weight.data.size > weight.shape[_CHANNEL_AXES[node.kind]] else None


def _store(weight: Value, users: list[Node], bits: int) -> tuple[_Stored, float]:
    assert weight.data is not None
    kinds = {node.kind for node in users}
    is_deep = weight.data.shape[1] >= rounding.BLOCK
    in_blocks = bits == 4 and is_deep and kinds <= {"Linear", "Conv"}
    axis = 1 if in_blocks else _CHANNEL_AXES.get(users[0].kind, 0)
    # Blocks run along the input channels, and rows along all but the output channels.
    laid = np.moveaxis(weight.data, axis, -1 if in_blocks else 0)
    if in_blocks:
        found = rounding.in_blocks(laid.reshape(-1, laid.shape[-1]))
        arrays = [np.moveaxis(x.reshape(*laid.shape[:-1], -1), -1, axis) for x in found[:3]]
    else:
        found = rounding.by_row(laid.reshape(len(laid), -1))
        arrays = [np.moveaxis(found.codes.reshape(laid.shape), 0, axis), *found[1:3]]
    names = [weight.name and weight.name + end for end in ("", "_scale", "_zero_point")]
    operands = [_buffer(array, name) for array, name in zip(arrays, names)]
    return _Stored(operands, axis, rounding.BLOCK * in_blocks), found.error


def _buffer(array: Array, name: str) -> Value:
    return constant(np.ascontiguousarray(array), Role.BUFFER, name)


def _dequantized(weight: _Stored) -> Value:
    return op.DequantizeLinear(*weight.operands, axis=weight.axis, block_size=weight.block_size)
