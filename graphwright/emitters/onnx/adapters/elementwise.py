"""Arithmetic, comparisons and activations."""

from __future__ import annotations

import math
from functools import partial

import numpy as np

from graphwright.emitters.onnx.calls import NO_KERNEL, Call, Rebuild, adapter, require
from graphwright.ir import Node, Value, constant, op
from graphwright.ir.ops.rules import cast
from graphwright.ir.types import BOOL, FLOAT32, FLOAT64, INT32, INT64, is_float


@adapter("Add", "Mul", "Max", "Min")
def arithmetic(node: Node, call: Call, opset: int) -> None:
    a, b = node.inputs
    if a.dtype == BOOL:
        call.kind = "Or" if node.kind in ("Add", "Max") else "And"
    elif opset < 8 and node.kind in ("Max", "Min"):
        require(a.shape == b.shape, "broadcasting needs opset 8")


@adapter("BitwiseAnd", "BitwiseOr", "BitwiseXor", "BitwiseNot")
def bitwise(node: Node, call: Call, opset: int) -> None:
    if node.output.dtype == BOOL:
        call.kind = node.kind.removeprefix("Bitwise")


@adapter("Floor", "Ceil", "Round")
def rounding(node: Node, call: Call, opset: int) -> Rebuild | None:
    return None if is_float(node.output.dtype) else lambda: node.inputs[0]


@adapter("LessOrEqual", "GreaterOrEqual")
def inclusive_comparison(node: Node, call: Call, opset: int) -> Rebuild | None:
    if opset >= 12:
        return None
    a, b = node.inputs if node.kind == "LessOrEqual" else node.inputs[::-1]
    if is_float(a.dtype):
        return lambda: op.Not(op.Or(op.Greater(a, b), op.Or(op.IsNaN(a), op.IsNaN(b))))
    return lambda: op.Not(op.Greater(a, b))


@adapter("Equal")
def equal(node: Node, call: Call, opset: int) -> Rebuild | None:
    a, b = node.inputs
    if opset < 11 and is_float(a.dtype):
        return lambda: op.And(op.LessOrEqual(a, b), op.Not(op.Less(a, b)))
    return None


@adapter("Mod")
def remainder(node: Node, call: Call, opset: int) -> Rebuild | None:
    """ONNX Runtime has only ``fmod`` for floats, and takes that of int64 through float64."""
    (a, b), dtype = node.inputs, node.output.dtype
    if node.attrs["fmod"]:
        by_division = not is_float(dtype) and (opset < 10 or dtype.itemsize == 8)
        return (lambda: a - op.Div(a, b) * b) if by_division else None
    return partial(_floored_remainder, a, b) if is_float(dtype) or opset < 10 else None


def _floored_remainder(a: Value, b: Value) -> Value:
    rest = op.Mod(a, b, fmod=True)
    opposed = op.Or(op.And(rest < 0, b > 0), op.And(rest > 0, b < 0))
    return op.Where(opposed, rest + b, rest)


@adapter("Pow")
def power(node: Node, call: Call, opset: int) -> Rebuild | None:
    base, exponent = node.inputs
    if base.dtype == exponent.dtype:
        return None
    if opset < 12 and is_float(base.dtype):
        return lambda: cast(op.Pow(cast(base, FLOAT64), cast(exponent, FLOAT64)), base.dtype)
    if exponent.dtype in (INT32, INT64, FLOAT32, FLOAT64):
        return None
    return lambda: op.Pow(base, cast(exponent, FLOAT32 if is_float(exponent.dtype) else INT64))


@adapter("Clip")
def clip(node: Node, call: Call, opset: int) -> None:
    """ONNX's bounds are scalars, and an absent one is the largest finite number."""
    x, low, high = node.inputs
    require(all(bound.rank == 0 for bound in node.operands[1:]), "the bounds are not scalars")
    require(opset >= 12 or x.dtype != FLOAT64, NO_KERNEL)
    if opset < 11 and low and high and None not in (low.scalar, high.scalar):
        require(low.scalar <= high.scalar, "ONNX Runtime refuses bounds that cross")
    if is_float(x.dtype):
        call.inputs[1] = low or constant(np.array(-math.inf, x.dtype))
        call.inputs[2] = high or constant(np.array(math.inf, x.dtype))


@adapter("PRelu")
def prelu(node: Node, call: Call, opset: int) -> None:
    require(node.inputs[0].shape == node.output.shape, "the slope is larger than the input")


@adapter("Swish")
def swish(node: Node, call: Call, opset: int) -> None:
    require(opset == 24, "ONNX Runtime loads Swish only in the opset that introduced it")
