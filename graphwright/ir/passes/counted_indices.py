"""A GatherND or a ScatterND whose indices only count along axes works on slices.

transformers looks up its padding mask so, with an index for every pair of positions, and torch
exports ``x[..., 0] = y`` so.
"""

from __future__ import annotations

import numpy as np

from graphwright.ir.builder import op
from graphwright.ir.graph import Node, Role, Value


def gather_as_slice(node: Node, x: Value, indices: Value) -> Value | None:
    joined = indices.made_by("Concat")
    if node.attrs["batch_dims"] or joined is None or joined.attrs["axis"] != indices.rank - 1:
        return None
    axes = [axis for column in joined.inputs if (axis := _counted_axis(column)) is not None]
    if len(axes) != len(joined.inputs) or axes != sorted(set(axes)):
        return None
    counts, grid = [indices.shape[axis] for axis in axes], range(indices.rank - 1)
    corner = op.Slice(x, [0] * len(axes), counts, list(range(len(axes))))
    sizes = [indices.shape[axis] if axis in axes else 1 for axis in grid]
    # The reshape fails where an index would have been out of range.
    placed = op.Reshape(corner, [*sizes, *x.shape[len(axes) :]], allowzero=True)
    return op.Expand(placed, list(node.output.shape))


def scatter_as_concat(node: Node) -> Value | None:
    """A ScatterND that replaces one place along an axis, as that place between its two sides."""
    if node.kind != "ScatterND" or node.attrs["reduction"] != "none":
        return None
    x, indices, updates = node.inputs
    joined = indices.made_by("Concat")
    if joined is None or not joined.attrs["axis"] == len(joined.inputs) == indices.rank - 1:
        return None
    if indices.shape[-1] != len(joined.inputs):
        return None
    places = {
        axis: _one_index(column)
        for axis, column in enumerate(joined.inputs)
        if not (_counted_axis(column) == axis and indices.shape[axis] == x.shape[axis])
        and not (_one_index(column) == 0 and indices.shape[axis] == x.shape[axis] == 1)
    }
    if len(places) != 1:
        return None
    ((axis, index),) = places.items()
    size = x.shape[axis]
    if index is None or indices.shape[axis] != 1 or not isinstance(size, int):
        return None
    if not -size <= index < size:
        return None
    index %= size
    before = [op.Slice(x, [0], [index], [axis])] if index else []
    after = [op.Slice(x, [index + 1], [size], [axis])] if index + 1 < size else []
    return op.Concat(*before, updates, *after, axis=axis)


def _one_index(column: Value) -> int | None:
    """The index that a column has throughout."""
    while (node := column.producer) is not None and (node.op.reshapes or node.kind == "Expand"):
        column = node.inputs[0]
    return None if column.role is Role.PARAMETER or column.scalar is None else int(column.scalar)


def _counted_axis(column: Value) -> int | None:
    """The axis along which one column of indices counts from 0, and is otherwise the same."""
    if column.shape[-1] != 1 or (last := column.producer) is None or not last.op.reshapes:
        return None
    grid = last.inputs[0]
    counter = spread.inputs[0] if (spread := grid.made_by("Expand")) else grid
    shape = (1,) * (grid.rank - counter.rank) + counter.shape
    long = [axis for axis, size in enumerate(shape) if size != 1]
    if grid.shape != column.shape[:-1] or len(long) != 1 or shape[long[0]] != grid.shape[long[0]]:
        return None
    return long[0] if _counts_from_zero(counter) else None


def _counts_from_zero(value: Value) -> bool:
    while (node := value.producer) is not None and node.op.reshapes:
        value = node.inputs[0]
    if value.known is not None and value.role is not Role.PARAMETER:
        return np.array_equal(value.known.ravel(), np.arange(value.known.size))
    if node is None or node.kind != "Range":
        return False
    return (node.inputs[0].scalar, node.inputs[2].scalar) == (0, 1)
