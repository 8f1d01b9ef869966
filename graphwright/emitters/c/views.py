"""Where the items of a tensor lie, as far as that is known while the code is written."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

from graphwright.emitters.c.scalars import C_TYPES
from graphwright.ir import dims
from graphwright.ir.dims import Dim
from graphwright.ir.types import DType, Shape


def dense_strides(shape: Sequence[Dim]) -> Shape:
    return tuple(dims.product(shape[axis + 1 :]) for axis in range(len(shape)))


@dataclass(frozen=True)
class View:
    """Items at ``base + offset + sum(index * stride)``. Strides may be zero or negative.

    ``base`` is a C expression. ``slot`` names the index of the tensor that keeps the memory
    alive, and is None for a weight.
    """

    base: str
    slot: str | None
    dtype: DType
    shape: Shape
    strides: Shape
    offset: Dim = 0

    @property
    def ctype(self) -> str:
        return C_TYPES[self.dtype]

    @property
    def count(self) -> Dim:
        return dims.product(self.shape)

    @property
    def is_dense(self) -> bool:
        """Whether the items are certain to lie side by side in row-major order."""
        axes = zip(self.shape, self.strides, dense_strides(self.shape))
        return all(size == 1 or stride == dense for size, stride, dense in axes)

    def transposed(self, order: Sequence[int]) -> View:
        shape, strides = (tuple(x[axis] for axis in order) for x in (self.shape, self.strides))
        return replace(self, shape=shape, strides=strides)

    def sliced(self, axis: int, start: Dim, length: Dim, step: Dim = 1) -> View:
        shape, strides = list(self.shape), list(self.strides)
        offset = self.offset + start * strides[axis]
        shape[axis], strides[axis] = length, strides[axis] * step
        return replace(self, shape=tuple(shape), strides=tuple(strides), offset=offset)

    def broadcast(self, shape: Sequence[Dim]) -> View:
        """The view repeated to ``shape``. A symbolic size may turn out to be 1."""
        added = len(shape) - len(self.shape)
        strides: list[Dim] = [0] * added
        for size, stride, wanted in zip(self.shape, self.strides, shape[added:]):
            moves = 1 if size == wanted else dims.minimum(dims.maximum(size - 1, 0), 1)
            strides.append(stride * moves)
        return replace(self, shape=tuple(shape), strides=tuple(strides))

    def reshaped(self, shape: Sequence[Dim]) -> View | None:
        """The same items in another shape of the same count, if strides can say that."""
        if self.is_dense:
            return replace(self, shape=tuple(shape), strides=dense_strides(shape))
        (merged,) = merge_axes([self])
        runs = list(zip(merged.shape, merged.strides))
        strides: list[Dim] = []
        taken: Dim = 1
        for size in reversed(shape):
            if size == 1:
                strides.append(0)
                continue
            if not runs:
                return None
            strides.append(runs[-1][1] * taken)
            taken = taken * size
            if taken == runs[-1][0]:
                runs, taken = runs[:-1], 1
        return None if runs else replace(self, shape=tuple(shape), strides=tuple(strides[::-1]))


def merge_axes(views: Sequence[View]) -> list[View]:
    """Views of one shape with as few axes as serve them all, and at least one."""
    sizes: list[Dim] = []
    steps: list[Sequence[Dim]] = []
    for axis, size in enumerate(views[0].shape):
        if size == 1:
            continue
        strides = [view.strides[axis] for view in views]
        if steps and all(outer == inner * size for outer, inner in zip(steps[-1], strides)):
            sizes[-1], steps[-1] = sizes[-1] * size, strides
        else:
            sizes.append(size)
            steps.append(strides)
    if not sizes:
        sizes, steps = [1], [[1] * len(views)]
    return [replace(v, shape=tuple(sizes), strides=s) for v, s in zip(views, zip(*steps))]
