"""Which weights ``--half`` stores as float16. They are widened again before anything computes."""

from __future__ import annotations

import numpy as np

from graphwright.ir import Graph, Role, Value
from graphwright.ir.infer import SMALL
from graphwright.ir.types import FLOAT16, FLOAT32, Array

_RANGE = np.finfo(FLOAT16)


def stored(value: Value, half: bool) -> Array:
    """The array to write for a constant: with ``half``, in float16 unless that would harm it.

    Single numbers and short settings, such as an epsilon or the scales of a resize, stay exact.
    So do tables of whole numbers, which may be positions.
    """
    data = value.data
    assert data is not None
    is_trained = value.role is Role.PARAMETER
    if not half or data.dtype != FLOAT32 or data.size <= (1 if is_trained else SMALL):
        return data
    largest = np.abs(data).max(initial=0, where=np.isfinite(data))
    if largest > _RANGE.max or 0 < largest < _RANGE.smallest_normal:
        return data
    narrow = data.astype(FLOAT16)
    is_whole = not is_trained and np.array_equal(data, np.round(data))
    return data if is_whole and not np.array_equal(data, narrow) else narrow


def rounded(graph: Graph) -> Graph:
    """A copy of ``graph`` with the values that its weights have after storage in float16."""
    graph = graph.copy()
    for value in graph.constants:
        value.data = stored(value, half=True).astype(value.dtype, copy=False)
    return graph
