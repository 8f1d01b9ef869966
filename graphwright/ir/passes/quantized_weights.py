"""Store quantised weights in the layout of their use, so that a layer reads its dequantiser."""

from __future__ import annotations

from typing import Any

import numpy as np

from graphwright.ir.builder import op
from graphwright.ir.graph import Graph, Node, Role, Value, constant
from graphwright.ir.ops.quantization import is_single
from graphwright.ir.rewrite import rewrite
from graphwright.ir.types import Array


def stored_codes(value: Value) -> Node | None:
    """The DequantizeLinear that makes ``value`` from constants, unless its scales are by block."""
    node = value.made_by("DequantizeLinear")
    if node is None or node.attrs["block_size"] or any(x.data is None for x in node.operands):
        return None
    return node


def fold_quantized_weights(graph: Graph) -> bool:
    """Apply each transpose or reshape of a dequantised constant to its codes instead."""
    return rewrite(graph, _rearranged)


def _rearranged(node: Node) -> Value | None:
    if not (node.op.reshapes or node.kind == "Transpose") or not node.inputs[0].only_consumer:
        return None
    source = stored_codes(node.inputs[0])
    shape: Any = node.output.shape
    if source is None or not all(isinstance(size, int) for size in shape):
        return None
    codes, scale, zero_point = source.inputs
    if not codes.only_consumer or not codes.data.size:
        return None

    def moved(array: Array) -> Array:
        return array.reshape(shape) if node.op.reshapes else array.transpose(node.attrs["perm"])

    axis: int | None = source.attrs["axis"]
    if not is_single(scale):
        places = _places(codes.data.shape, source.attrs["axis"] % codes.rank)
        if (axis := _axis_of(moved(places), scale.data.size)) is None:
            return None
    stored = constant(moved(codes.data), codes.role or Role.BUFFER, codes.name)
    return op.DequantizeLinear(stored, scale, zero_point, **source.attrs | {"axis": axis})


def _places(shape: tuple[int, ...], axis: int) -> Array:
    """For each item, its place along ``axis``."""
    line = np.arange(shape[axis], dtype=np.int32)
    return np.broadcast_to(line.reshape(-1, *[1] * (len(shape) - 1 - axis)), shape)


def _axis_of(places: Array, count: int) -> int | None:
    """The axis along which ``places`` now count up, if there is one."""
    fitting = (axis for axis, size in enumerate(places.shape) if size == count)
    return next((x for x in fitting if np.array_equal(places, _places(places.shape, x))), None)
