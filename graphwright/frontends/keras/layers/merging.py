"""Layers that merge several tensors, and their masks."""

from __future__ import annotations

import string
from functools import partial, reduce

from graphwright.frontends.common.tf_ops.reductions import reduce_any
from graphwright.frontends.keras.layers.releases import MERGES_SKIP_MASKED
from graphwright.frontends.keras.layers.support import (
    as_list,
    broadcast_mask,
    layer,
    unit_length,
)
from graphwright.frontends.keras.registry import Call, Masked
from graphwright.ir import Value, bind, guards, op
from graphwright.ir.ops.rules import cast
from graphwright.ir.types import BOOL, is_float

_OPS = {
    "Add": "Add",
    "Average": "Add",
    "Subtract": "Sub",
    "Multiply": "Mul",
    "Maximum": "Max",
    "Minimum": "Min",
}


def _same_dtype(call: Call) -> list[Value]:
    mixed = any(is_float(x.dtype) for x in call.inputs)
    return [cast(x, call.dtype) if mixed else x for x in call.inputs]


def _merged_mask(call: Call) -> Value | None:
    """Older releases keep the steps that all masks keep, and newer ones those that any does."""
    masks = [mask for mask in call.masks if mask is not None]
    if call.release < MERGES_SKIP_MASKED:
        return reduce(op.And, masks) if masks else None
    return reduce(op.Or, masks) if len(masks) == len(call.inputs) else None


def _skipping_masked(kind: str, first: Masked, second: Masked) -> Masked:
    """Leave a masked step out of a product, a maximum or a minimum."""
    a, b = first.value, second.value
    if kind == "Mul":
        a, b = (
            x.value if x.mask is None else op.Where(x.mask, x.value, 1) for x in (first, second)
        )
    else:
        b = b if second.mask is None else op.Where(second.mask, b, a)
        a = a if first.mask is None else op.Where(first.mask, a, b)
    either = None if first.mask is None or second.mask is None else first.mask | second.mask
    y = bind(kind, a, b)
    return Masked(op.Where(either, y, 0) if kind == "Mul" and either else y, either)


@layer(*_OPS)
def merge(call: Call) -> Masked:
    """An input of lower rank gains axes after its batch axis."""
    kind, rank = _OPS[call.kind], max(x.rank for x in call.inputs)
    inputs = [
        x if x.rank == rank else op.Unsqueeze(x, list(range(1, 1 + rank - x.rank)))
        for x in _same_dtype(call)
    ]
    if call.release >= MERGES_SKIP_MASKED and kind in ("Mul", "Max", "Min"):
        masks = (mask and broadcast_mask(mask, rank) for mask in call.masks)
        y = reduce(partial(_skipping_masked, kind), map(Masked, inputs, masks)).value
    else:
        y = reduce(partial(bind, kind), inputs)
    if call.kind == "Average":
        y = cast(y, call.dtype) / len(inputs)
    return Masked(y, _merged_mask(call))


@layer("Concatenate", reads="axis")
def concatenate(call: Call) -> Masked:
    axis = guards.axis_index(call.config.get("axis", -1), call.input.rank)
    y = op.Concat(*_same_dtype(call), axis=axis)
    if not any(call.masks):
        return Masked(y)
    whole = [
        op.Expand(True if mask is None else broadcast_mask(mask, x.rank), [*x.shape[:-1], 1])
        for x, mask in zip(call.inputs, call.masks)
    ]
    kept = cast(op.Concat(*whole, axis=axis), BOOL)
    return Masked(
        y, ~reduce_any(~kept, [-1]) if call.release < MERGES_SKIP_MASKED else reduce_any(kept, [-1])
    )


@layer("Dot", reads="axes normalize")
def dot(call: Call) -> Value:
    """The result has the batch axis, then the other axes of each input in turn."""
    letters, operands, labels = iter(string.ascii_lowercase[2:]), [], []
    for x, given in zip(call.inputs, as_list(call.config["axes"], 2), strict=True):
        axis = guards.axis_index(given, x.rank)
        operands.append(unit_length(x, [axis], 1e-12) if call.config.get("normalize") else x)
        labels.append("".join("b" if i == axis else next(letters) for i in range(1, x.rank)))
    free = "".join(labels).replace("b", "")
    y = op.Einsum(*operands, equation=f"a{labels[0]},a{labels[1]}->a{free}")
    return y if free else op.Unsqueeze(y, [1])
