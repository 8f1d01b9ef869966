"""Arithmetic, comparison and logic, item by item with NumPy's broadcasting.

Max and Min take exactly two operands, and IsInf has no attributes. NaN propagates through all.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from graphwright.ir import dims
from graphwright.ir.builder import op
from graphwright.ir.dims import Dim
from graphwright.ir.graph import Node, Value
from graphwright.ir.ops.rules import broadcast_shape, mapped, same_shape, symbolic_items
from graphwright.ir.registry import composite, primitive
from graphwright.ir.types import BOOL, Array

UFUNCS: dict[str, np.ufunc] = {}
"""The ops whose kernel is just one of NumPy's."""


def unary(name: str, **rules: Any) -> Callable[..., Any]:
    return primitive(name, shape=same_shape, elementwise=True, **rules)


def binary(name: str, **rules: Any) -> Callable[..., Any]:
    return primitive(name, **{"shape": broadcast_shape, "alike": (0, 1)} | rules, elementwise=True)


def _ufunc(name: str, ufunc: np.ufunc, symbolic: Any = None, **rules: Any) -> None:
    UFUNCS[name] = ufunc
    contents = symbolic and mapped(symbolic)
    if ufunc.nin == 1:
        unary(name, contents=contents, **rules)(lambda x: ufunc(x))
    else:
        binary(name, contents=contents, **rules)(lambda a, b: ufunc(a, b))


def _less(a: Dim, b: Dim) -> bool | None:
    if dims.at_least(a, b):
        return False
    return True if dims.at_least(b, a + 1) else None


def _equal(a: Dim, b: Dim) -> bool | None:
    if a == b:
        return True
    if _less(a, b) or _less(b, a):
        return False
    # Exporters compare sizes such as 2 * n - 1 with the placeholder -1; empty tensors aside, a
    # size that grows with its symbols is never negative.
    for size, number in ((a, b), (b, a)):
        if isinstance(number, int) and number < 0:
            shifted = {name: dims.symbol(name) + 1 for name in dims.symbols(size)}
            if dims.at_least(dims.substitute(size, shifted), 0):
                return False
    return None


_ufunc("Abs", np.abs, lambda x: dims.maximum(x, -x))
_ufunc("Neg", np.negative, operator.neg)
_ufunc("Sign", np.sign, untrained=(0,))
_ufunc("Floor", np.floor, untrained=(0,))
_ufunc("Ceil", np.ceil, untrained=(0,))
_ufunc("Round", np.rint, untrained=(0,))
_ufunc("Sqrt", np.sqrt)
_ufunc("Reciprocal", np.reciprocal)
_ufunc("Exp", np.exp)
_ufunc("Log", np.log)
_ufunc("Sin", np.sin)
_ufunc("Cos", np.cos)
_ufunc("Tan", np.tan)
_ufunc("Asin", np.arcsin)
_ufunc("Acos", np.arccos)
_ufunc("Atan", np.arctan)
_ufunc("Sinh", np.sinh)
_ufunc("Cosh", np.cosh)
_ufunc("Tanh", np.tanh)
_ufunc("Asinh", np.arcsinh)
_ufunc("Acosh", np.arccosh)
_ufunc("Atanh", np.arctanh)
_ufunc("IsNaN", np.isnan, dtype=BOOL)
_ufunc("IsInf", np.isinf, dtype=BOOL)
_ufunc("Not", np.logical_not, operator.not_)
_ufunc("BitwiseNot", np.invert)

_ufunc("Add", np.add, operator.add)
_ufunc("Sub", np.subtract, operator.sub)
_ufunc("Mul", np.multiply, operator.mul)
_ufunc("Max", np.maximum, dims.maximum)
_ufunc("Min", np.minimum, dims.minimum)
_ufunc("And", np.logical_and, operator.and_)
_ufunc("Or", np.logical_or, operator.or_)
_ufunc("Xor", np.logical_xor, operator.xor)
_ufunc("BitwiseAnd", np.bitwise_and)
_ufunc("BitwiseOr", np.bitwise_or)
_ufunc("BitwiseXor", np.bitwise_xor)
_ufunc("Equal", np.equal, _equal, dtype=BOOL)
_ufunc("Less", np.less, _less, dtype=BOOL)
_ufunc("Greater", np.greater, lambda a, b: _less(b, a), dtype=BOOL)
_ufunc("LessOrEqual", np.less_equal, lambda a, b: _less(a, b + 1), dtype=BOOL)
_ufunc("GreaterOrEqual", np.greater_equal, lambda a, b: _less(b, a + 1), dtype=BOOL)


@unary("Erf")
def erf(x: Array) -> Array:
    return np.fromiter(map(math.erf, x.ravel().tolist()), np.float64, x.size).reshape(x.shape)


@unary("Sigmoid")
def sigmoid(x: Array) -> Array:
    return 1 / (1 + np.exp(-x))


def _truncating_division(a: Dim, b: Dim) -> Dim | None:
    if b == 0 or not dims.at_least(b, 0):
        return None
    if dims.at_least(a, 0):
        return a // b
    return dims.maximum(a, 0) // b - dims.maximum(-a, 0) // b


@binary("Div", contents=mapped(_truncating_division))
def divide(a: Array, b: Array) -> Array:
    """Integers are truncated towards zero."""
    if a.dtype.kind in "iu":
        return (a - np.fmod(a, b)) // b
    return a / b


def _remainder(a: Dim, b: Dim, fmod: bool) -> Dim | None:
    if b == 0 or (fmod and not (dims.at_least(a, 0) and dims.at_least(b, 0))):
        return None
    return a % b


@binary("Mod", contents=mapped(_remainder))
def remainder(a: Array, b: Array, *, fmod: bool = False) -> Array:
    """The result has the sign of ``b``, or with ``fmod`` that of ``a``."""
    return np.fmod(a, b) if fmod else np.mod(a, b)


@binary("Pow", alike=())
def power(base: Array, exponent: Array) -> Array:
    """The exponent may have any dtype; the result has that of the base."""
    if base.dtype.kind in "iu" and exponent.dtype.kind in "iu" and not (exponent < 0).any():
        return np.power(base, exponent.astype(base.dtype))
    if base.dtype.kind == "f" and exponent.dtype == base.dtype:
        return np.power(base, exponent)
    return np.power(base.astype(np.float64), exponent.astype(np.float64))


@binary("BitShift")
def bit_shift(x: Array, amount: Array, *, direction: str) -> Array:
    return np.left_shift(x, amount) if direction == "LEFT" else np.right_shift(x, amount)


def _where_contents(node: Node) -> Any:
    arrays = [symbolic_items(value) for value in node.inputs]
    if any(array is None for array in arrays):
        return None
    return np.frompyfunc(lambda c, a, b: None if c is None else a if c else b, 3, 1)(*arrays)


@primitive(
    "Where",
    shape=broadcast_shape,
    dtype=lambda _, a, __: a.dtype,
    contents=_where_contents,
    alike=(1, 2),
    elementwise=True,
    moves_items=True,
)
def where(condition: Array, a: Array, b: Array) -> Array:
    return np.where(condition, a, b)


@composite("Clip", shape=broadcast_shape, alike=(0, 1, 2), elementwise=True, untrained=(1, 2))
def clip(x: Value, low: Value | None = None, high: Value | None = None) -> Value:
    x = x if low is None else op.Max(x, low)
    return x if high is None else op.Min(x, high)
