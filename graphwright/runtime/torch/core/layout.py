"""Where a tensor's items lie in its storage. Under tracing the numbers are symbolic dims."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from graphwright.ir.dims import Dim
from graphwright.ir.types import Shape


@dataclass(frozen=True)
class Layout:
    """Strides and the offset count items, not bytes."""

    shape: Shape
    strides: Shape
    offset: Dim = 0

    @staticmethod
    def dense(shape: Sequence[Dim], order: Sequence[int] | None = None) -> Layout:
        """A layout with no gaps. ``order`` lists the axes from the outermost in."""
        strides: list[Dim] = [1] * len(shape)
        step: Dim = 1
        for axis in reversed(range(len(shape)) if order is None else order):
            strides[axis], step = step, step * (1 if shape[axis] == 0 else shape[axis])
        return Layout(tuple(shape), tuple(strides))

    @property
    def is_contiguous(self) -> bool:
        dense = Layout.dense(self.shape).strides
        return 0 in self.shape or all(
            size == 1 or stride == wanted
            for size, stride, wanted in zip(self.shape, self.strides, dense)
        )
