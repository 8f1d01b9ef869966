"""Arithmetic on the wide unsigned dtypes, which torch can store and convert but little else.

It is done in int64. That holds every uint32, and the bits of every uint64.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from graphwright.errors import UnsupportedError
from graphwright.ir import Node, Value, bind, op
from graphwright.ir.builder import results_of
from graphwright.ir.ops.rules import cast
from graphwright.ir.types import FLOAT64, INT64

_WIDE = ("uint16", "uint32", "uint64")
_TOP_BIT = np.int64(-(2**63))
_NATIVE = {"Cast", "Concat", "Dims", "Expand", "If", "Loop", "Reshape", "Shape", "Split"}
_NATIVE |= {"ConstantOfShape", "Squeeze", "Transpose", "Unsqueeze", "BitCast"}
_ORDERING = {"Less", "LessOrEqual", "Greater", "GreaterOrEqual", "Max", "Min"}
_ORDERING |= {"ArgMax", "ArgMin", "ReduceMax", "ReduceMin", "TopK"}


def is_needed(node: Node) -> bool:
    return node.kind not in _NATIVE and any(v.dtype.name in _WIDE for v in node.operands)


def lower(node: Node) -> Any:
    """The same op in int64."""
    if not is_needed(node) or node.op.kernel is None:
        return None
    is_full = node.operands[0].dtype == np.uint64
    if is_full and node.kind in ("Pow", "ReduceMean") and node.inputs[1].dtype.kind not in "iu":
        return cast(bind(node.kind, cast(node.inputs[0], FLOAT64), node.inputs[1]), np.dtype("u8"))
    if is_full and (node.kind == "ReduceMean" or node.attrs.get("reduction") in ("max", "min")):
        raise UnsupportedError("torch has no such arithmetic on uint64")
    reorder = is_full and node.kind in _ORDERING

    def signed(value: Value | None) -> Value | None:
        if value is None or value.dtype.name not in _WIDE:
            return value
        return _reordered(cast(value, INT64)) if reorder else cast(value, INT64)

    operands = [signed(value) for value in node.inputs]
    special = _on_bits(node, *operands) if is_full else None
    results = results_of(bind(node.kind, *operands, **node.attrs) if special is None else special)
    return [
        cast(_reordered(new) if reorder and old.dtype == np.uint64 else new, old.dtype)
        for old, new in zip(node.outputs, results)
    ]


def _reordered(bits: Value) -> Value:
    """Flipping the top bit maps the unsigned order to the signed one, and back."""
    return op.BitwiseXor(bits, _TOP_BIT)


def _on_bits(node: Node, *operands: Any) -> Value | None:
    """The uint64 ops whose bits differ from those of their int64 namesakes."""
    a, b = operands[0], operands[-1]
    if node.kind == "Abs":
        return a
    if node.kind == "Sign":
        return op.Abs(op.Sign(a))
    if node.kind == "BitShift" and node.attrs["direction"] == "RIGHT":
        return _shift_right(a, b)
    if node.kind in ("Div", "Mod"):
        quotient = op.Where(b < 0, 0, _shift_right(a, 1) / b * 2)
        quotient += cast(_reordered(a - quotient * b) >= _reordered(b), INT64)
        return quotient if node.kind == "Div" else a - quotient * b
    return None


def _shift_right(bits: Value, amount: Any) -> Value:
    low = op.BitShift(op.BitwiseAnd(bits, ~_TOP_BIT), amount, direction="RIGHT")
    top = op.BitShift(cast(bits < 0, INT64), 63 - amount, direction="LEFT")
    return op.BitwiseOr(low, top)
