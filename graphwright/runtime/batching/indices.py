"""Indices that are made from ``arange(batch)``, and whether each row picks from itself with them.

Exporters write ``x[arange(batch), k]`` as a GatherND of stacked indices, or as a Gather from the
flattened ``x`` at ``arange(batch) * width + k``.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

from graphwright.ir import Dim, Node, Value
from graphwright.ir.types import INT32, INT64


@dataclass(frozen=True)
class RowIndex:
    """Each item is ``stride`` times the number of its row, plus ``low`` to ``high``.

    With a ``column``, that holds only at this place along the last axis.
    """

    stride: int = 1
    low: int = 0
    high: int = 0
    column: int | None = None


def row_index(node: Node, operands: Sequence[RowIndex | None], rows: Dim) -> RowIndex | None:
    """What the result of ``node`` is, given the same for its operands."""
    if node.outputs[0].dtype not in (INT32, INT64):
        return None
    if node.kind == "Range":
        start, _, step = map(_bounds, node.inputs)
        is_counting = start == (0, 0) and step == (1, 1) and node.output.shape == (rows,)
        return RowIndex() if is_counting else None
    found = [(place, index) for place, index in enumerate(operands) if index is not None]
    if len(found) != 1:
        return None
    place, index = found[0]
    if index.column is not None:
        return index if node.kind in ("Cast", "Identity") else None
    if node.op.rearranges or node.kind in ("Cast", "Expand"):
        return index if place == 0 else None
    if node.kind == "Concat" and (node.attrs["axis"] + 1) % node.output.rank == 0:
        is_stack = all(x.shape[-1] == 1 for x in node.operands)
        return replace(index, column=place) if is_stack else None
    if node.kind in ("Add", "Mul") and (bounds := _bounds(node.inputs[1 - place])):
        low, high = bounds
        if node.kind == "Add":
            return RowIndex(index.stride, index.low + low, index.high + high)
        if low == high > 0:
            return RowIndex(index.stride * low, index.low * low, index.high * low)
    return None


def picks_own_row(node: Node, index: RowIndex, axis: int, width: int) -> bool:
    """Whether a gather keeps to each row, which has ``width`` items along ``axis`` of its data."""
    x, indices = node.inputs[:2]
    if index.stride != width or index.low < 0 or index.high >= width:
        return False
    if node.kind == "Gather":
        return index.column is None and node.attrs["axis"] % x.rank == axis
    column = 0 if indices.shape[-1] == 1 else index.column
    return node.kind == "GatherND" and not node.attrs["batch_dims"] and column == axis


def _bounds(value: Value) -> tuple[int, int] | None:
    """The least and the greatest item of integers that the graph fixes."""
    while value.dtype in (INT32, INT64):
        if value.known is not None:
            return (int(value.known.min()), int(value.known.max())) if value.known.size else None
        if (node := value.producer) is None:
            break
        if node.kind == "Range":
            start, end, step = map(_bounds, node.inputs)
            return (start[0], end[1] - 1) if start and end and step and step[0] > 0 else None
        if not (node.op.selects or (node.kind == "Cast" and value.dtype == INT64)):
            break
        value = node.inputs[0]
    return None
