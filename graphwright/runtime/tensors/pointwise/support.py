"""What item-by-item functions share: the stride order of results, and in-place forms."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from graphwright.ir import Value, op
from graphwright.ir.ops.rules import cast
from graphwright.ir.types import BOOL, HALVES, DType, is_float
from graphwright.runtime.tensors.core.dtypes import category
from graphwright.runtime.tensors.core.errors import TorchError
from graphwright.runtime.tensors.core.layout import Layout, stride_order
from graphwright.runtime.tensors.core.lowering import lowered, promote, result_type
from graphwright.runtime.tensors.core.squeezed import itemwise
from graphwright.runtime.tensors.core.tensor import Tensor, method
from graphwright.runtime.tensors.core.tracing import TracedStorage

Function = Callable[..., Any]
Binary = Callable[[Value, Value], Value]


def ordered_like(result: Tensor, operands: Sequence[Any]) -> Tensor:
    """A new ``result`` with the stride order of ``operands``, on which later views depend."""
    layouts = [x.layout_ for x in operands if isinstance(x, Tensor)]
    if all(layout.is_contiguous for layout in layouts):
        return result
    return in_order(result, stride_order(result.dims, layouts))


def in_order(result: Tensor, order: Sequence[int]) -> Tensor:
    """A new ``result`` whose axes lie in ``order``, from the outermost in."""
    layout = Layout.dense(result.dims, order)
    if result.is_traced:
        return Tensor.on(TracedStorage(result.value, order=tuple(order)), layout)
    return Tensor.on(np.ascontiguousarray(result.array.transpose(order)).reshape(-1), layout)


def elementwise(function: Function) -> Function:
    """As ``lowered``, for a function whose operands broadcast to its one result."""
    compute = lowered(function)

    @functools.wraps(function)
    def call(*arguments: Any, **keywords: Any) -> Tensor:
        return ordered_like(compute(*arguments, **keywords), [*arguments, *keywords.values()])

    return itemwise(call)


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

    return itemwise(call)


def pointwise(*names: str) -> Callable[[Function], Function]:
    """Make an ``elementwise`` function, with the methods ``name`` and ``name_`` for each name."""

    def define(function: Function) -> Function:
        own = names or (function.__name__,)
        function.__name__ = own[0]
        result = method(*own)(elementwise(function))
        method(*(name + "_" for name in own))(in_place(result))
        return result

    return define


def promoting(function: Binary, *names: str) -> Function:
    """A ``pointwise`` function of two operands, which ``function`` gets in one dtype."""
    return pointwise(*names)(lambda input, other: function(*promote(input, other)))


def by_dtype(on_bools: Binary, on_numbers: Binary) -> Binary:
    """One of two ops, since the IR has ops of its own for bools."""
    return lambda a, b: (on_bools if a.dtype == BOOL else on_numbers)(a, b)


def arithmetic(formula: Callable[..., Value], *operands: Any, floating: bool = False) -> Value:
    """``formula`` of promoted operands, in float32 if half precision would round a scalar."""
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
