"""Reading the operands that hold sizes and axes, and storing weights in the IR's layouts."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, TypeAlias
from weakref import WeakKeyDictionary

import numpy as np

from graphwright.errors import ShapeError, UnsupportedError
from graphwright.ir import Dim, Role, Value, constant, op
from graphwright.ir.builder import Builder, as_value, current
from graphwright.ir.ops.axes import transposed
from graphwright.ir.ops.rules import cast, partial_dims
from graphwright.ir.types import INT64

Item: TypeAlias = "Dim | Value"
"""An integer: a dim where that is known, and otherwise an int64 scalar."""

_STORED: WeakKeyDictionary[Builder, dict[Any, Value]] = WeakKeyDictionary()
"""The weights that were rearranged already, so that a tied weight stays one value."""


def fixed_ints(operand: Value | Sequence[int], subject: str) -> list[int]:
    """The items of an operand that must be known before the model runs."""
    if not isinstance(operand, Value):
        return list(operand)
    if operand.dtype.kind not in "iu":
        raise ShapeError(f"{subject} must hold integers, not {operand.dtype}")
    if (known := operand.ints) is None:
        raise UnsupportedError(f"{subject} must be a constant, but is computed")
    return known


def fixed_int(operand: Value | int, subject: str) -> int:
    known = fixed_ints(operand if isinstance(operand, Value) else [operand], subject)
    if len(known) != 1:
        raise ShapeError(f"{subject} must be one number, not {len(known)}")
    return known[0]


def int64(x: Value) -> Value:
    """Sizes or indices in the dtype that the IR takes, and as a constant if they are known."""
    if x.dtype.kind not in "iu":
        raise ShapeError(f"sizes and indices must be integers, not {x.dtype}")
    if x.dtype == INT64 or x.known is None:
        return cast(x, INT64)
    return constant(x.known.astype(INT64), x.role or Role.LITERAL, x.name if x.role else "")


def items(x: Value) -> list[Item]:
    """Each item of a short list of integers, or of a small matrix row by row."""
    flat = int64(x if x.rank == 1 else op.Reshape(x, [-1]))
    return [op.Gather(flat, i) if n is None else n for i, n in enumerate(partial_dims(flat))]


def vector(parts: Sequence[Item]) -> Value:
    """The inverse of ``items``."""
    if not any(isinstance(part, Value) for part in parts):
        return as_value(list(parts))
    rows = (op.Unsqueeze(x, [0]) if isinstance(x, Value) else as_value([x]) for x in parts)
    return op.Concat(*rows, axis=0)


def parameter(weight: Value, perm: Sequence[int] = (), shape: Sequence[Dim] | None = None) -> Value:
    """``weight`` reshaped and then transposed. A constant is stored so, as a parameter."""
    if weight.data is None:
        return _computed_parameter(weight, perm, shape)
    if shape is None and list(perm) == sorted(perm):
        weight.role = Role.PARAMETER
        return weight
    stored = _STORED.setdefault(current(), {})
    key = (weight, tuple(perm), None if shape is None else tuple(shape))
    if key not in stored:
        data = weight.data if shape is None else weight.data.reshape(np.array(shape, INT64))
        data = np.ascontiguousarray(data.transpose(perm) if perm else data)
        stored[key] = constant(data, Role.PARAMETER, weight.name)
    return stored[key]


def _computed_parameter(weight: Value, perm: Sequence[int], shape: Sequence[Dim] | None) -> Value:
    """Quantised integers are rearranged in the place of the floats that they stand for."""
    node = weight.made_by("DequantizeLinear")
    stays = shape is None and list(perm) == sorted(perm)
    if node is not None and not stays and not node.attrs.get("block_size"):
        steps, scale, zero = node.inputs
        per_axis = any(size != 1 for size in scale.shape)
        if steps.data is not None and not (per_axis and shape is not None):
            data = steps.data if shape is None else steps.data.reshape(np.array(shape, INT64))
            data = np.ascontiguousarray(data.transpose(perm) if perm else data)
            axis = list(perm).index(node.attrs["axis"] % steps.rank) if per_axis else 0
            moved = constant(data, steps.role or Role.BUFFER, steps.name)
            return op.DequantizeLinear(moved, scale, zero, **node.attrs | {"axis": axis})
    return transposed(weight if shape is None else op.Reshape(weight, list(shape)), perm)
