"""Writing a torch function once, over IR ops, for both eager use and tracing.

    @method()
    @lowered
    def softmax(x: Value, dim: int) -> Value:
        return op.Softmax(x, axis=dim)

The function sees each tensor, also inside lists and tuples, as a ``Value``, and each symbolic size
as a dim. A number that was read from a traced tensor stays a ``Symbolic``: pass sizes through
``integers`` and numbers through ``scalar`` or ``promote``. The values that it returns become new,
contiguous tensors. Eagerly, its nodes run on their NumPy kernels.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from graphwright.errors import InputError, ShapeError
from graphwright.ir import Graph, Sym, Value, building, constant, dims, op
from graphwright.ir.evaluate import evaluate
from graphwright.ir.ops.rules import cast
from graphwright.ir.types import BOOL, FLOAT32, INT64, Array, DType, is_float
from graphwright.runtime.containers import leaves
from graphwright.runtime.tensors.core import tracing
from graphwright.runtime.tensors.core.dtypes import category, promote_pair
from graphwright.runtime.tensors.core.errors import TorchError, TorchIndexError, unsupported
from graphwright.runtime.tensors.core.layout import Layout
from graphwright.runtime.tensors.core.numbers import Symbolic, scalar
from graphwright.runtime.tensors.core.tensor import Size, Tensor


def map_nested(function: Callable[[Any], Any], tree: Any) -> Any:
    """``tree`` with ``function`` applied to all that is not a list or a tuple."""
    if not isinstance(tree, list | tuple):
        return function(tree)
    items = [map_nested(function, item) for item in tree]
    if hasattr(tree, "_fields"):
        return type(tree)(*items)
    return tuple(items) if isinstance(tree, Size) else type(tree)(items)


def lowered(function: Callable[..., Any]) -> Callable[..., Any]:
    """Turn a function of values into one of tensors."""

    @functools.wraps(function)
    def call(*arguments: Any, **keywords: Any) -> Any:
        if keywords.pop("out", None) is not None:
            raise unsupported(f"graphwright's runtime has no out= for {function.__name__}")

        def apply(convert: Callable[[Any], Any]) -> Any:
            named = {key: map_nested(convert, item) for key, item in keywords.items()}
            return function(*map_nested(convert, arguments), **named)

        try:
            if tracing.active() is None:
                return _compute(apply)
            return map_nested(_traced_tensor, apply(_traced_operand))
        except (ShapeError, InputError) as error:
            raise TorchError(f"{function.__name__}: {error}") from None

    return call


def _traced_operand(x: Any) -> Any:
    if isinstance(x, Symbolic) and x.dim is not None:
        return x.dim
    return x.value if isinstance(x, Tensor) else x


def _traced_tensor(x: Any) -> Any:
    return Tensor.from_value(x) if isinstance(x, Value) else x


def _compute(apply: Callable[..., Any]) -> Any:
    graph = Graph()
    with building(graph):
        returned = apply(lambda x: constant(x.array) if isinstance(x, Tensor) else x)
    graph.set_outputs(x for x in leaves(returned) if isinstance(x, Value))
    taken = [value.data for value in graph.constants if value.data is not None]
    results = iter(evaluate(graph, []))
    return map_nested(lambda x: _own(next(results), taken) if isinstance(x, Value) else x, returned)


def _own(array: Array, taken: list[Array]) -> Tensor:
    """A contiguous tensor that shares no memory with ``taken``, to which it is added."""
    is_free = array.flags.c_contiguous and array.flags.writeable
    if not is_free or any(np.may_share_memory(array, other) for other in taken):
        array = array.copy()
    taken.append(array)
    return Tensor.on(array.reshape(-1), Layout.dense(array.shape))


def axis_of(dim: int, rank: int) -> int:
    """``dim`` counted from the front. As in torch, a scalar accepts 0 and -1."""
    rank = max(rank, 1)
    if not -rank <= dim < rank:
        raise TorchIndexError(f"dimension {dim} is out of the range [{-rank}, {rank - 1}]")
    return dim % rank


def flat(x: Value) -> Value:
    """The items of ``x`` as a vector."""
    return x if x.rank == 1 else op.Reshape(x, [dims.product(x.shape)])


def result_type(*operands: Any) -> DType:
    """torch's rule: scalar tensors, and then numbers, count only if they are of a higher kind."""
    standings: list[list[DType]] = [[], [], []]
    for x in operands:
        if isinstance(x, Value):
            standings[x.rank == 0].append(x.dtype)
        elif x is not None:
            standings[2].append(_number_dtype(x))
    winners = [functools.reduce(promote_pair, kinds) for kinds in standings if kinds]
    return max(winners, key=category)


def _number_dtype(x: Any) -> DType:
    if not isinstance(x, bool | int | float | np.generic | Sym | Symbolic):
        raise TorchError(f"a tensor or a number is needed, not {type(x).__name__}")
    if isinstance(x, Symbolic):
        return FLOAT32 if is_float(x.dtype) else x.dtype
    if isinstance(x, bool | np.bool_):
        return BOOL
    return FLOAT32 if isinstance(x, float | np.floating) else INT64


def promote(*operands: Any, floating: bool = False) -> list[Any]:
    """Values and numbers as values of their result type, which ``floating`` makes a float."""
    dtype = result_type(*operands)
    if floating and not is_float(dtype):
        dtype = FLOAT32
    return [
        None if x is None else cast(x, dtype) if isinstance(x, Value) else scalar(x, dtype)
        for x in operands
    ]
