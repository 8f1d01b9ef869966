"""Sums and products, whole or running, and the statistics built on them."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from graphwright.ir import Value, dims, op
from graphwright.ir.ops.rules import cast, widened
from graphwright.ir.types import BOOL, FLOAT32, INT32, INT64, is_float
from graphwright.runtime.tensors.core.dtypes import numpy_dtype
from graphwright.runtime.tensors.core.numbers import scalar
from graphwright.runtime.tensors.core.squeezed import axiswise
from graphwright.runtime.tensors.core.tensor import method
from graphwright.runtime.tensors.pointwise.support import in_place, real, require_float, truth
from graphwright.runtime.tensors.reductions.support import (
    along_axes,
    axes_of,
    on_axis,
    reduce,
    reduction,
)

__all__ = [
    "all", "any", "count_nonzero", "cumprod", "cumsum", "log_softmax", "logcumsumexp", "logsumexp",
    "mean", "nanmean", "nansum", "norm", "prod", "softmax", "std", "std_mean", "sum", "var",
    "var_mean",
]  # fmt: skip


def _summable(x: Value, dtype: Any) -> Value:
    return cast(x, numpy_dtype(dtype, x.dtype if is_float(x.dtype) else INT64))


def _floats(x: Value, dtype: Any, name: str) -> Value:
    return require_float(cast(x, numpy_dtype(dtype, x.dtype)), name)


@reduction
def sum(input: Value, dim: Any = None, keepdim: bool = False, *, dtype: Any = None) -> Value:
    return reduce(op.ReduceSum, _summable(input, dtype), dim, keepdim)


@reduction
def prod(input: Value, dim: Any = None, keepdim: bool = False, *, dtype: Any = None) -> Value:
    return reduce(op.ReduceProd, _summable(input, dtype), dim, keepdim)


@reduction
def mean(input: Value, dim: Any = None, keepdim: bool = False, *, dtype: Any = None) -> Value:
    return reduce(op.ReduceMean, _floats(input, dtype, "mean"), dim, keepdim)


@method()
def nansum(input: Any, *arguments: Any, **keywords: Any) -> Any:
    return sum(input.masked_fill(input.isnan(), 0), *arguments, **keywords)


@method()
def nanmean(input: Any, dim: Any = None, keepdim: bool = False, *, dtype: Any = None) -> Any:
    return nansum(input, dim, keepdim, dtype=dtype) / sum(~input.isnan(), dim, keepdim)


@reduction
def count_nonzero(input: Value, dim: Any = None) -> Value:
    return reduce(op.ReduceSum, cast(truth(input), INT64), dim, False)


def _has_any(x: Value, dim: Any, keepdim: bool) -> Value:
    if isinstance(dim, list | tuple) and not dim:
        return x
    # Counting is right for empty tensors on every target, which a maximum is not.
    return reduce(op.ReduceSum, cast(x, INT32), dim, keepdim) > 0


def _verdict(y: Value, input: Value) -> Value:
    return cast(y, input.dtype if input.dtype == np.uint8 else BOOL)


@reduction
def any(input: Value, dim: Any = None, keepdim: bool = False) -> Value:
    return _verdict(_has_any(truth(input), dim, keepdim), input)


@reduction
def all(input: Value, dim: Any = None, keepdim: bool = False) -> Value:
    return _verdict(op.Not(_has_any(op.Not(truth(input)), dim, keepdim)), input)


def _variance(
    input: Value,
    dim: Any = None,
    unbiased: bool = True,
    keepdim: bool = False,
    *,
    correction: float | None = None,
) -> tuple[Value, Value]:
    """The variance and the mean, in at least single precision."""
    if isinstance(dim, bool):
        dim, unbiased = None, dim
    correction = int(unbiased) if correction is None else correction
    x = widened(require_float(input, "a variance"))
    centre = reduce(op.ReduceMean, x, dim, True)
    gaps = x - centre
    if correction:
        count = scalar(dims.product(x.shape[axis] for axis in axes_of(dim, x.rank)), x.dtype)
        spread = reduce(op.ReduceSum, gaps * gaps, dim, keepdim) / op.Max(count - correction, 0)
    else:
        spread = reduce(op.ReduceMean, gaps * gaps, dim, keepdim)
    return spread, op.Reshape(centre, list(spread.shape))


@reduction
def var(input: Value, *arguments: Any, **keywords: Any) -> Value:
    return cast(_variance(input, *arguments, **keywords)[0], input.dtype)


@reduction
def std(input: Value, *arguments: Any, **keywords: Any) -> Value:
    return cast(op.Sqrt(_variance(input, *arguments, **keywords)[0]), input.dtype)


@along_axes
def var_mean(input: Value, *arguments: Any, **keywords: Any) -> tuple[Value, ...]:
    return tuple(cast(y, input.dtype) for y in _variance(input, *arguments, **keywords))


@along_axes
def std_mean(input: Value, *arguments: Any, **keywords: Any) -> tuple[Value, Value]:
    spread, centre = _variance(input, *arguments, **keywords)
    return cast(op.Sqrt(spread), input.dtype), cast(centre, input.dtype)


@along_axes
def vector_norm(
    x: Value, ord: float = 2, dim: Any = None, keepdim: bool = False, *, dtype: Any = None
) -> Value:
    return p_norm(_floats(x, dtype, "a norm"), ord, dim, keepdim)


def p_norm(x: Value, ord: float, dim: Any, keepdim: bool) -> Value:
    if ord in (1, 2):
        return reduce(op.ReduceL1 if ord == 1 else op.ReduceL2, x, dim, keepdim)
    if math.isinf(ord):
        return reduce(op.ReduceMax if ord > 0 else op.ReduceMin, op.Abs(x), dim, keepdim)
    if ord == 0:
        return cast(reduce(op.ReduceSum, cast(truth(x), FLOAT32), dim, keepdim), x.dtype)
    wide = widened(x)
    total = reduce(op.ReduceSum, op.Pow(op.Abs(wide), scalar(ord, wide.dtype)), dim, keepdim)
    return cast(op.Pow(total, scalar(1 / ord, wide.dtype)), x.dtype)


@method()
def norm(input: Any, p: Any = "fro", dim: Any = None, keepdim: bool = False, **options: Any) -> Any:
    if p == "nuc":
        from graphwright.runtime.tensors.matrices import spectra

        return spectra.norm(input, p, dim, keepdim, **options)
    return vector_norm(input, 2 if p in (None, "fro") else p, dim, keepdim, **options)


@reduction
def logsumexp(input: Value, dim: Any, keepdim: bool = False) -> Value:
    return reduce(op.ReduceLogSumExp, real(input), dim, keepdim)


@reduction
def cumsum(input: Value, dim: int, *, dtype: Any = None) -> Value:
    return on_axis(op.CumSum, _summable(input, dtype), dim)


@reduction
def cumprod(input: Value, dim: int, *, dtype: Any = None) -> Value:
    return on_axis(op.CumProd, _summable(input, dtype), dim)


@reduction
def logcumsumexp(input: Value, dim: int) -> Value:
    x = require_float(input, "logcumsumexp")
    return on_axis(lambda x, axis: op.LogCumSumExp(x, axis=axis), x, dim)


@method()
@axiswise
@along_axes
def softmax(input: Value, dim: int, dtype: Any = None) -> Value:
    return on_axis(lambda x, axis: op.Softmax(x, axis=axis), _floats(input, dtype, "softmax"), dim)


@method()
@axiswise
@along_axes
def log_softmax(input: Value, dim: int, dtype: Any = None) -> Value:
    x = _floats(input, dtype, "log_softmax")
    return on_axis(lambda x, axis: op.LogSoftmax(x, axis=axis), x, dim)


method("cumsum_")(in_place(cumsum))
method("cumprod_")(in_place(cumprod))
