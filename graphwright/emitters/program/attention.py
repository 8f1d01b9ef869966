"""Finding the parts of a decoder's attention that source says in one call."""

from __future__ import annotations

from typing import NamedTuple

from graphwright.emitters.program.literals import number
from graphwright.ir import Node, Value
from graphwright.ir.ops.slicing import Span, slice_spans


class Repeated(NamedTuple):
    """Each item of ``x`` along ``axis``, so many ``times`` in a row."""

    x: Value
    axis: int
    times: int


def repeated_items(value: Value) -> Repeated | None:
    """What ``value`` repeats by way of a new axis, as grouped-query attention does with heads."""
    merge = value.made_by("Reshape")
    spread = merge and merge.inputs[0].made_by("Expand")
    added = spread and spread.inputs[0].producer
    if not (spread and added and added.op.reshapes):
        return None
    x, narrow, wide = added.inputs[0], added.output, spread.output
    if not all(each.has_rank for each in (x, narrow, wide, value)) or wide.rank != x.rank + 1:
        return None
    for axis, size in enumerate(x.shape):
        before, count, after = x.shape[:axis], wide.shape[axis + 1], x.shape[axis + 1 :]
        shapes = [
            (*before, *middle, *after) for middle in ((size, 1), (size, count), (size * count,))
        ]
        if (
            isinstance(count, int)
            and count > 1
            and shapes == [narrow.shape, wide.shape, value.shape]
        ):
            return Repeated(x, axis, count)
    return None


def given_scale(attention: Node) -> float | None:
    """The scale of a ScaledDotProductAttention, unless it rounds to the default."""
    scale, query = attention.attrs["scale"], attention.inputs[0]
    if scale is None:
        return None
    written: float = number(scale, query.dtype)
    if query.has_rank and isinstance(features := query.shape[-1], int) and features > 0:
        return None if written == number(features**-0.5, query.dtype) else written
    return written


def rotated_half(concat: Node) -> Value | None:
    """The tensor whose halves ``concat`` swaps, negating the second, as a rotary embedding does."""
    if len(concat.inputs) != 2 or (negation := concat.inputs[0].made_by("Neg")) is None:
        return None
    first, second = concat.inputs[1].made_by("Slice"), negation.inputs[0].made_by("Slice")
    if first is None or second is None or not (x := first.inputs[0]).has_rank:
        return None
    last, size = x.rank - 1, x.shape[-1]
    if second.inputs[0] is not x or concat.attrs["axis"] not in (-1, last):
        return None
    if not isinstance(size, int) or size % 2:
        return None
    halves = [{last: Span(start, 1, size // 2)} for start in (0, size // 2)]
    return x if [slice_spans(*node.inputs) for node in (first, second)] == halves else None
