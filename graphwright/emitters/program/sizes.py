"""Sizes as Python integers, and tensors made from them."""

from __future__ import annotations

from typing import Any

import numpy as np

from graphwright.emitters.program.context import Context
from graphwright.emitters.program.literals import number, size_expression
from graphwright.emitters.program.tree import Expr, Items, Literal, builtins, math
from graphwright.ir import Dim, Value, dims
from graphwright.ir.types import Ints, is_float


class Sizes(Context):
    def emit_Dims(self, *tensors: Value, axes: Ints, exprs: tuple[Dim, ...], **_: Any) -> None:
        def read(symbol: str) -> Expr:
            return self.size(tensors[int(symbol)], axes[int(symbol)])

        self.define_integers(self.node.output, [size_expression(expr, read) for expr in exprs])

    def emit_Shape(self, x: Value, *, start: int, end: int | None) -> Expr | None:
        if x.has_rank and (axes := range(x.rank)[start:end]):
            self.define_integers(self.node.output, [self.size(x, axis) for axis in axes])
            return None
        shape = self.tensor(x).attribute("shape")
        shape = shape if (start, end) == (0, None) else shape[start or None : end]
        return self.shape_tensor(shape)

    def emit_ConstantOfShape(self, shape: Value, *, value: np.generic) -> Expr:
        fill = number(value.item(), value.dtype)
        if fill in (0, 1):
            factory = self.arrays.ones if fill else self.arrays.zeros
            return self.make(factory, *self.spread(shape), dtype=value.dtype)
        sizes = self.integer_list(shape)
        sizes = Items(sizes.items, is_list=False) if isinstance(sizes, Items) else sizes
        return self.make(self.arrays.full, sizes, fill, dtype=value.dtype)

    def _bound(self, value: Value) -> Expr:
        """With all its digits, since the count of a range is worked out in double precision."""
        item = self.item(value)
        return Literal(value.scalar) if isinstance(item, Literal) else self.let(item, "bound")

    def emit_Range(self, start: Value, limit: Value, delta: Value) -> Expr:
        dtype, step = start.dtype, delta.scalar
        if is_float(dtype) or step is None:
            first, last, stride = map(self._bound, (start, limit, delta))
            if is_float(dtype) and (first, stride) == (Literal(0.0), Literal(1.0)):
                return self.make(self.arrays.arange, builtins.max(math.ceil(last), 0), dtype=dtype)
            span = last - first
            count = math.ceil(span / stride) if is_float(dtype) else -((first - last) // stride)
            counter = self.make(self.arrays.arange, builtins.max(count, 0), dtype=dtype)
            return self.let(counter) * stride + first
        low, high = (start.dims, limit.dims) if step > 0 else (limit.dims, start.dims)
        bounds = [self.item(start), self.item(limit), Literal(step)]
        if not (low and high and dims.at_least(high[0], low[0])):
            # A range that runs the wrong way is empty, though not every library takes one.
            bounds[1] = (builtins.max if step > 0 else builtins.min)(bounds[0], bounds[1])
        if step == 1:
            bounds = bounds[1:2] if start.scalar == 0 else bounds[:2]
        return self.make(self.arrays.arange, *bounds, dtype=dtype)
