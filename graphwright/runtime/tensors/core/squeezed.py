"""The result of ``squeeze`` on a symbolic axis, whose number of axes only a run decides.

It is traced with the axis in place. Work that is the same with or without the axis passes it on,
and an output drops the axis in the runs where it is 1. Any other use *settles* the tensor on one
number of axes, and the graph then refuses the sizes that would give the other.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from graphwright.ir import Value, dims, op
from graphwright.ir.builder import current
from graphwright.ir.ops.control import branch
from graphwright.ir.types import DType
from graphwright.runtime.tensors.core import tracing
from graphwright.runtime.tensors.core.layout import Layout
from graphwright.runtime.tensors.core.tensor import Step, Tensor

Function = Callable[..., Any]


@dataclass(frozen=True)
class Squeeze:
    axes: tuple[int, ...]
    """The symbolic axes that go if they are 1."""
    drops: bool
    """Whether settling drops them, or keeps them."""


class Squeezed(Tensor):
    """It has no storage and no layout until something asks for them, which settles it."""

    whole: Tensor
    pending: Squeeze

    @staticmethod
    def of(whole: Tensor, squeeze: Squeeze) -> Tensor:
        trace = tracing.active()
        if trace is None or current().graph is not trace.graph:
            return _settled(whole, squeeze)
        tensor = object.__new__(Squeezed)
        vars(tensor).update(whole=whole, pending=squeeze)
        return tensor

    @property
    def numpy_dtype(self) -> DType:
        return self.whole.numpy_dtype

    @property
    def is_traced(self) -> bool:
        return True

    def __getattr__(self, name: str) -> Any:
        trace = tracing.active()
        if name not in ("_storage", "_layout") or trace is None:
            return super().__getattr__(name)
        with tracing.outermost(trace):
            settled = _settled(vars(self).pop("whole"), vars(self).pop("pending"))
        self.__class__ = Tensor  # type: ignore[assignment]
        return getattr(self.become(settled), name)


def without_axes(x: Tensor, dropped: Sequence[int]) -> Tensor:
    """The view of ``x`` without these axes, which must be 1."""
    old, axes = x.layout_, list(dropped)
    shape, strides = (
        tuple(n for axis, n in enumerate(each) if axis not in axes)
        for each in (old.shape, old.strides)
    )
    step = Step(lambda value: op.Squeeze(value, axes), lambda _, view: op.Unsqueeze(view, axes))
    return x.viewed(lambda sizes: Layout(sizes or shape, strides, old.offset), step)


def _settled(whole: Tensor, squeeze: Squeeze) -> Tensor:
    if squeeze.drops:
        return without_axes(whole, squeeze.axes)
    for size in dict.fromkeys(whole.dims[axis] for axis in squeeze.axes):
        message = f"what follows squeeze was traced with its axis kept, so it needs {size} != 1"
        op.Check(~op.Equal(size, 1), message=message)
    return whole


def output_value(x: Tensor) -> Value:
    """The value of a tensor that the model returns."""
    if not isinstance(x, Squeezed):
        return x.value
    value, axes = x.whole.value, x.pending.axes
    others = [size for axis, size in enumerate(value.shape) if axis not in axes]
    if all(size == 0 or dims.at_least(size, 2) for size in others):
        inner = value.made_by("Squeeze")
        return op.Squeeze(value if inner is None else inner.inputs[0], None)
    for axis, size in reversed([(axis, value.shape[axis]) for axis in axes]):
        value = _dropped_if_one(value, axis, size)
    return value


def _dropped_if_one(x: Value, axis: int, size: dims.Dim) -> Value:
    return branch(op.Equal(size, 1), lambda: [op.Squeeze(x, [axis])], lambda: [x])[0]


def call_unsettled(
    function: Function, arguments: Sequence[Any], keywords: Mapping[str, Any], *, last: bool = False
) -> Any:
    """Call a function that works item by item, or along the ``last`` axis of its first operand."""
    tensors = [x for x in (*arguments, *keywords.values()) if isinstance(x, Tensor)]
    first = next((x for x in tensors if isinstance(x, Squeezed)), None)
    if first is None or not _commutes(first, tensors, last):
        return function(*arguments, **keywords)

    def whole(x: Any) -> Any:
        return x.whole if isinstance(x, Squeezed) else x

    result = function(*map(whole, arguments), **{k: whole(x) for k, x in keywords.items()})
    return first if result is first.whole else Squeezed.of(result, first.pending)


def _commutes(first: Squeezed, tensors: list[Tensor], last: bool) -> bool:
    """Whether dropping the axes after the call gives the same as dropping them before."""
    shape, axes = first.whole.dims, first.pending.axes
    behind = len(shape) - 1 - max(axes)
    if last:
        weights = tensors[1:]
        are_plain = all(x.ndim <= rank for x, rank in zip(weights, (2, 1)))
        return first is tensors[0] and behind > 0 and are_plain
    # A tensor with no axes counts for less when dtypes are promoted.
    if len(axes) == len(shape) and len({x.dtype for x in tensors}) > 1:
        return False
    return all(
        (x.whole.dims, x.pending) == (shape, first.pending)
        if isinstance(x, Squeezed)
        else x.ndim <= behind
        for x in tensors
    )


def itemwise(function: Function, *, last: bool = False) -> Function:
    """Declare that a function works item by item, or along the ``last`` axis."""

    @functools.wraps(function)
    def call(*arguments: Any, **keywords: Any) -> Any:
        return call_unsettled(function, arguments, keywords, last=last)

    return call


def rowwise(function: Function) -> Function:
    return itemwise(function, last=True)


def axiswise(function: Function) -> Function:
    """Declare that a function gives one tensor, and works along ``dim``, its second argument."""

    @functools.wraps(function)
    def call(*arguments: Any, **keywords: Any) -> Any:
        dim = arguments[1] if len(arguments) > 1 else keywords.get("dim")
        if isinstance(dim, int) and dim == -1:
            return call_unsettled(function, arguments, keywords, last=True)
        return function(*arguments, **keywords)

    return call
