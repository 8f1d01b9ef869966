"""Ops that reshape, cut and index, many of which once took their operands as attributes."""

from __future__ import annotations

from typing import Any

import numpy as np

from graphwright.errors import ModelError
from graphwright.frontends.onnx.registry import Call, converter
from graphwright.ir import dims
from graphwright.ir.builder import op
from graphwright.ir.graph import Value, constant
from graphwright.ir.types import Ints


@converter("Squeeze")
def squeeze(_: Call, x: Value, given: Value | None = None, *, axes: Ints = ()) -> Value:
    """An empty list of axes is as good as none."""
    if given is not None and given.has_rank and given.shape == (0,):
        given = None
    return op.Squeeze(x, axes or given)


@converter("Unsqueeze")
def unsqueeze(_: Call, x: Value, given: Value | None = None, *, axes: Ints | None = None) -> Value:
    return op.Unsqueeze(x, given or axes)


@converter("Reshape")
def reshape(_: Call, x: Value, shape: Value, *, allowzero: bool = False) -> Value:
    return op.Reshape(x, shape, allowzero=allowzero)


@converter("Slice")
def strided_slice(
    call: Call,
    x: Value,
    *bounds: Value,
    starts: Ints = (),
    ends: Ints = (),
    axes: Ints | None = None,
) -> Value:
    if call.opset < 10:
        return op.Slice(x, starts, ends, axes)
    if len(bounds) == 4 and None not in (bounds[1], bounds[3]):
        bounds = (bounds[0], _backward_ends(bounds[1], bounds[3]), *bounds[2:])
    return op.Slice(x, *bounds)


def _backward_ends(ends: Value, steps: Value) -> Value:
    """As in ONNX Runtime, the largest integer means "to the end" in either direction."""
    if ends.known is None or steps.known is None or ends.shape != steps.shape:
        return ends
    is_open = (steps.known < 0) & np.isin(ends.known, (2**31 - 1, 2**63 - 1))
    return constant(np.where(is_open, -ends.known, ends.known)) if is_open.any() else ends


@converter("Pad")
def pad(
    call: Call,
    x: Value,
    *operands: Value,
    mode: str = "constant",
    pads: Ints = (),
    value: float = 0.0,
) -> Value:
    if call.opset < 11:
        return op.Pad(x, pads, value if mode == "constant" else None, mode=mode)
    return op.Pad(x, *operands, mode=mode)


@converter("Split")
def split_parts(
    call: Call,
    x: Value,
    sizes: Value | None = None,
    *,
    axis: int = 0,
    split: Ints = (),
    num_outputs: int | None = None,
) -> list[Value]:
    count = call.output_count
    if sizes is not None and sizes.has_rank and sizes.shape == (0,):
        sizes = None
    if sizes is not None and not (sizes.has_rank and isinstance(dims.product(sizes.shape), int)):
        sizes = op.Reshape(sizes, [count])
    if num_outputs not in (None, count):
        raise ModelError(f"num_outputs is {num_outputs}, but it has {count} outputs")
    parts = op.Split(x, sizes or split or _even_parts(x, axis, count, num_outputs), axis=axis)
    if len(parts) != count:
        raise ModelError(f"it makes {len(parts)} parts, but has {count} outputs")
    return parts


def _even_parts(x: Value, axis: int, count: int, num_outputs: int | None) -> Any:
    """Equal sizes, of which ``num_outputs`` lets the last be smaller."""
    total = op.Gather(op.Shape(x), [axis])
    if num_outputs is None:
        return op.Concat(*[total / count] * count, axis=0)
    size = (total + (count - 1)) / count
    return op.Concat(*[size] * (count - 1), total - size * (count - 1), axis=0)


@converter("Scatter")
def scatter(_: Call, x: Value, indices: Value, updates: Value, *, axis: int = 0) -> Value:
    return op.ScatterElements(x, indices, updates, axis=axis)


@converter("TopK")
def top_k(
    _: Call,
    x: Value,
    count: Value | None = None,
    *,
    k: int = 0,
    axis: int = -1,
    largest: bool = True,
    sorted: bool = True,
) -> list[Value]:
    """Without ``sorted`` any order will do, so the sorted one serves."""
    return op.TopK(x, count or [k], axis=axis, largest=largest)
