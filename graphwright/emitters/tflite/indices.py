"""Cheaper indexing, which counts most in the bodies of loops."""

from __future__ import annotations

from typing import Any

import numpy as np

from graphwright.ir import Node, Value, bind, constant, op
from graphwright.ir.infer import SMALL
from graphwright.ir.ops.rules import cast
from graphwright.ir.types import INT32, INT64

_EXACT = ("Equal", "Less", "Greater", "LessOrEqual", "GreaterOrEqual", "Min", "Max", "Where")


def narrow(x: Value) -> Value | None:
    """``x`` as int32, if it is widened from that."""
    widening = x.made_by("Cast") if x.dtype == INT64 else None
    return widening.inputs[0] if widening and widening.inputs[0].dtype == INT32 else None


def keep_narrow(node: Node) -> Any:
    """Leave in int32 what was widened only because the IR's indices are int64."""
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


def is_counter(x: Value) -> bool:
    """Whether it is a loop's index, or a carried integer that counts up from zero or more."""
    for body in {user.graph for user in x.consumers}:
        if body.owner is None or x not in body.inputs or x.dtype.kind != "i":
            continue
        if (place := body.inputs.index(x)) == 0:
            return True
        step, first = body.outputs[place - 1].made_by("Add"), body.owner.inputs[place].scalar
        counts = step and step.inputs[0] is x and step.inputs[1].scalar == 1
        return bool(counts and first is not None and 0 <= first <= SMALL)
    return False


def simplify_indexing(node: Node) -> Any:
    """GATHER copies item by item, and no delegate takes it."""
    if node.kind == "Less" and node.inputs[1].scalar == 0 and node.output.shape == ():
        return constant(np.False_) if is_counter(node.inputs[0]) else None
    if node.kind == "Where" and node.inputs[0].scalar is not None:
        chosen = node.inputs[1 if node.inputs[0].scalar else 2]
        return chosen if chosen.shape == node.output.shape else None
    if node.kind != "Gather" or node.inputs[1].scalar is None:
        return None
    x, axis, place = node.inputs[0], node.attrs["axis"], node.inputs[1].scalar
    if not isinstance(size := x.shape[axis], int) or not -size <= place < size:
        return None
    return op.Reshape(_picked(x, axis - x.rank, place % size), list(node.output.shape))


def _picked(x: Value, axis: int, place: int) -> Value:
    """The items at one place, from the part that was joined there. ``axis`` counts from the end."""
    if x.shape[axis] == 1:
        return x
    if (inner := x.made_by("Reshape", "Squeeze", "Unsqueeze")) and (
        inner.inputs[0].made_by("Concat") and inner.inputs[0].shape[axis:] == x.shape[axis:]
    ):
        return _picked(inner.inputs[0], axis, place)
    joined, start = x.made_by("Concat"), 0
    for part in joined.inputs if joined and joined.attrs["axis"] == axis + x.rank else ():
        if not isinstance(length := part.shape[axis], int):
            break
        if place < start + length:
            return _picked(part, axis, place - start)
        start += length
    return op.Slice(x, [place], [place + 1], [axis])
