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
        return tuple(stride_order(self.shape, [self]))


def stride_order(shape: Sequence[Dim], layouts: Sequence[Layout]) -> list[int]:
    """The axes of a result from the outermost in, by the first operand that orders each pair."""
    rank, sizes = len(shape), _typical(tuple(shape))
    operands = []
    for layout in layouts:
        absent = rank - len(layout.shape)
        own = zip(layout.shape, _typical(layout.strides), shape[absent:])
        operands.append([0] * absent + [0 if n == 1 != full else s for n, s, full in own])

    def is_outside(a: int, b: int) -> bool | None:
        for strides in operands:
            if strides[a] and strides[b] and (strides[a] != strides[b] or sizes[a] > sizes[b]):
                return bool(strides[a] >= strides[b])
        return None

    order = list(reversed(range(rank)))
    for start in range(1, rank):
        moving = start
        for inner in reversed(range(start)):
            verdict = is_outside(order[inner], order[moving])
            if verdict:
                order[inner], order[moving], moving = order[moving], order[inner], inner
            elif verdict is not None:
                break
    return order[::-1]


def _typical(sizes: Shape) -> list[Any]:
    """``sizes`` as they are when every symbol is large."""
    return [dims.substitute(size, dict.fromkeys(dims.symbols(size), 2**20)) for size in sizes]
