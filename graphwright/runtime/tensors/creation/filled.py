"""Tensors of one repeated number, and of evenly spaced ones."""

from __future__ import annotations

import math
from functools import partial
from typing import Any

import numpy as np

from graphwright.ir import Value, op
from graphwright.ir.ops.rules import cast
from graphwright.ir.types import FLOAT32, FLOAT64, INT64, DType, is_float, is_integer
from graphwright.runtime.tensors.core import tracing
from graphwright.runtime.tensors.core.errors import TorchError
from graphwright.runtime.tensors.core.lowering import lowered, result_type
from graphwright.runtime.tensors.core.numbers import integers, scalar
from graphwright.runtime.tensors.core.tensor import Tensor, method
from graphwright.runtime.tensors.creation.support import chosen_dtype, dense, like, sizes_of

__all__ = [
    "arange", "empty", "empty_like", "eye", "full", "full_like", "linspace", "logspace",
    "ones", "ones_like", "zeros", "zeros_like",
]  # fmt: skip


@lowered
def _filled(sizes: list[Any], fill_value: Any, dtype: DType) -> Value:
    item = scalar(fill_value, dtype)
    if item.data is None:
        return op.Expand(item, integers(sizes))
    return op.ConstantOfShape(integers(sizes), value=item.data.reshape(())[()])


def full(size: Any, fill_value: Any, **options: Any) -> Tensor:
    if isinstance(fill_value, Tensor):
        fill_value = fill_value.item()
    sizes, dtype = sizes_of(size, options), chosen_dtype(options, result_type(fill_value))
    if isinstance(fill_value, float) and dtype.kind in "iu" and not math.isfinite(fill_value):
        raise TorchError(f"{fill_value} does not fit in {dtype}")
    if tracing.active() is not None:
        return _filled(sizes, fill_value, dtype)
    # The system hands out zeroed pages only once they are touched, so unwritten weights are free.
    array = np.zeros(sizes, dtype)
    if fill_value or math.copysign(1, fill_value) < 0:
        with np.errstate(over="ignore"):
            array[...] = np.array(fill_value).astype(dtype)
    return dense(array)


def zeros(*size: Any, **options: Any) -> Tensor:
    return full(sizes_of(size, options), 0.0, **options)


def ones(*size: Any, **options: Any) -> Tensor:
    return full(sizes_of(size, options), 1.0, **options)


def full_like(input: Tensor, fill_value: Any, **options: Any) -> Tensor:
    return like(full, input, fill_value, **options)


def _new(factory: Any) -> Any:
    def new(input: Tensor, *arguments: Any, dtype: Any = None, **options: Any) -> Any:
        return factory(*arguments, dtype=dtype or input.dtype, **options)

    return new


empty = zeros
zeros_like = empty_like = partial(like, zeros)
ones_like = partial(like, ones)
method("new_zeros", "new_empty")(_new(zeros))
method("new_ones")(_new(ones))
method("new_full")(_new(full))


@lowered
def arange(start: Any = 0, end: Any = None, step: Any = 1, **options: Any) -> Value:
    if end is None:
        start, end = 0, start
    is_whole = not is_float(result_type(start, end, step))
    dtype = chosen_dtype(options, INT64 if is_whole else FLOAT32)
    # torch truncates all three for int64, and only the start and the step for other integers.
    exact = INT64 if is_whole or dtype == INT64 else FLOAT64
    bounds = [scalar(x, exact) for x in (start, end, step)]
    first, last, stride = (bound.scalar for bound in bounds)
    if stride == 0 or (None not in (first, last, stride) and (last - first) * stride < 0):
        raise TorchError("arange needs a step that leads from the start to the end")
    items = op.Range(*bounds)
    if exact == FLOAT64 and is_integer(dtype):
        items = scalar(start, INT64) + op.Range(0, items.shape[0], 1) * scalar(step, INT64)
    return cast(items, dtype)


def _spaced(start: Any, end: Any, steps: Any) -> Value:
    """In float64, and measured from the nearer end so that both are met exactly."""
    first, last = scalar(start, FLOAT64), scalar(end, FLOAT64)
    places = cast(op.Range(0, scalar(steps, INT64), 1), FLOAT64)
    gaps = op.Max(scalar(steps, FLOAT64) - 1, 1)
    step = (last - first) / gaps
    return op.Where(places * 2 < gaps, first + places * step, last - (gaps - places) * step)


@lowered
def linspace(start: Any, end: Any, steps: Any, **options: Any) -> Value:
    dtype = chosen_dtype(options, FLOAT32)
    if not is_float(dtype):
        start, end = scalar(start, INT64), scalar(end, INT64)
    return cast(_spaced(start, end, steps), dtype)


@lowered
def logspace(start: Any, end: Any, steps: Any, base: float = 10.0, **options: Any) -> Value:
    powers = op.Pow(scalar(base, FLOAT64), _spaced(start, end, steps))
    return cast(powers, chosen_dtype(options, FLOAT32))


@lowered
def eye(n: Any, m: Any = None, **options: Any) -> Value:
    rows, columns = (op.Range(0, scalar(size, INT64), 1) for size in (n, n if m is None else m))
    return cast(op.Equal(op.Unsqueeze(rows, [1]), columns), chosen_dtype(options, FLOAT32))
