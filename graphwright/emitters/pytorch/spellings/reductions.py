"""Reductions and running totals."""

from __future__ import annotations

from typing import Any

import numpy as np

from graphwright.emitters.program.context import on_floats
from graphwright.emitters.program.literals import from_end, unless
from graphwright.emitters.program.tree import Expr, Global, builtins, helpers
from graphwright.emitters.pytorch.context import TorchContext, computed_in, torch_dtype
from graphwright.ir import Node, Value, dims, op
from graphwright.ir.ops.reductions import reduced_axes, value_range
from graphwright.ir.types import BOOL, FLOAT64, INT32, INT64, is_float


def _own_dtype(x: Value) -> Expr | None:
    """Sums and products of narrow integers come out as int64 unless torch is told otherwise."""
    return None if is_float(x.dtype) or x.dtype == INT64 else torch_dtype(x.dtype)


def _may_vanish(size: dims.Dim) -> bool:
    """Whether data can make it zero, or a long input can, as in ``x[-3:99]``."""
    if dims.depends_on_data(size):
        return not dims.at_least(size, 1)
    return size != 0 and dims.substitute(size, dict.fromkeys(dims.symbols(size), 2**31)) == 0


def _vanishing_axes(node: Node) -> list[int]:
    """The reduced axes that may turn out to have no items, which ``amax`` refuses."""
    return [i for i in reduced_axes(*node.inputs) or [] if _may_vanish(node.inputs[0].shape[i])]


def _has_items(node: Node) -> bool:
    x = node.inputs[0]
    return not x.has_rank or not (0 in x.shape or _vanishing_axes(node))


def _extreme_of_nothing(node: Node) -> Value:
    x = node.inputs[0]
    extreme = value_range(np.empty(0, x.dtype))[node.kind == "ReduceMin"]
    if axes := _vanishing_axes(node):
        padded = op.Pad(x, [0] * len(axes) + [1] * len(axes), np.array(extreme, x.dtype), axes)
        return getattr(op, node.kind)(padded, *node.inputs[1:], **node.attrs)
    shape = op.Shape(op.ReduceSum(*node.inputs, **node.attrs))
    return op.ConstantOfShape(shape, value=x.dtype.type(extreme))


class Reductions(TorchContext):
    supports_ReduceMean = staticmethod(on_floats)
    lower_ReduceMean = staticmethod(computed_in(FLOAT64))
    supports_ReduceMax = supports_ReduceMin = staticmethod(_has_items)
    lower_ReduceMax = lower_ReduceMin = staticmethod(_extreme_of_nothing)
    supports_ArgMax = supports_ArgMin = staticmethod(lambda node: node.inputs[0].dtype != BOOL)
    lower_ArgMax = lower_ArgMin = staticmethod(computed_in(INT32))

    def _reduce(self, x: Value, axes: Value | None, *, keepdims: bool) -> Expr:
        y, keepdim = self.tensor(x), unless(False, bool(keepdims))
        name = self.node.kind.removeprefix("Reduce").lower()
        name = f"a{name}" if name in ("max", "min") else name
        dtype = _own_dtype(x) if name in ("sum", "prod") else None
        if axes is None and not keepdims:
            return y.method(name, dtype=dtype)
        if axes is None and not x.has_rank:
            every = builtins.range(y.attribute("ndim"))
            return helpers.reduce_axes(Global("torch", name), y, every, keepdim=keepdim)
        named = reduced_axes(x, axes) if x.has_rank or axes is None else axes.ints
        if named == []:
            return y
        if named is None or (name == "prod" and len(named) > 1):
            listed = named if axes is None else self.integer_list(axes)
            return helpers.reduce_axes(Global("torch", name), y, listed, keepdim=keepdim)
        dim = from_end(named[0], x) if len(named) == 1 else tuple(named)
        return y.method(name, dim, keepdim=keepdim, dtype=dtype)

    emit_ReduceSum = emit_ReduceMean = emit_ReduceProd = emit_ReduceMax = emit_ReduceMin = _reduce

    def _search(self, x: Value, *, axis: int, keepdims: bool, select_last_index: bool) -> Expr:
        y, dim = self.tensor(x), from_end(axis, x)
        y = y.method("flip", dim) if select_last_index else y
        found = y.method(self.node.kind.lower(), dim, keepdim=unless(False, bool(keepdims)))
        return self.size(x, axis) - 1 - found if select_last_index else found

    emit_ArgMax = emit_ArgMin = _search

    def _accumulate(self, x: Value, axis: Value, **attrs: Any) -> Expr:
        y, name = self.tensor(x), self.node.kind.lower()
        dim = self.number(axis) or self.let(self.item(axis), "dim")
        y = y.method("flip", dim) if attrs["reverse"] else y
        y = helpers.shift_in(y, dim, int(name == "cumprod")) if attrs["exclusive"] else y
        y = y.method(name, dim, dtype=_own_dtype(x))
        return y.method("flip", dim) if attrs["reverse"] else y

    emit_CumSum = emit_CumProd = _accumulate
