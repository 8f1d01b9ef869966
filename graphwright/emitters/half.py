"""Which weights ``--half`` stores as float16. They are widened again before anything computes."""

from __future__ import annotations

import numpy as np

from graphwright.ir import Role, Value
from graphwright.ir.infer import SMALL
from graphwright.ir.mapped import pieces
from graphwright.ir.ops.trees import is_read_by_trees
from graphwright.ir.types import FLOAT16, FLOAT32, Array

_RANGE = np.finfo(FLOAT16)


def stored(value: Value, half: bool) -> Array:
    """The array to write for a constant: with ``half``, in float16 unless that would harm it.

    Single numbers and short settings, such as an epsilon or the scales of a resize, stay exact.
    So do tables of whole numbers, which may be positions, and decision trees
    with the scalers before them.
    """
    data = value.data
    assert data is not None
    is_trained = value.role is Role.PARAMETER
    if not half or data.dtype != FLOAT32 or data.size <= (1 if is_trained else SMALL):
        return data
    if is_read_by_trees(value):
        return data
    axes = np.argsort(data.strides)[::-1]  # Go through a transposed weight as it lies in memory.
    laid, items = data.transpose(axes), np.empty(data.size, FLOAT16)
    largest, is_whole, is_exact, done = 0.0, not is_trained, True, 0
    for piece in pieces(laid):
        largest = max(largest, np.abs(piece).max(initial=0, where=np.isfinite(piece)))
        if largest > _RANGE.max:
            return data
        items[done : done + piece.size] = narrowed = piece.astype(FLOAT16).reshape(-1)
        is_whole = is_whole and np.array_equal(piece, np.round(piece))
        is_exact = is_exact and is_whole and np.array_equal(piece.reshape(-1), narrowed)
        done += piece.size
    is_harmed = 0 < largest < _RANGE.smallest_normal or (is_whole and not is_exact)
    return data if is_harmed else items.reshape(laid.shape).transpose(np.argsort(axes))
