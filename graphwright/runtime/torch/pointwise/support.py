"""What item-by-item functions share: the stride order of results, and in-place forms."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from graphwright.ir import Value, dims, op
from graphwright.ir.ops.rules import cast
from graphwright.ir.types import BOOL, HALVES, DType, is_float
from graphwright.runtime.torch.core.dtypes import category
from graphwright.runtime.torch.core.errors import TorchError
from graphwright.runtime.torch.core.layout import Layout
from graphwright.runtime.torch.core.lowering import lowered, promote, result_type
from graphwright.runtime.torch.core.tensor import Tensor, method
from graphwright.runtime.torch.core.tracing import TracedStorage

Function = Callable[..., Any]

_TYPICAL_SIZE = 1000
"""Stands for each symbol when strides are compared."""


def _typical(size: dims.Dim) -> Any:
    return dims.substitute(size, dict.fromkeys(dims.symbols(size), _TYPICAL_SIZE))


def stride_order(shape: Sequence[dims.Dim], layouts: Sequence[Layout]) -> list[int]:
    """The axes of a result from the outermost in. The first operand with an opinion decides."""
    rank, sizes = len(shape), [_typical(size) for size in shape]
    operands = []
    for layout in layouts:
        absent = rank - len(layout.shape)
        own = zip(layout.shape, layout.strides, shape[absent:])
        operands.append([0] * absent + [0 if n == 1 != full else _typical(s) for n, s, full in own])

    def is_outside(a: int, b: int) -> bool | None:
        for strides in operands:
            if strides[a] and strides[b] and (strides[a] != strides[b] or sizes[a] > sizes[b]):
                return bool(strides[a] >= strides[b])
        return None

    order = list(reversed(range(rank)))
    for start in range(1, rank):
        moving = start
        for inner in reversed(range(start)):
            verdict = is_outside(order[inner], order[moving])
            if verdict:
                order[inner], order[moving], moving = order[moving], order[inner], inner
            elif verdict is not None:
                break
    return order[::-1]


def ordered_like(result: Tensor, operands: Sequence[Any]) -> Tensor:
    """A new ``result`` with the stride order of ``operands``, on which later views depend."""
    layouts = [x.layout_ for x in operands if isinstance(x, Tensor)]
    if all(layout.is_contiguous for layout in layouts):
        return result
    order = stride_order(result.dims, layouts)
    layout = Layout.dense(result.dims, order)
    if result.is_traced:
        return Tensor.on(TracedStorage(result.value), layout)
    return Tensor.on(np.ascontiguousarray(result.array.transpose(order)).reshape(-1), layout)


def elementwise(function: Function) -> Function:
    """As ``lowered``, for a function whose operands broadcast to its one result."""
    compute = lowered(function)

    @functools.wraps(function)
    def call(*arguments: Any, **keywords: Any) -> Tensor:
        return ordered_like(compute(*arguments, **keywords), [*arguments, *keywords.values()])

    return call


@lowered
def _fitted(x: Value, shape: Any, dtype: DType) -> Value:
    return cast(x if x.shape == shape else op.Reshape(x, list(shape)), dtype)


def store(target: Tensor, result: Tensor) -> Tensor:
    """Write ``result`` into ``target``, if torch's rules for in-place operations allow it."""
    if category(result.numpy_dtype) > category(target.numpy_dtype):
        raise TorchError(f"a {result.dtype} result cannot be written into a {target.dtype} tensor")
    if result.ndim != target.ndim or any(
        have == 1 != need for have, need in zip(target.dims, result.dims)
    ):
        raise TorchError(
            f"a result of shape {list(result.dims)} cannot be written into a tensor of shape "
            f"{list(target.dims)}"
        )
    if (result.dims, result.dtype) != (target.dims, target.dtype):
        result = _fitted(result, target.dims, target.numpy_dtype)
    return target.write(result)


def in_place(function: Function) -> Function:
    """The form of ``function`` that writes its result into its first operand."""

    def call(input: Tensor, *arguments: Any, **keywords: Any) -> Tensor:
        return store(input, function(input, *arguments, **keywords))

    return call


def pointwise(*names: str) -> Callable[[Function], Function]:
    """Make an ``elementwise`` function, with the methods ``name`` and ``name_`` for each name."""

    def define(function: Function) -> Function:
        own = names or (function.__name__,)
        function.__name__ = own[0]
        result = method(*own)(elementwise(function))
        method(*(name + "_" for name in own))(in_place(result))
        return result

    return define


def arithmetic(formula: Callable[..., Value], *operands: Any, floating: bool = False) -> Value:
    """``formula`` of promoted operands. Half precision is left if it would round a number."""
    dtype = result_type(*operands)
    if dtype in HALVES and any(_is_rounded(x, dtype) for x in operands):
        wide = (cast(x, np.dtype("f")) if isinstance(x, Value) else x for x in operands)
        return cast(formula(*promote(*wide)), dtype)
    return formula(*promote(*operands, floating=floating))


def _is_rounded(x: Any, dtype: DType) -> bool:
    if isinstance(x, Value):
        return x.rank == 0 and x.dtype != dtype
    with np.errstate(over="ignore"):
        return not isinstance(x, int | float) or float(np.array(x).astype(dtype)) != x


def real(x: Any) -> Value:
    """``x`` as floats: integers and bools become float32."""
    return promote(x, floating=True)[0]


def truth(x: Value) -> Value:
    return cast(x, BOOL)


def numeric(x: Value) -> Value:
    """``x``, or bytes in place of bools, which the IR does not order or add."""
    return cast(x, np.dtype(np.uint8)) if x.dtype == BOOL else x


def require_float(x: Value, name: str) -> Value:
    if not is_float(x.dtype):
        raise TorchError(f"{name} needs a floating point tensor, not one of {x.dtype}")
    return x


def refuse_bool(x: Value, name: str) -> Value:
    if x.dtype == BOOL:
        raise TorchError(f"{name} is not defined for bool tensors")
    return x


def is_number(x: Any, wanted: float) -> bool:
    """Whether ``x`` is the plain Python number ``wanted``."""
    return isinstance(x, int | float) and x == wanted
