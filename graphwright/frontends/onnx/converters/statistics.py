"""Losses, and the scatters that take a mean."""

from __future__ import annotations

from typing import Any

from graphwright.errors import ModelError
from graphwright.frontends.onnx.registry import Call, converter
from graphwright.ir.builder import bind, op
from graphwright.ir.graph import Value
from graphwright.ir.ops.rules import cast
from graphwright.ir.types import FLOAT64, INT64, is_float


@converter("SoftmaxCrossEntropyLoss")
def cross_entropy(
    call: Call, x: Value, target: Value, weight: Value | None = None, **attrs: Any
) -> list[Value]:
    loss = op.SoftmaxCrossEntropyLoss(x, target, weight, **attrs)
    return [loss, op.LogSoftmax(x, axis=1)] if call.uses(1) else [loss]


@converter("ScatterElements", "ScatterND")
def scatter(
    call: Call, x: Value, indices: Value, updates: Value, *, reduction: str = "none", **attrs: Any
) -> Any:
    """A mean counts the original item too, and rounds integers down."""
    if reduction != "mean":
        return call.forward(x, indices, updates, reduction=reduction, **attrs)
    if not is_float(x.dtype) and x.dtype.kind not in "iu":
        raise ModelError(f"there is no mean of {x.dtype}")
    dtype = FLOAT64 if is_float(x.dtype) else x.dtype if x.dtype.itemsize == 8 else INT64

    def add(old: Value, new: Value) -> Value:
        return bind(call.op_type, old, indices, new, reduction="add", **attrs)

    counts = add(*(op.ConstantOfShape(op.Shape(v), value=dtype.type(1)) for v in (x, updates)))
    old, new = cast(x, dtype), cast(updates, dtype)
    if dtype == FLOAT64:
        return cast(add(old, new) / counts, x.dtype)
    # Dividing before adding keeps large integers from overflowing.
    shares = bind(call.op_type.replace("Scatter", "Gather"), counts, indices, **attrs)
    rests = add(old % counts, new % shares)
    return cast(add(_floored(old, counts), _floored(new, shares)) + rests / counts, x.dtype)


def _floored(a: Value, b: Value) -> Value:
    """The quotient by a positive ``b``, rounded down."""
    return a / b - cast(op.Mod(a, b, fmod=True) < 0, a.dtype)
