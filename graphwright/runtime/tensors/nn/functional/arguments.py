"""Conventions that many of torch's layer functions share."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Collection
from typing import Any

from graphwright.ir import Value, op
from graphwright.runtime.tensors.core.errors import TorchError, unsupported
from graphwright.runtime.tensors.core.lowering import lowered
from graphwright.runtime.tensors.core.numbers import as_dim
from graphwright.runtime.tensors.core.tensor import Tensor
from graphwright.runtime.tensors.pointwise.support import require_float

Function = Callable[..., Any]


def per_axis(given: Any, count: int, name: str) -> tuple[Any, ...]:
    """One item for each of ``count`` axes, from one for all or one for each."""
    items = tuple(given) if isinstance(given, list | tuple) else (given,)
    if len(items) not in (1, count):
        raise TorchError(f"{name} needs one item or {count}, not {len(items)}")
    return items * (count // len(items))


def fixed(given: Any, count: int, name: str) -> tuple[int, ...]:
    """As ``per_axis``, for integers that become attributes of a node."""
    items: list[Any] = [as_dim(item) for item in per_axis(given, count, name)]
    if not all(isinstance(item, int) for item in items):
        raise unsupported(f"{name} needs integers that no input decides, not {given}")
    return tuple(items)


def choice(given: str, options: Collection[str], name: str) -> str:
    if given not in options:
        raise TorchError(f"{name} is {given!r}, but must be one of {', '.join(options)}")
    return given


def floating(x: Value) -> Value:
    return require_float(x, "this function")


def batched(x: Value, count: int, function: Function) -> Any:
    """``function`` of a batch with ``count`` spatial axes, also when ``x`` is a lone sample."""
    if x.rank == count + 2:
        return function(x)
    if x.rank != count + 1:
        raise TorchError(f"the input needs {count + 1} or {count + 2} axes, not {x.rank}")
    y = function(op.Unsqueeze(x, [0]))
    return op.Squeeze(y, [0]) if isinstance(y, Value) else tuple(op.Squeeze(v, [0]) for v in y)


def in_1d_2d_3d(function: Function) -> list[Function]:
    """The three lowered forms of a function that is first told its number of spatial axes."""

    def form(count: int) -> Function:
        bound: Any = functools.partial(function, count)
        bound.__name__ = f"{function.__name__.lstrip('_')}{count}d"
        return lowered(bound)

    return [form(count) for count in (1, 2, 3)]


def writable(function: Function) -> Function:
    """Add a last parameter ``inplace``, which writes the result to the input."""
    signature = inspect.signature(function)
    flag = inspect.Parameter("inplace", inspect.Parameter.POSITIONAL_OR_KEYWORD, default=False)
    place = len(signature.parameters) - 1

    @functools.wraps(function)
    def call(input: Tensor, *arguments: Any, inplace: bool = False, **keywords: Any) -> Any:
        result = function(input, *arguments[:place], **keywords)
        is_written = inplace or any(arguments[place:])
        return input.write(result) if is_written and result is not input else result

    call.__signature__ = signature.replace(  # type: ignore[attr-defined]
        parameters=[*signature.parameters.values(), flag]
    )
    return call
