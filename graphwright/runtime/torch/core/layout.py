"""Where a tensor's items lie in its storage. Under tracing the numbers are symbolic dims."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from graphwright.ir import dims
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

    def is_dense(self, order: Sequence[int] | None = None) -> bool:
        """Whether the items lie with no gaps, with the axes in ``order``."""
        dense = Layout.dense(self.shape, order).strides
        return 0 in self.shape or all(
            size == 1 or stride == wanted
            for size, stride, wanted in zip(self.shape, self.strides, dense)
        )

    @property
    def is_contiguous(self) -> bool:
        return self.is_dense()

    @property
    def order(self) -> tuple[int, ...]:
        """The axes from the outermost in, as torch sorts them: a stride of 0 decides nothing."""
        shape, strides = _typical(self.shape), _typical(self.strides)
        inward = list(reversed(range(len(shape))))
        for start in range(1, len(inward)):
            moving = start
            for place in reversed(range(start)):
                a, b = inward[place], inward[moving]
                if 0 in (strides[a], strides[b]):
                    continue
                if (strides[a], shape[a]) > (strides[b], shape[b]):
                    inward[place], inward[moving], moving = b, a, place
                elif strides[a] < strides[b]:
                    break
        return tuple(reversed(inward))


def _typical(sizes: Shape) -> list[Any]:
    """``sizes`` as they are when every symbol is large."""
    return [dims.substitute(size, dict.fromkeys(dims.symbols(size), 2**20)) for size in sizes]
