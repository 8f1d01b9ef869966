"""Indexing by tensors: one index, mask or None for each of the leading axes."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from graphwright.errors import GraphwrightError, ShapeError
from graphwright.ir import Value, guards, op
from graphwright.ir.dims import Dim
from graphwright.ir.ops.axes import inverse_perm, transposed
from graphwright.ir.ops.rules import cast
from graphwright.ir.types import BOOL, INT64, Shape
from graphwright.runtime.tensors.basics.copies import fit
from graphwright.runtime.tensors.core.errors import TorchError, TorchIndexError
from graphwright.runtime.tensors.core.lowering import lowered
from graphwright.runtime.tensors.core.tensor import Tensor, method

__all__ = ["index_put", "index_put_"]

MASKS = (BOOL, np.dtype(np.uint8))
"""The dtypes that a subscript takes for a mask."""


def also_writing(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """Attach a function as a method, and ``name_`` as the one that writes its result in place."""

    def in_place(self: Tensor, *arguments: Any, **keywords: Any) -> Tensor:
        return self.write(function(self, *arguments, **keywords))

    method(f"{function.__name__}_")(in_place)
    return method()(function)


def positions(index: Value, size: Dim, error: type[GraphwrightError], wraps: bool = False) -> Value:
    """``index`` in int64, checked against ``size`` if both are known."""
    if index.dtype.kind != "i":
        raise error(f"indices must be integers, not {index.dtype}")
    if index.data is not None and index.data.size and isinstance(size, int):
        for end in (int(index.data.min()), int(index.data.max())):
            if not (-size if wraps else 0) <= end < size:
                raise error(f"index {end} is out of range for an axis of size {size}")
    return cast(index, INT64)


def require_dtype(source: Value, target: Value) -> None:
    if source.dtype != target.dtype:
        raise TorchError(f"{source.dtype} items cannot be put into a {target.dtype} tensor")


def true_places(mask: Value) -> list[Value]:
    """For each axis of ``mask``, the positions of its true items."""
    places = op.NonZero(mask)
    return [op.Gather(places, axis) for axis in range(places.shape[0])]


def _by_axis(x: Value, indices: Sequence[Value | None]) -> dict[int, Value]:
    """The integer index of each axis that has one."""
    found: dict[int, Value] = {}
    axis = 0
    for index in indices:
        width = index.rank if index is not None and index.dtype in MASKS else 1
        if axis + width > x.rank:
            raise TorchIndexError(f"too many indices for a tensor with {x.rank} axes")
        if index is not None and index.dtype in MASKS:
            _check_mask(index, x.shape[axis : axis + width])
            found.update(zip(range(axis, axis + width), true_places(index)))
        elif index is not None:
            found[axis] = positions(index, x.shape[axis], TorchIndexError, wraps=True)
        axis += width
    return found


def _check_mask(mask: Value, shape: Shape) -> None:
    if any(isinstance(a - b, int) and a != b for a, b in zip(mask.shape, shape)):
        raise TorchIndexError(f"a mask of shape {list(mask.shape)} does not fit {list(shape)}")


def _plan(x: Value, found: dict[int, Value]) -> tuple[list[int], Value, list[int]]:
    """How GatherND and ScatterND do the indexing.

    That is the order of axes that puts the indexed ones first, their stacked indices, and the
    order that turns what is gathered into torch's result: the axes of the indices stay in the
    place of the indexed axes if those are neighbours, and otherwise come first.
    """
    try:
        shape = guards.broadcast_shapes(*(index.shape for index in found.values()))
    except ShapeError:
        shapes = [list(index.shape) for index in found.values()]
        raise TorchIndexError(f"indices of the shapes {shapes} do not broadcast") from None
    columns = [op.Unsqueeze(fit(index, shape, INT64), [-1]) for index in found.values()]
    stacked = op.Concat(*columns, axis=-1) if columns[1:] else columns[0]
    rest = [axis for axis in range(x.rank) if axis not in found]
    before = min(found) if max(found) - min(found) < len(found) else 0
    others = list(range(len(shape), len(shape) + len(rest)))
    return [*found, *rest], stacked, [*others[:before], *range(len(shape)), *others[before:]]


@lowered
def index(x: Value, indices: Sequence[Value | None]) -> Value:
    found = _by_axis(x, indices)
    if len(found) == 1:
        [(axis, places)] = found.items()
        return op.Gather(x, places, axis=axis)
    front, stacked, order = _plan(x, found)
    return transposed(op.GatherND(transposed(x, front), stacked), order)


def _without_leading_ones(values: Value, rank: int) -> Value:
    extra = values.rank - rank
    return op.Squeeze(values, list(range(extra))) if extra > 0 else values


@also_writing
@lowered
def index_put(
    input: Value, indices: Sequence[Value | None], values: Value, accumulate: bool = False
) -> Value:
    require_dtype(values, input)
    given = [(axis, index) for axis, index in enumerate(indices) if index is not None]
    if len(given) == 1 and given[0][1].dtype == BOOL and not accumulate:
        axis, mask = given[0]
        after = input.rank - axis - mask.rank
        if after >= 0 and all(size == 1 for size in values.shape):
            # One number for all places needs no list of them, whose length depends on the data.
            _check_mask(mask, input.shape[axis:])
            mask = op.Unsqueeze(mask, list(range(-after, 0))) if after else mask
            return op.Where(mask, _without_leading_ones(values, 0), input)
    found = _by_axis(input, indices)
    front, stacked, order = _plan(input, found)
    target = transposed(input, front)
    gathered = (*stacked.shape[:-1], *target.shape[len(found) :])
    shape = tuple(gathered[axis] for axis in order)
    updates = fit(_without_leading_ones(values, len(shape)), shape, input.dtype)
    reduction = "add" if accumulate else "none"
    result = op.ScatterND(
        target, stacked, transposed(updates, inverse_perm(order)), reduction=reduction
    )
    return transposed(result, inverse_perm(front))


index_put_ = vars(Tensor)["index_put_"]
