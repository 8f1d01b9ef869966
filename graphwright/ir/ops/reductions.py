"""Sums, extremes and softmax along axes.

A Reduce op with no ``axes`` operand reduces every axis; with an empty one it reduces none.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from graphwright.ir import dims, guards
from graphwright.ir.builder import op
from graphwright.ir.graph import Node, UnknownRank, Value
from graphwright.ir.ops.rules import (
    along_axis,
    cast,
    fresh_shape,
    item_count,
    positive_axis,
    same_shape,
    widened,
    with_size,
)
from graphwright.ir.registry import composite, primitive
from graphwright.ir.types import INT64, Array, Ints, Shape


def reduced_axes(x: Value, axes: Value | None) -> list[int] | None:
    """The axes that a Reduce op takes away, in order; None if they depend on data."""
    if axes is None:
        return list(range(x.rank))
    if axes.ints is None:
        return [] if axes.has_rank and axes.shape == (0,) else None
    return sorted({guards.axis_index(axis, x.rank) for axis in axes.ints})


def reduce_shape(x: Value, axes: Value | None, *, keepdims: bool) -> Shape:
    if axes is None and not keepdims:
        return ()
    gone = reduced_axes(x, axes)
    if gone is None:
        assert axes is not None
        if keepdims:
            return fresh_shape(x.rank)
        if item_count(axes) > 1:  # An axis that is named twice is taken away once.
            raise UnknownRank(x.name)
        return fresh_shape(x.rank - item_count(axes))
    return tuple(1 if i in gone else n for i, n in enumerate(x.shape) if keepdims or i not in gone)


def _given_axes(node: Node, _: int) -> list[int] | None:
    return reduced_axes(*node.inputs)


def reduction(name: str, **rules: Any) -> Callable[..., Any]:
    return primitive(name, shape=reduce_shape, axes=_given_axes, **rules)


def axis_tuple(x: Array, axes: Array | None) -> Ints | None:
    return None if axes is None else tuple({axis + x.ndim * (axis < 0) for axis in axes.flat})


def value_range(x: Array) -> tuple[Any, Any]:
    """The lowest and the highest value of the dtype of ``x``."""
    if x.dtype.kind in "iu":
        return np.iinfo(x.dtype).min, np.iinfo(x.dtype).max
    return (False, True) if x.dtype == bool else (-np.inf, np.inf)


@reduction("ReduceSum")
def reduce_sum(x: Array, axes: Array | None = None, *, keepdims: bool = True) -> Array:
    wide = np.float64 if x.dtype.kind == "f" else x.dtype
    return x.sum(axis_tuple(x, axes), wide, keepdims=keepdims)


@reduction("ReduceMean")
def reduce_mean(x: Array, axes: Array | None = None, *, keepdims: bool = True) -> Array:
    total = x.sum(axis_tuple(x, axes), np.float64, keepdims=keepdims)
    return total / (x.size // max(total.size, 1))


def _product_contents(node: Node) -> Array | None:
    items = node.inputs[0].dims
    if items is None or dims.product(node.output.shape) != 1:
        return None
    return np.full(node.output.shape, dims.product(items), dtype=object)


@reduction("ReduceProd", contents=_product_contents)
def reduce_prod(x: Array, axes: Array | None = None, *, keepdims: bool = True) -> Array:
    return x.prod(axis_tuple(x, axes), x.dtype, keepdims=keepdims)


@reduction("ReduceMax")
def reduce_max(x: Array, axes: Array | None = None, *, keepdims: bool = True) -> Array:
    return x.max(axis_tuple(x, axes), keepdims=keepdims, initial=value_range(x)[0])


@reduction("ReduceMin")
def reduce_min(x: Array, axes: Array | None = None, *, keepdims: bool = True) -> Array:
    return x.min(axis_tuple(x, axes), keepdims=keepdims, initial=value_range(x)[1])


def _arg_shape(x: Value, *, axis: int, keepdims: bool, **_: Any) -> Shape:
    guards.no_less(x.shape[axis], 1, "the size of the searched axis")
    return with_size(x.shape, axis, *[1] * keepdims)


@along_axis("ArgMax", shape=_arg_shape, dtype=INT64)
def arg_max(
    x: Array, *, axis: int = 0, keepdims: bool = True, select_last_index: bool = False
) -> Array:
    if select_last_index:
        return x.shape[axis] - 1 - np.flip(x, axis).argmax(axis, keepdims=keepdims)
    return x.argmax(axis, keepdims=keepdims)


@along_axis("ArgMin", shape=_arg_shape, dtype=INT64)
def arg_min(
    x: Array, *, axis: int = 0, keepdims: bool = True, select_last_index: bool = False
) -> Array:
    if select_last_index:
        return x.shape[axis] - 1 - np.flip(x, axis).argmin(axis, keepdims=keepdims)
    return x.argmin(axis, keepdims=keepdims)


def accumulate(ufunc: np.ufunc, x: Array, axis: int, exclusive: bool, reverse: bool) -> Array:
    """Running totals under ``ufunc``."""
    x = np.moveaxis(x, axis, 0)[:: -1 if reverse else 1]
    if exclusive:
        x = np.concatenate([np.full_like(x[:1], ufunc.identity), x[:-1]])
    return np.moveaxis(ufunc.accumulate(x, 0, x.dtype)[:: -1 if reverse else 1], 0, axis)


@primitive("CumSum", shape=same_shape, axes=_given_axes)
def cumsum(x: Array, axis: Array, *, exclusive: bool = False, reverse: bool = False) -> Array:
    return accumulate(np.add, x, axis.item(), exclusive, reverse)


@primitive("CumProd", shape=same_shape, axes=_given_axes)
def cumprod(x: Array, axis: Array, *, exclusive: bool = False, reverse: bool = False) -> Array:
    return accumulate(np.multiply, x, axis.item(), exclusive, reverse)


@composite("Softmax", shape=same_shape, normalize=positive_axis)
def softmax(x: Value, *, axis: int = -1) -> Value:
    wide = widened(x)
    powers = op.Exp(wide - op.ReduceMax(wide, [axis]))
    return cast(powers / op.ReduceSum(powers, [axis]), x.dtype)


@composite("LogSoftmax", shape=same_shape, normalize=positive_axis)
def log_softmax(x: Value, *, axis: int = -1) -> Value:
    """The largest item's 1 stays out of the sum, or it would swallow log-probabilities near 0."""
    wide = widened(x)
    shifted = wide - op.ReduceMax(wide, [axis])
    top = op.Cast(op.Equal(shifted, 0), to=wide.dtype)
    rest = op.ReduceSum(op.Exp(shifted) - top, [axis]) + (op.ReduceSum(top, [axis]) - 1)
    return cast(shifted - op.Log1p(rest), x.dtype)
