"""Sums, extremes and running totals along axes."""

from __future__ import annotations

from collections.abc import Sequence

from graphwright.frontends.common.tf_ops.operands import fixed_int, int64
from graphwright.ir import Value, bind, guards, op
from graphwright.ir.ops.rules import cast
from graphwright.ir.types import BOOL, INT32, INT64, DType


def reduce(kind: str, x: Value, axes: Value | Sequence[int], keepdims: bool = False) -> Value:
    """``kind`` is the IR's op, such as "ReduceSum". An axis may be named twice, or none at all."""
    known = axes.ints if isinstance(axes, Value) else list(axes)
    if known is None:
        assert isinstance(axes, Value)
        return bind(kind, x, int64(op.Reshape(axes, [-1])), keepdims=keepdims)
    if x.has_rank:
        known = sorted({guards.axis_index(axis, x.rank) for axis in known if x.rank})
    return bind(kind, x, known, keepdims=keepdims) if known else x


def mean(x: Value, axes: Value | Sequence[int], keepdims: bool = False) -> Value:
    """The mean of integers is an integer, rounded towards zero."""
    if x.dtype.kind not in "iu":
        return reduce("ReduceMean", x, axes, keepdims)
    total = reduce("ReduceSum", cast(x, INT64), axes, keepdims)
    return cast(total / op.Max(op.Size(x) / op.Max(op.Size(total), 1), 1), x.dtype)


def reduce_any(x: Value, axes: Value | Sequence[int], keepdims: bool = False) -> Value:
    return reduce("ReduceMax", cast(cast(x, BOOL), INT32), axes, keepdims) > 0


def reduce_all(x: Value, axes: Value | Sequence[int], keepdims: bool = False) -> Value:
    return ~reduce_any(~cast(x, BOOL), axes, keepdims)


def arg_extreme(kind: str, x: Value, axis: Value | int, dtype: DType = INT64) -> Value:
    """``kind`` is "ArgMax" or "ArgMin". The first of equal items wins."""
    x = cast(x, INT32) if x.dtype == BOOL else x
    return cast(bind(kind, x, axis=fixed_int(axis, "the axis"), keepdims=False), dtype)


def cumulative(
    kind: str, x: Value, axis: Value | int, *, exclusive: bool = False, reverse: bool = False
) -> Value:
    """``kind`` is "CumSum" or "CumProd"."""
    along = guards.axis_index(fixed_int(axis, "the axis"), x.rank)
    return bind(kind, x, along, exclusive=bool(exclusive), reverse=bool(reverse))
