"""Move dequantisers down and quantisers up, past the ops that give the same on codes."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from graphwright.emitters.integer_form.operands import (
    BYTES,
    Quantiser,
    codes_of,
    private_producer,
    quantiser_of,
    stored_number,
)
from graphwright.ir import dims
from graphwright.ir.builder import bind, credited_to, op, results_of
from graphwright.ir.graph import Node, Value
from graphwright.ir.ops.reductions import reduced_axes

_EXTREMES = ("MaxPool", "GlobalMaxPool", "ReduceMax", "ReduceMin")
"""Rounding keeps the order of items, so it may as well come before these."""


def sink_dequantiser(node: Node) -> Any:
    """An op on dequantised items, as the dequantised result of that op on their codes."""
    if node.kind == "Dims":
        return _sizes_from_codes(node)
    if not node.operands or (first := codes_of(node.operands[0])) is None:
        return None
    codes, quantiser = first
    if node.kind == "Concat":
        parts = [part[0] for part in map(codes_of, node.inputs) if part and part[1] == quantiser]
        y = op.Concat(*parts, **node.attrs) if len(parts) == len(node.inputs) else None
    elif node.kind == "Pad":
        y = _padded(node, codes, quantiser, exactly=True)
    else:
        y = bind(node.kind, codes, *node.inputs[1:], **node.attrs) if _picks(node) else None
    return None if y is None else [quantiser.dequantize(part) for part in results_of(y)]


def hoist_quantiser(node: Node) -> Value | None:
    """The quantised result of an op, as that op on quantised operands."""
    quantiser = quantiser_of(node)
    inner = quantiser and private_producer(node.inputs[0], node)
    if quantiser is None or inner is None or len(inner.outputs) != 1:
        return None
    with credited_to(inner.origin):
        if inner.kind == "Concat":
            return op.Concat(*map(quantiser.quantize, inner.inputs), **inner.attrs)
        if inner.kind == "Pad":
            return _padded(inner, quantiser.quantize(inner.inputs[0]), quantiser, exactly=False)
        if inner.kind in ("Relu", "Clip"):
            return _clipped(inner, quantiser)
        if inner.op.rearranges or inner.kind in _EXTREMES:
            x, *others = inner.inputs
            return bind(inner.kind, quantiser.quantize(x), *others, **inner.attrs)
    return None


def hoist_clip(node: Node) -> Value | None:
    """Put a clip of codes before a reshape, next to the layer that can saturate to its bounds."""
    if node.kind != "Clip" or node.output.dtype not in BYTES:
        return None
    x, *bounds = node.inputs
    inner = private_producer(x, node)
    if inner is None or not inner.op.reshapes or any(bound and bound.rank for bound in bounds):
        return None
    return bind(inner.kind, op.Clip(inner.inputs[0], *bounds), *inner.inputs[1:], **inner.attrs)


def _sizes_from_codes(node: Node) -> Value | None:
    """Floats are not made just to have their sizes read."""
    tensors = [(codes_of(x) or [x])[0] for x in node.inputs]
    return None if tensors == node.inputs else op.Dims(*tensors, **node.attrs)


def _has_items(node: Node) -> bool:
    """The maximum of no items is an infinity, for which there is no code."""
    x = node.inputs[0]
    axes = range(2, x.rank) if node.kind == "GlobalMaxPool" else reduced_axes(*node.inputs)
    return axes is not None and all(dims.at_least(x.shape[axis], 1) for axis in axes)


def _windows_have_items(node: Node) -> bool:
    attrs = node.attrs
    if attrs["auto_pad"] == "NOTSET" and not any(attrs["pads"]):
        return True
    is_narrow = all(pad < size for pad, size in zip(attrs["pads"], attrs["kernel_shape"] * 2))
    return is_narrow and set(attrs["dilations"]) == {1}


_PICKING: dict[str, Callable[[Node], bool]] = {
    **dict.fromkeys(["ReduceMax", "ReduceMin", "GlobalMaxPool"], _has_items),
    **dict.fromkeys(["Split", "DepthToSpace", "SpaceToDepth"], lambda _: True),
    "MaxPool": _windows_have_items,
    "Resize": lambda node: node.attrs["mode"] == "nearest" and node.inputs[1] is None,
}


def _picks(node: Node) -> bool:
    """Whether each item of the results is one of the first operand's, chosen by place or order."""
    return node.op.selects or (node.kind in _PICKING and _PICKING[node.kind](node))


def _padded(pad: Node, codes: Value, quantiser: Quantiser, *, exactly: bool) -> Value | None:
    """With ``exactly``, there must be a code for the very number that fills the border."""
    _, amounts, value, axes = pad.inputs
    fill = 0.0 if value is None or pad.attrs["mode"] != "constant" else stored_number(value)
    if fill is None or math.isnan(fill):
        return None
    code = quantiser.code(fill)
    if exactly and np.float32((code - quantiser.zero_point) * quantiser.scale) != fill:
        return None
    return op.Pad(codes, amounts, np.array(code, codes.dtype), axes, **pad.attrs)


def _clipped(clip: Node, quantiser: Quantiser) -> Value | None:
    x, *bounds = clip.inputs
    ends: list[float | None] = [0.0, math.inf]
    if clip.kind == "Clip":
        ends = [stored_number(b) if b else end for b, end in zip(bounds, (-math.inf, math.inf))]
    limits = tuple(quantiser.code(end) for end in ends if end is not None and not math.isnan(end))
    if len(limits) < 2 or x.shape != clip.output.shape:
        return None
    codes = quantiser.quantize(x)
    return codes if limits == quantiser.limits else op.Clip(codes, *limits)
