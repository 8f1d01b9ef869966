"""Elementwise ops whose ONNX form differs from the IR's."""

from __future__ import annotations

from functools import reduce

import numpy as np

from graphwright.errors import ModelError
from graphwright.frontends.onnx.registry import Call, converter
from graphwright.ir.builder import bind, op
from graphwright.ir.graph import Value
from graphwright.ir.ops.rules import cast, widened


@converter("Sum", "Mean", "Max", "Min")
def variadic(call: Call, first: Value, *others: Value) -> Value:
    if call.op_type == "Mean":
        return cast(
            reduce(op.Add, map(widened, others), widened(first)) / (len(others) + 1), first.dtype
        )
    kind = "Add" if call.op_type == "Sum" else call.op_type
    return reduce(lambda a, b: bind(kind, a, b), others, first)


@converter("Clip")
def clip(
    _: Call,
    x: Value,
    low: Value | None = None,
    high: Value | None = None,
    *,
    min: float | None = None,
    max: float | None = None,
) -> Value:
    """Before opset 11 the bounds are attributes."""
    return op.Clip(x, _as_scalar(low) or min, _as_scalar(high) or max)


def _as_scalar(bound: Value | None) -> Value | None:
    """Some exporters write a bound as a vector of one item, which must not add an axis."""
    return op.Reshape(bound, []) if bound and bound.has_rank and bound.shape == (1,) else bound


@converter("Pow")
def power(_: Call, base: Value, exponent: Value) -> Value:
    known = exponent.known
    if known is not None and exponent.dtype != base.dtype:
        with np.errstate(all="ignore"):
            converted = known.astype(base.dtype)
        if np.array_equal(converted, known):
            return op.Pow(base, converted)
    return op.Pow(base, exponent)


@converter("IsInf")
def is_inf(
    _: Call, x: Value, *, detect_negative: bool = True, detect_positive: bool = True
) -> Value:
    if detect_negative and detect_positive:
        return op.IsInf(x)
    if detect_negative or detect_positive:
        return op.IsInf(x) & (x < 0 if detect_negative else x > 0)
    return op.ConstantOfShape(op.Shape(x), value=np.False_)


@converter("BitShift")
def bit_shift(_: Call, x: Value, amount: Value, *, direction: str) -> Value:
    if direction not in ("LEFT", "RIGHT"):
        raise ModelError(f"there is no direction {direction!r}")
    return op.BitShift(x, amount, direction=direction)


@converter("Gelu")
def gelu(_: Call, x: Value, *, approximate: str = "none") -> Value:
    if approximate not in ("none", "tanh"):
        raise ModelError(f"there is no approximation {approximate!r}")
    return op.Gelu(x, approximate=approximate)
