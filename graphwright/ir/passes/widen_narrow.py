"""Hold 8-bit floats and the types of under a byte in wider ones, for targets that lack them.

The lowering works backwards from each node that leaves the narrow types. Whatever made its operand
is then unused, so only a narrow input or output of the graph remains to be refused.
"""

from __future__ import annotations

import math
from typing import Any

from graphwright.ir.builder import add_node, op
from graphwright.ir.graph import Node, Role, Value, constant
from graphwright.ir.ops.narrow import (
    bit_width,
    carrier,
    is_float8,
    is_narrow,
    power_below,
    within_range,
)
from graphwright.ir.ops.rules import cast
from graphwright.ir.types import FLOAT64, INT64, DType, TensorType, finfo, iinfo, is_float


def widen_narrow(node: Node) -> list[Value] | None:
    """A cast from a narrow type, or a reading of its sizes, on wider operands."""
    if node.kind not in ("Cast", "Dims", "Shape") or _is_narrow(node.output):
        return None
    return _on_wide_operands(node) if any(map(_is_narrow, node.operands)) else None


def _is_narrow(x: Value | None) -> bool:
    return x is not None and isinstance(x.type, TensorType) and is_narrow(x.dtype)


def _on_wide_operands(node: Node) -> list[Value] | None:
    operands = [_wide(x) if x is not None and _is_narrow(x) else x for x in node.inputs]
    if operands.count(None) > node.inputs.count(None):
        return None
    return list(add_node(node.kind, operands, node.attrs).outputs)


def _wide(x: Value) -> Value | None:
    """The items of ``x`` in its carrier, if they can be had without ``x``."""
    dtype, node = carrier(x.dtype), x.producer
    if x.data is not None:
        return constant(x.data.astype(dtype), x.role or Role.BUFFER, x.name)
    if node is not None and node.op.moves_items:
        results = _on_wide_operands(node)
        return results[node.outputs.index(x)] if results else None
    if node is None or node.kind != "Cast":
        return None
    source = node.operands[0]
    wide = _wide(source) if _is_narrow(source) else source
    nearest = _nearest_float if is_float(x.dtype) else _nearest_integer
    return wide and cast(nearest(wide, x.dtype), dtype)


def _nearest_integer(x: Value, dtype: DType) -> Value:
    """Floats saturate, and integers wrap."""
    if is_float(x.dtype):
        return within_range(x, dtype)
    lowest = int(iinfo(dtype).min)
    return (cast(x, INT64) - lowest) % (1 << bit_width(dtype)) + lowest


def _nearest_float(x: Value, dtype: DType) -> Value:
    """What a cast to a narrow float gives, by arithmetic in float64."""
    limits: Any = finfo(dtype)
    x, largest = cast(x, FLOAT64), float(limits.max)
    size = op.Clip(op.Abs(x), float(limits.smallest_normal), largest)
    step = power_below(size) / 2**limits.nmant
    y = op.Round(x / step) * step
    if not is_float8(dtype):
        return op.Where(op.IsNaN(y), 0, op.Clip(y, -largest, largest))
    overflow = y * math.inf if dtype.name == "float8_e5m2" else math.nan
    return op.Where(op.Abs(y) > largest, overflow, y)
