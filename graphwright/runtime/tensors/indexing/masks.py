"""Finding, taking and filling the places where a mask is true."""

from __future__ import annotations

from typing import Any

from graphwright.ir import Value, guards, op
from graphwright.ir.ops.rules import cast
from graphwright.ir.types import BOOL
from graphwright.runtime.tensors.basics.copies import fit
from graphwright.runtime.tensors.core.errors import TorchError
from graphwright.runtime.tensors.core.lowering import lowered
from graphwright.runtime.tensors.core.tensor import method
from graphwright.runtime.tensors.indexing.picking import also_writing, require_dtype, true_places
from graphwright.runtime.tensors.shaping import cat

__all__ = ["argwhere", "masked_scatter", "masked_select", "nonzero", "nonzero_static"]


@method("nonzero", "argwhere")
@lowered
def nonzero(input: Value, *, as_tuple: bool = False) -> Any:
    mask = cast(input, BOOL)
    if as_tuple:
        return tuple(true_places(mask))
    rows = op.Transpose(op.NonZero(mask))
    return rows if input.rank else op.Slice(rows, [0], [0], [1])


argwhere = nonzero


@method()
def nonzero_static(input: Any, *, size: Any, fill_value: int = -1) -> Any:
    rows = nonzero(input)
    return cat([rows, rows.new_full((size, input.ndim), fill_value)]).narrow(0, 0, size).clone()


def _flat_places(mask: Value, shape: Any) -> Value:
    if mask.dtype != BOOL:
        raise TorchError(f"a mask must hold bools, not {mask.dtype}")
    return true_places(op.Reshape(fit(mask, shape, BOOL), [-1]))[0]


@method()
@lowered
def masked_select(input: Value, mask: Value) -> Any:
    shape = guards.broadcast_shapes(input.shape, mask.shape)
    return op.Gather(op.Reshape(fit(input, shape, input.dtype), [-1]), _flat_places(mask, shape))


@also_writing
@lowered
def masked_scatter(input: Value, mask: Value, source: Value) -> Any:
    require_dtype(source, input)
    shape = guards.broadcast_shapes(input.shape, mask.shape)
    places = _flat_places(mask, shape)
    updates = op.Gather(op.Reshape(source, [-1]), op.Range(0, places.shape[0], 1))
    flat = op.Reshape(fit(input, shape, input.dtype), [-1])
    return op.Reshape(op.ScatterElements(flat, places, updates), list(shape))
