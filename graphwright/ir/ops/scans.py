"""Running results of an associative function, in a logarithmic number of passes."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from typing import Any

from graphwright.ir.builder import op
from graphwright.ir.graph import Value
from graphwright.ir.ops import control
from graphwright.ir.ops.positions import counting
from graphwright.ir.ops.rules import cast, positions_along, positive_axis
from graphwright.ir.registry import composite
from graphwright.ir.types import BOOL, INT32, INT64, is_float

Combine = Callable[[Sequence[Value], Sequence[Value]], Sequence[Value]]
"""From the parts of an earlier and of a later result, those of both together."""


def prefix_scan(combine: Combine, parts: Sequence[Value], axis: int) -> list[Value]:
    """Each pass doubles the number of items that a result covers."""
    size, places = parts[0].shape[axis], positions_along(parts[0], axis)

    def extend(totals: Sequence[Value], reach: Any) -> list[Value]:
        before = op.Max(counting(size) - reach, 0)
        merged = combine([op.Gather(x, before, axis=axis) for x in totals], totals)
        return [op.Where(places < reach, old, new) for old, new in zip(totals, merged)]

    if isinstance(size, int):
        for doublings in range(max(size - 1, 0).bit_length()):
            parts = extend(parts, 2**doublings)
        return list(parts)

    def step(_: Value, __: Value, reach: Value, *totals: Value) -> list[Value]:
        return [op.Less(reach * 2, size), reach * 2, *extend(totals, reach)]

    return control.loop(None, True, [1, *parts], step)[1:]


def _running_extreme(x: Value, axis: int, wins: Callable[[Value, Value], Value]) -> list[Value]:
    def combine(earlier: Sequence[Value], later: Sequence[Value]) -> list[Value]:
        is_later = wins(later[0], earlier[0])
        if is_float(x.dtype):
            is_later = is_later | op.IsNaN(later[0])
        return [op.Where(is_later, new, old) for old, new in zip(earlier, later)]

    places = op.Expand(positions_along(x, axis), list(x.shape))
    values, indices = prefix_scan(combine, [cast(x, INT32) if x.dtype == BOOL else x, places], axis)
    return [cast(values, x.dtype), indices]


_EXTREME: dict[str, Any] = {
    "shape": lambda x, **_: [x.shape] * 2,
    "dtype": lambda x, **_: [x.dtype, INT64],
    "normalize": positive_axis,
    "outputs": 2,
}


@composite("CumMax", **_EXTREME)
def running_maximum(x: Value, *, axis: int = 0) -> list[Value]:
    """The maxima so far and their indices. NaN wins, and so does the last of equal items."""
    return _running_extreme(x, axis, operator.ge)


@composite("CumMin", **_EXTREME)
def running_minimum(x: Value, *, axis: int = 0) -> list[Value]:
    """The minima so far and their indices. NaN wins, and so does the last of equal items."""
    return _running_extreme(x, axis, operator.le)
