"""Stand-ins for the functions of Python that would force a number which only a run decides."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from types import BuiltinMethodType
from typing import Any

from graphwright.frontends.torch.tracer import lists
from graphwright.frontends.torch.tracer.branches import both, choose, either, truth
from graphwright.frontends.torch.tracer.loops import Counted, counted
from graphwright.frontends.torch.tracer.state import check_advance
from graphwright.ir import op
from graphwright.ir.types import BOOL, FLOAT64, INT64
from graphwright.runtime import torch
from graphwright.runtime.tensors.core import numbers, tracing
from graphwright.runtime.tensors.core.errors import TorchError, unsupported
from graphwright.runtime.tensors.core.numbers import Symbolic, number, scalar
from graphwright.runtime.tensors.core.tensor import Tensor
from graphwright.runtime.tensors.pointwise.maths import logarithm

_STAND_INS: dict[int, Callable[..., Any]] = {}
"""By the ``id`` of the original. One that returns ``NotImplemented`` leaves the call to that."""


def aware(function: Any) -> Any:
    """What to call in the place of ``function``."""
    if tracing.active() is None:
        return function
    if isinstance(function, BuiltinMethodType) and function.__name__ not in ("append", "extend"):
        lists.closed(function.__self__)
    if (stand_in := _STAND_INS.get(id(function))) is None:
        return function

    def call(*arguments: Any, **keywords: Any) -> Any:
        result = stand_in(*arguments, **keywords)
        return function(*arguments, **keywords) if result is NotImplemented else result

    return call


def item(container: Any, index: Any) -> Any:
    """``container[index]``."""
    if isinstance(container, list | tuple) and tracing.active() is not None:
        if lists.is_open(container):
            return lists.refuse() if isinstance(index, slice) else lists.item_at(container, index)
        if _is_unknown(index) and container and all(isinstance(x, Tensor) for x in container):
            return lists.item_at(container, index)
    return container[index]


def _replaces(*originals: Any) -> Callable[[Any], Any]:
    def register(stand_in: Any) -> Any:
        _STAND_INS.update(dict.fromkeys(map(id, originals), stand_in))
        return stand_in

    return register


def _as_number(x: Any) -> Any:
    if not (isinstance(x, Tensor) and x.is_traced):
        return x
    if any(isinstance(size, int) and size != 1 for size in x.dims):
        raise TorchError("only a tensor of one item can be read as a number")
    return number(x.value)


def _is_unknown(x: Any) -> bool:
    return isinstance(_as_number(x), Symbolic)


def _numeric(original: Any, symbolic: Callable[..., Any]) -> None:
    """Use ``symbolic`` when some argument is a number that only a run decides."""

    @_replaces(original)
    def call(*arguments: Any, **keywords: Any) -> Any:
        given = [_as_number(x) for x in arguments]
        is_known = not any(isinstance(x, Symbolic) for x in given)
        return (original if is_known else symbolic)(*given, **keywords)


def _on_floats(kind: str, *arguments: Any) -> Any:
    return number(getattr(op, kind)(*(scalar(x, FLOAT64) for x in arguments)))


def _log(x: Any, base: Any = None) -> Any:
    return _on_floats("Log", x) if base is None else _log(x) / _log(base)


def _range(*bounds: Any) -> Counted:
    start, stop, step = (0, *bounds, 1) if len(bounds) == 1 else (*bounds, 1)[:3]
    count = numbers.maximum(-((start - stop) // step), 0)
    return Counted(count, lambda index: index if len(bounds) == 1 else start + index * step)


_numeric(int, math.trunc)
_numeric(float, lambda x: x / 1)
_numeric(range, _range)
_numeric(divmod, lambda a, b: (a // b, a % b))
_numeric(math.log, _log)
_numeric(math.log2, lambda x: number(logarithm(scalar(x, FLOAT64), 2)))
_numeric(math.log10, lambda x: number(logarithm(scalar(x, FLOAT64), 10)))
for _rounding in (math.floor, math.ceil, math.trunc):
    _numeric(_rounding, _rounding)
for _kind in ("Sqrt", "Exp", "Sin", "Cos", "Tan", "Tanh", "Erf", "Pow", "IsNaN", "IsInf"):
    _numeric(getattr(math, _kind.lower()), functools.partial(_on_floats, _kind))
_numeric(math.fabs, functools.partial(_on_floats, "Abs"))


_replaces(bool)(lambda x=False: truth(x))


def _extreme(original: Any, pick: Callable[[Any, Any], Any]) -> None:
    def better(best: Any, other: Any) -> Any:
        if isinstance(best, Tensor) or isinstance(other, Tensor):
            wins = other > best if original is max else other < best
            return choose(wins, lambda: other, lambda: best)
        is_known = not isinstance(best, Symbolic) and not isinstance(other, Symbolic)
        return (original if is_known else pick)(best, other)

    @_replaces(original)
    def call(*arguments: Any, **keywords: Any) -> Any:
        if "key" in keywords or not arguments:
            return NotImplemented
        items = list(lists.closed(arguments[0]) if len(arguments) == 1 else arguments)
        return functools.reduce(better, items) if items else original(items, **keywords)


_extreme(max, numbers.maximum)
_extreme(min, numbers.minimum)


def _quantifier(original: Any, combine: Callable[..., Any]) -> None:
    @_replaces(original)
    def call(items: Any) -> Any:
        result = original(())
        for x in items:
            result = truth(combine(result, lambda x=x: x))
            if result is (not original(())):
                break
        return result


_quantifier(all, both)
_quantifier(any, either)


@_replaces(len)
def _len(items: Any) -> Any:
    source = counted(items)
    return NotImplemented if source is None else source.count


@_replaces(isinstance)
def _isinstance(x: Any, classes: Any) -> Any:
    if isinstance(x, Symbolic):
        return isinstance({BOOL: False, INT64: 0}.get(x.dtype, 0.0), classes)
    return NotImplemented


@_replaces(next)
def _next(iterator: Any, *default: Any) -> Any:
    check_advance(iterator)
    return NotImplemented


@_replaces(type)
def _type(x: Any, *definition: Any) -> Any:
    if isinstance(x, Symbolic):
        return {BOOL: bool, INT64: int}.get(x.dtype, float)
    return NotImplemented


@_replaces(reversed)
def _reversed(items: Any) -> Any:
    if (source := counted(items)) is None:
        return NotImplemented
    return Counted(source.count, lambda index: source.item(source.count - 1 - index))


@_replaces(enumerate)
def _enumerate(iterable: Any, start: int = 0) -> Any:
    if (source := counted(iterable)) is None:
        return NotImplemented
    return Counted(source.count, lambda index: (index + start, source.item(index)))


@_replaces(zip)
def _zip(*iterables: Any, strict: bool = False) -> Any:
    sources = [source for source in map(counted, iterables) if source is not None]
    if not sources:
        return NotImplemented
    if len(sources) < len(iterables):
        raise unsupported("zip cannot mix items whose number is fixed with others")
    count = functools.reduce(numbers.minimum, (source.count for source in sources))
    for source in sources if strict else ():
        op.Check(scalar(source.count == count, BOOL), message="zip's arguments differ in length")
    return Counted(count, lambda index: tuple(source.item(index) for source in sources))


def _joining(new_axis: bool, tensors: Any, dim: int = 0, axis: int | None = None) -> Any:
    if not lists.is_open(tensors):
        return NotImplemented
    along = dim if axis is None else axis
    joined = op.ConcatFromSequence(lists.sequence(tensors), axis=along, new_axis=new_axis)
    return Tensor.from_value(joined)


_replaces(torch.stack)(functools.partial(_joining, True))
_replaces(torch.cat)(functools.partial(_joining, False))
