"""Tensors from lists, numbers and arrays."""

from __future__ import annotations

import functools
from collections.abc import Iterator
from typing import Any

import numpy as np

from graphwright.ir import Value, op
from graphwright.ir.builder import as_value
from graphwright.ir.types import FLOAT32, INT64, DType
from graphwright.runtime.tensors.core import tracing
from graphwright.runtime.tensors.core.dtypes import DTYPES, promote_pair
from graphwright.runtime.tensors.core.errors import TorchError
from graphwright.runtime.tensors.core.lowering import lowered, result_type
from graphwright.runtime.tensors.core.numbers import Symbolic, as_dim, scalar
from graphwright.runtime.tensors.core.tensor import Tensor, method
from graphwright.runtime.tensors.creation.support import chosen_dtype

__all__ = ["as_tensor", "asarray", "scalar_tensor", "tensor"]


def _leaves(data: Any) -> Iterator[Any]:
    if isinstance(data, list | tuple | range):
        for item in data:
            yield from _leaves(item)
    else:
        yield data


def _shape(data: Any) -> tuple[int, ...]:
    if not isinstance(data, list | tuple | range):
        return ()
    inner = set(map(_shape, data)) or {()}
    if len(inner) > 1:
        raise TorchError("the rows of a tensor must all have the same length")
    return (len(data), *inner.pop())


def _own_dtype(item: Any) -> DType:
    if isinstance(item, Tensor):
        return item.numpy_dtype
    return item.dtype if isinstance(item, np.ndarray | np.generic) else result_type(item)


@lowered
def _assembled(items: list[Any], shape: tuple[int, ...], dtype: DType) -> Value:
    if None not in (known := [as_dim(item) for item in items]):
        return scalar(as_value(np.array(known, object).reshape(shape).tolist(), INT64), dtype)
    if not shape:
        return scalar(items[0], dtype)
    joined = op.Concat(*(op.Reshape(scalar(item, dtype), [1]) for item in items), axis=0)
    return joined if len(shape) == 1 else op.Reshape(joined, list(shape))


def tensor(data: Any, **options: Any) -> Tensor:
    """Always a copy. Lists may hold tensors of one item, and numbers that only a run decides."""
    if isinstance(data, Tensor):
        return data.to(DTYPES[chosen_dtype(options, data.numpy_dtype)], copy=True)
    items = list(_leaves(data))
    natural = functools.reduce(promote_pair, set(map(_own_dtype, items)) or [FLOAT32])
    dtype = chosen_dtype(options, natural)
    if any(isinstance(item, Tensor | Symbolic) for item in items):
        return _assembled(items, _shape(data), dtype)
    try:
        with np.errstate(over="ignore"):
            result = Tensor.from_array(np.array(data, dtype))
    except (ValueError, OverflowError) as error:
        raise TorchError(f"this data does not make a {dtype} tensor: {error}") from None
    return result if tracing.active() is None else Tensor.from_value(result.value)


def as_tensor(data: Any, dtype: Any = None, device: Any = None) -> Tensor:
    """Copies only what is not already a tensor or an array of this dtype."""
    if isinstance(data, np.ndarray):
        data = Tensor.from_array(data)
    if isinstance(data, Tensor):
        return data if dtype is None else data.to(dtype)
    return tensor(data, dtype=dtype, device=device)


def scalar_tensor(value: Any, *, dtype: Any = None, **options: Any) -> Tensor:
    return tensor(value, dtype=dtype or DTYPES[FLOAT32], **options)


@method()
def new_tensor(input: Tensor, data: Any, *, dtype: Any = None, **options: Any) -> Tensor:
    return tensor(data, dtype=dtype or input.dtype, **options)


def asarray(obj: Any, *, copy: bool | None = None, **options: Any) -> Tensor:
    options.pop("requires_grad", None)
    return (tensor if copy else as_tensor)(obj, **options)
