"""LiteRT's kernels fail on empty tensors or take a size of 0 for "all", so none is given one."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from graphwright.ir import Node, TensorType, Value, dims, op

_TAKE_EMPTY = ("Concat", "Dims", "Expand", "Reshape", "If", "Loop")
_OF_NO_ITEMS = {"MatMul": 0, "ReduceSum": 0, "ReduceProd": 1}
_OF_NO_FLOATS = {"ReduceMax": -math.inf, "ReduceMin": math.inf, "ReduceMean": math.nan}


def _is_empty(x: Value) -> bool:
    return x.has_rank and 0 in x.shape


def computes_on_nothing(node: Node) -> bool:
    """Only operands with items count: a list of axes or a fill value may well be empty."""
    if node.kind in _TAKE_EMPTY:
        return False
    operands = node.operands if node.op.elementwise else node.operands[:1]
    return any(map(_is_empty, operands + node.outputs))


def without_empty_tensors(node: Node) -> Any:
    """What the node gives follows from its sizes alone."""
    if not computes_on_nothing(node) or not all(
        isinstance(y.type, TensorType) for y in node.outputs
    ):
        return None
    x, y = node.inputs[0], node.output
    if any(dims.depends_on_data(size) for result in node.outputs for size in result.shape):
        return None
    if all(map(_is_empty, node.outputs)):
        return [op.Expand(np.zeros((), v.dtype), list(v.shape)) for v in node.outputs]
    fill: Any = (_OF_NO_ITEMS | (_OF_NO_FLOATS if y.dtype.kind == "f" else {})).get(node.kind)
    if node.kind == "Pad" and node.attrs["mode"] == "constant":
        fill = node.inputs[2] or 0
    if fill is None or not _is_empty(x):
        return None
    return op.Expand(fill if isinstance(fill, Value) else y.dtype.type(fill), list(y.shape))
