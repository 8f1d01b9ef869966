"""How torch's ``dim`` and ``keepdim`` become the axes of an op."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from graphwright.ir import Value, op
from graphwright.runtime.tensors.core.errors import TorchError, unsupported
from graphwright.runtime.tensors.core.lowering import axis_of, lowered, map_nested
from graphwright.runtime.tensors.core.tensor import method

_NUMPY_NAMES = {"axis": "dim", "keepdims": "keepdim"}


def along_axes(function: Callable[..., Any]) -> Callable[..., Any]:
    """As ``lowered``; like torch, the result also takes NumPy's ``axis`` and ``keepdims``."""

    @functools.wraps(function)
    def call(*arguments: Any, **keywords: Any) -> Any:
        return function(*arguments, **{_NUMPY_NAMES.get(k, k): v for k, v in keywords.items()})

    return lowered(call)


def reduction(function: Callable[..., Any]) -> Callable[..., Any]:
    """``along_axes``, and a method too."""
    return method()(along_axes(function))


def one_axis(dim: Any, rank: int) -> int:
    if isinstance(dim, Value) and dim.scalar is not None:
        dim = dim.scalar
    if not isinstance(dim, list | tuple) and not hasattr(type(dim), "__index__"):
        raise unsupported("an axis must be an integer that is known while tracing")
    if isinstance(dim, list | tuple):
        raise TorchError("this function takes one dimension, not several")
    return axis_of(int(dim), rank)


def axes_of(dim: Any, rank: int) -> list[int]:
    """The axes that ``dim`` names, from the front. None or an empty list names all."""
    named = [] if dim is None else dim if isinstance(dim, list | tuple | range) else [dim]
    axes = [one_axis(each, rank) for each in named]
    if len(set(axes)) < len(axes):
        raise TorchError(f"a dimension appears twice in {list(named)}")
    return axes if axes and rank else list(range(rank))


def reduce(function: Callable[..., Value], x: Value, dim: Any, keepdim: bool) -> Value:
    """Apply one of the IR's Reduce ops."""
    axes = axes_of(dim, x.rank)
    return function(x, None if len(axes) == x.rank else axes, keepdims=bool(keepdim))


def on_axis(function: Callable[[Value, int], Any], x: Value, dim: Any) -> Any:
    """``function(x, axis)``, where a scalar counts as a vector of one item."""
    axis = one_axis(dim, x.rank)
    if x.rank:
        return function(x, axis)
    return map_nested(lambda y: op.Reshape(y, []), function(op.Reshape(x, [1]), 0))
