"""Comparisons, logic, bits, and choosing by a mask."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from graphwright.ir import Value, op
from graphwright.ir.ops.rules import cast
from graphwright.ir.types import BOOL, is_float
from graphwright.runtime.tensors.core.errors import TorchError
from graphwright.runtime.tensors.core.lowering import lowered, promote
from graphwright.runtime.tensors.core.numbers import scalar
from graphwright.runtime.tensors.core.tensor import Tensor, method
from graphwright.runtime.tensors.pointwise.support import (
    Binary,
    Function,
    by_dtype,
    elementwise,
    in_place,
    numeric,
    pointwise,
    promoting,
    real,
    refuse_bool,
    truth,
)

__all__ = [
    "allclose", "bitwise_and", "bitwise_left_shift", "bitwise_not", "bitwise_or",
    "bitwise_right_shift", "bitwise_xor", "eq", "equal", "ge", "greater", "greater_equal", "gt",
    "isclose", "isfinite", "isin", "isinf", "isnan", "isneginf", "isposinf", "le", "less",
    "less_equal", "logical_and", "logical_not", "logical_or", "logical_xor", "lt", "masked_fill",
    "ne", "not_equal", "where",
]  # fmt: skip


def _ordering(function: Binary, *names: str) -> Function:
    return promoting(lambda a, b: function(numeric(a), numeric(b)), *names)


def _logical(function: Binary, name: str) -> Function:
    return pointwise(name)(lambda input, other: function(truth(input), truth(other)))


def _bits(x: Value) -> Value:
    if is_float(x.dtype):
        raise TorchError(f"bitwise operations need integers or bools, not {x.dtype}")
    return x


def _bitwise(on_bools: Binary, on_integers: Binary, name: str) -> Function:
    return promoting(by_dtype(on_bools, lambda a, b: on_integers(_bits(a), b)), name)


def _shift(direction: str, name: str) -> Function:
    return promoting(
        lambda a, b: op.BitShift(_bits(refuse_bool(a, name)), b, direction=direction), name
    )


eq = promoting(op.Equal, "eq")
ne = not_equal = promoting(lambda a, b: op.Not(op.Equal(a, b)), "ne", "not_equal")
lt = less = _ordering(op.Less, "lt", "less")
le = less_equal = _ordering(op.LessOrEqual, "le", "less_equal")
gt = greater = _ordering(op.Greater, "gt", "greater")
ge = greater_equal = _ordering(op.GreaterOrEqual, "ge", "greater_equal")

logical_and = _logical(op.And, "logical_and")
logical_or = _logical(op.Or, "logical_or")
logical_xor = _logical(op.Xor, "logical_xor")
bitwise_and = _bitwise(op.And, op.BitwiseAnd, "bitwise_and")
bitwise_or = _bitwise(op.Or, op.BitwiseOr, "bitwise_or")
bitwise_xor = _bitwise(op.Xor, op.BitwiseXor, "bitwise_xor")
bitwise_left_shift = _shift("LEFT", "bitwise_left_shift")
bitwise_right_shift = _shift("RIGHT", "bitwise_right_shift")


@pointwise()
def logical_not(input: Value) -> Value:
    return op.Not(truth(input))


@pointwise()
def bitwise_not(input: Value) -> Value:
    return op.Not(input) if input.dtype == BOOL else op.BitwiseNot(_bits(input))


def _test(function: Callable[[Value], Value], name: str) -> Function:
    return method(name)(elementwise(lambda input: function(real(input))))


isnan = _test(op.IsNaN, "isnan")
isinf = _test(op.IsInf, "isinf")
isfinite = _test(lambda x: op.Abs(x) < math.inf, "isfinite")
isposinf = _test(lambda x: op.Equal(x, math.inf), "isposinf")
isneginf = _test(lambda x: op.Equal(x, -math.inf), "isneginf")


@method()
@elementwise
def isclose(
    input: Value, other: Value, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False
) -> Value:
    a, b = promote(input, other)
    if not is_float(a.dtype) and rtol == 0 and atol == 0:
        return op.Equal(a, b)  # With any tolerance, torch compares integers as float32.
    a, b = promote(a, b, floating=True)
    gap = op.Abs(a - b)
    close = op.Equal(a, b) | ((gap < math.inf) & (gap <= atol + op.Abs(b * rtol)))
    return close | (op.IsNaN(a) & op.IsNaN(b)) if equal_nan else close


@method()
def allclose(input: Tensor, other: Tensor, *arguments: Any, **keywords: Any) -> Any:
    return isclose(input, other, *arguments, **keywords).all().item()


@method()
def equal(input: Tensor, other: Tensor) -> Any:
    if input.ndim != other.ndim or input.shape != other.shape:
        return False
    return eq(input, other).all().item()


@lowered
def isin(
    elements: Any, test_elements: Any, *, assume_unique: bool = False, invert: bool = False
) -> Value:
    x, wanted = promote(elements, test_elements)
    matches = cast(op.Equal(op.Unsqueeze(x, [-1]), op.Reshape(wanted, [-1])), np.dtype(np.int32))
    count = op.ReduceSum(matches, [-1], keepdims=False)
    return op.Equal(count, 0) if invert else count > 0


def _mask(x: Value) -> Value:
    if x.dtype != BOOL:
        raise TorchError(f"a mask must be a bool tensor, not one of {x.dtype}")
    return x


@elementwise
def _choose(condition: Value, input: Any, other: Any) -> Value:
    condition = truth(condition) if condition.dtype == np.uint8 else _mask(condition)
    return op.Where(condition, *promote(input, other))


def where(condition: Tensor, input: Any = None, other: Any = None) -> Any:
    if input is None and other is None:
        return condition.nonzero(as_tuple=True)
    return _choose(condition, input, other)


@method("where")
def _where_method(input: Tensor, condition: Tensor, other: Any) -> Tensor:
    return _choose(condition, input, other)


@method()
@lowered
def masked_fill(input: Value, mask: Value, value: Any) -> Value:
    if isinstance(value, Value) and value.rank:
        raise TorchError("masked_fill needs a number or a tensor with no axes as its value")
    if isinstance(value, float) and not math.isfinite(value) and input.dtype.kind in "iu":
        raise TorchError(f"{value} does not fit in {input.dtype}")
    return op.Where(_mask(mask), scalar(value, input.dtype), input)


method("masked_fill_")(in_place(masked_fill))
