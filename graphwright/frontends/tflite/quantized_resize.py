"""The bilinear resize of signed codes, for which LiteRT steps through the image in fixed point."""

from __future__ import annotations

import numpy as np

from graphwright.frontends.tflite.model import Operator
from graphwright.ir import Value, op
from graphwright.ir.types import FLOAT32, Array

_ONE = 1 << 10
"""A position has ten bits after the point."""
_MOST_SIZE = 1 << 20


def resize(operator: Operator, x: Value, size: Value) -> Value | None:
    """None where those positions are exact, so that the float operator gives the same."""
    sizes = size.ints if size.shape == (2,) and x.rank == 4 else None
    pairs = [(old, new) for old, new in zip(x.shape[1:], sizes or ()) if isinstance(old, int)]
    if len(pairs) != 2 or not all(0 < n <= _MOST_SIZE for pair in pairs for n in pair):
        return None
    aligned, centred = (operator.options.get(x) for x in ("align_corners", "half_pixel_centers"))
    spans = [(old - 1, new - 1) if aligned and new > 1 else (old, new) for old, new in pairs]
    if not any(_ONE * old % (new * (2 if centred else 1)) for old, new in spans):
        return None
    for axis, ((old, new), (length, count)) in enumerate(zip(pairs, spans), 1):
        step = (_ONE * length + count // 2) // count
        places = np.arange(new) * step + (step // 2 - _ONE // 2 if centred else 0)
        x = _interpolated(x, axis, np.clip(places, 0, _ONE * (old - 1)))
    return x


def _interpolated(x: Value, axis: int, places: Array) -> Value:
    before, after = (op.Gather(x, i, axis=axis) for i in (places // _ONE, -(-places // _ONE)))
    share = (places % _ONE / _ONE).astype(FLOAT32).reshape(-1, *[1] * (x.rank - 1 - axis))
    return before + (after - before) * share
