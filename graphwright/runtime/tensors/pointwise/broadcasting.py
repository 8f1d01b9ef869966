"""Bringing operands to one shape or dtype, as item-by-item functions do."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from graphwright.ir import Value, guards, op
from graphwright.runtime.tensors.core import dtypes, lowering
from graphwright.runtime.tensors.core.lowering import lowered
from graphwright.runtime.tensors.core.numbers import as_dim, integers, number
from graphwright.runtime.tensors.core.tensor import Size, Tensor

__all__ = [
    "atleast_1d", "atleast_2d", "broadcast_shapes", "broadcast_tensors", "promote_types",
    "result_type",
]  # fmt: skip


@lowered
def _common_dims(*shapes: Any) -> Any:
    if all(as_dim(size) is not None for shape in shapes for size in shape):
        return guards.broadcast_shapes(*shapes)
    probe = op.Identity(0)
    for shape in shapes:
        probe = op.Expand(probe, integers(shape))
    return probe.shape


def broadcast_shapes(*shapes: Any) -> Size:
    listed = (shape if isinstance(shape, list | tuple) else [shape] for shape in shapes)
    return Size(map(number, _common_dims(*listed)))


def broadcast_tensors(*tensors: Tensor) -> tuple[Any, ...]:
    shape = broadcast_shapes(*(x.shape for x in tensors))
    return tuple(x.expand(shape) for x in tensors)


def _at_least(rank: int) -> Callable[..., Any]:
    def widen(*tensors: Any) -> Any:
        given = tensors[0] if len(tensors) == 1 else tensors
        if isinstance(given, Tensor):
            return given if given.ndim >= rank else widen(given.unsqueeze(0))
        return tuple(map(widen, given))

    return widen


atleast_1d, atleast_2d = _at_least(1), _at_least(2)


def promote_types(type1: dtypes.dtype, type2: dtypes.dtype) -> dtypes.dtype:
    return dtypes.DTYPES[dtypes.promote_pair(type1.numpy, type2.numpy)]


@lowered
def result_type(tensor1: Value, tensor2: Value) -> dtypes.dtype:
    return dtypes.DTYPES[lowering.result_type(tensor1, tensor2)]
