"""TFLite's indices are int32 and ours int64. Leaving them narrow saves casts in every loop."""

from __future__ import annotations

from typing import Any

import numpy as np

from graphwright.ir import Node, Value, bind, op
from graphwright.ir.ops.rules import cast
from graphwright.ir.types import INT32, INT64

_EXACT = ("Equal", "Less", "Greater", "LessOrEqual", "GreaterOrEqual", "Min", "Max", "Where")


def narrow(x: Value) -> Value | None:
    """``x`` as int32, if it is widened from that."""
    widening = x.made_by("Cast") if x.dtype == INT64 else None
    return widening.inputs[0] if widening and widening.inputs[0].dtype == INT32 else None


def keep_narrow(node: Node) -> Any:
    if node.kind == "Gather" and (part := _picked_part(node)):
        return part
    if node.kind == "Cast" and (x := narrow(node.inputs[0])):
        return cast(x, node.output.dtype)
    if node.kind in _EXACT or node.kind == "Concat":
        places = [place for place, x in enumerate(node.inputs) if x.dtype == INT64]
    elif node.kind in ("Gather", "Reshape", "Squeeze", "Unsqueeze", "Slice"):
        places = [0]
    else:
        return None
    if not any(narrow(node.inputs[place]) for place in places):
        return None
    operands = list(node.inputs)
    for place in places:
        known = operands[place].known
        fits = known is not None and np.array_equal(known, known.astype(INT32))
        operands[place] = known.astype(INT32) if fits else narrow(operands[place])
        if operands[place] is None:
            return None
    return cast(bind(node.kind, *operands, **node.attrs), node.output.dtype)


def _picked_part(node: Node) -> Value | None:
    """One item of a list that was just joined."""
    (x, indices), place = node.inputs, node.inputs[1].scalar
    joined = x.made_by("Concat") if x.rank == 1 else None
    for part in joined.inputs if joined and place is not None and place >= 0 else ():
        if not isinstance(length := part.shape[0], int):
            return None
        if place < length:
            item = part if length == 1 else op.Gather(part, place)
            return op.Reshape(item, list(indices.shape))
        place -= length
    return None
