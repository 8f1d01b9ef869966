"""Recognise fake quantisation that is spelled out, and give it the QDQ form again.

Its mark is the straight-through term ``x - x.detach()``, which a trace records as ``x - x``. Graphs
without that term are left alone, since their casts and products need not be dequantisers.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from graphwright.ir.builder import op
from graphwright.ir.graph import Graph, Node, Role, Value, constant
from graphwright.ir.ops.reductions import reduced_axes
from graphwright.ir.pattern import P, Rule, first_match
from graphwright.ir.rewrite import rewrite
from graphwright.ir.types import FLOAT32, INT32, Array, DType

_CODES = tuple(map(np.dtype, ("int8", "uint8", "int16")))
_AFFINE = ("Add", "Sub", "Mul")
_BY_RANGE = {
    (float(np.float32(np.iinfo(x).min)), float(np.float32(np.iinfo(x).max))): x
    for x in (*_CODES, INT32)
}


def raise_quantizers(graph: Graph) -> bool:
    """A fake-quantised parameter becomes its codes, under a DequantizeLinear."""
    marks = [x for x in graph.walk() if x.kind == "Sub" and x.inputs[0] is x.inputs[1]]
    changed = any(map(_is_straight_through, marks)) and rewrite(graph, _raise)
    return (bool(marks) and rewrite(graph, first_match(_DYNAMIC_RULES))) or changed


def _is_straight_through(node: Node | None) -> bool:
    """Whether it is ``x - x``, of an ``x`` that is clipped and so is not infinite."""
    if node is None or node.kind != "Sub" or node.inputs[0] is not node.inputs[1]:
        return False
    clip = node.inputs[0].made_by("Clip")
    bounds = [x and x.scalar for x in clip.inputs[1:]] if clip else [None]
    return all(bound is not None and np.isfinite(bound) for bound in bounds)


def _raise(node: Node) -> Value | None:
    if node.kind == "Add" and _is_straight_through(node.inputs[1].producer):
        codes = _codes(node.inputs[0]) if node.inputs[0].shape == node.output.shape else None
        return codes and _as_floats(codes)
    if node.kind == "Cast" and node.output.dtype in _CODES:
        codes = _codes(node.inputs[0])
        return codes if codes and codes.dtype == node.output.dtype else None
    if node.kind == "Cast" and node.inputs[0].dtype in _CODES and node.output.dtype == FLOAT32:
        is_scaled = all(user.kind in _AFFINE for user in node.output.consumers)
        return _as_floats(node.inputs[0]) if is_scaled else None
    return _joined(node) if node.kind in _AFFINE else None


def _as_floats(codes: Value) -> Value:
    """A dequantiser that changes no number, and which ``_joined`` then completes."""
    return op.DequantizeLinear(codes, np.float32(1), np.zeros((), codes.dtype))


def _codes(value: Value) -> Value | None:
    """For ``clip(round(x / scale) + zero_point)``, those codes in the dtype that has the range."""
    clip = value.made_by("Clip")
    if clip is None or value.dtype != FLOAT32:
        return None
    bounds: Any = tuple(x and x.scalar for x in clip.inputs[1:])
    whole, zero_point = _split(clip.inputs[0], "Add", 0)
    if (dtype := _BY_RANGE.get(bounds)) is None or not (rounding := whole.made_by("Round")):
        return None
    x, scale = _split(rounding.inputs[0], "Div", 1)
    if x.shape != value.shape or not (found := _parameters(x, scale, zero_point, dtype)):
        return None
    if x.data is None:
        return None if dtype == INT32 else op.QuantizeLinear(x, *found[:2], axis=found[2])
    with np.errstate(all="ignore"):
        steps = (np.round(x.data / scale) + zero_point).astype(np.float64)
    if np.isnan(steps).any():
        return None
    codes = np.clip(steps, np.iinfo(dtype).min, np.iinfo(dtype).max).astype(dtype)
    return constant(codes, Role.BUFFER, x.name)


def _split(value: Value, kind: str, neutral: int) -> tuple[Value, Array]:
    """The operands of ``value``, if an op of ``kind`` makes it with a constant on its right."""
    node = value.made_by(kind)
    if node is None or node.inputs[1].known is None:
        return value, np.asarray(neutral, FLOAT32)
    return node.inputs[0], node.inputs[1].known


def _parameters(
    x: Value, scale: Array, zero_point: Array, dtype: DType
) -> tuple[Value, Value, int] | None:
    """The scale, zero point and axis of a quantiser, from arrays that broadcast against ``x``."""
    limits = np.iinfo(dtype)
    is_code = zero_point == np.clip(np.round(zero_point), limits.min, limits.max)
    if not (scale.size and is_code.all() and (np.isfinite(scale) & (scale > 0)).all()):
        return None
    scale, zero_point = np.broadcast_arrays(scale, zero_point.astype(dtype))
    if all((array == array.flat[0]).all() for array in (scale, zero_point)):
        return constant(scale.flat[0]), constant(zero_point.flat[0]), 1
    axis, *others = (x.rank - scale.ndim + i for i, size in enumerate(scale.shape) if size != 1)
    if others:
        return None
    steps, zeros = (constant(array.flatten(), Role.BUFFER) for array in (scale, zero_point))
    return steps, zeros, axis


def _joined(node: Node) -> Value | None:
    """Take a sum or a difference, and then a product, into a dequantiser whose scale is 1."""
    x, factor = node.inputs[0], node.inputs[1].known
    source = x.made_by("DequantizeLinear")
    if source is None or factor is None or x.dtype != FLOAT32 or x.shape != node.output.shape:
        return None
    codes, scale, zero_point = source.inputs
    if zero_point is None or scale.data is None or zero_point.data is None:
        return None
    if (scale.data != 1).any() or source.attrs["block_size"]:
        return None
    zeros = zero_point.data.astype(FLOAT32)
    if zeros.size > 1:
        zeros = zeros.reshape(-1, *[1] * (x.rank - 1 - source.attrs["axis"] % x.rank))
    shifted = zeros - factor if node.kind == "Add" else zeros + factor
    pair = (factor, zeros) if node.kind == "Mul" else (np.ones((), FLOAT32), shifted)
    found = _parameters(x, pair[0], pair[1], codes.dtype)
    return found and op.DequantizeLinear(codes, *found[:2], axis=found[2])


def _dynamic(x: Value, top: Node, bottom: Node | None = None) -> Value | None:
    ends = [top, bottom or top]
    axes = reduced_axes(*top.inputs)
    if not axes or list(axes) != list(range(axes[0], x.rank)) or x.dtype != FLOAT32:
        return None
    if any(reduced_axes(*end.inputs) != axes or not end.attrs["keepdims"] for end in ends):
        return None
    axis = axes[0] if len(axes) > 1 else -1
    return op.DynamicFakeQuantize(x, axis=axis, symmetric=bottom is None)


def _dynamic_rules() -> list[Rule]:
    """Quantisation by the range of the operand itself, with and without a zero point."""
    largest = P.ReduceMax(P.Abs("x"), name="top")
    scale = P.Where(P.Equal(largest, 0), 1, P.Div(largest, 127))
    symmetric = P.Mul(P.Round(P.Div("x", scale)), scale)
    high = P.Clip(P.ReduceMax("x", name="top"), 0, None)
    low = P.Clip(P.ReduceMin("x", name="bottom"), None, 0)
    scale = P.Where(P.Equal(high, low), 1, P.Div(P.Sub(high, low), 255))
    most, exact = P.Round(P.Div(high, scale)), P.Mul("x", P.Reciprocal(scale))
    even = P.Round(exact)
    is_tie = P.Equal(P.Sub(P.Abs(exact), P.Abs(even)), 0.5)
    steps = P.Where(is_tie, P.Sub(P.Mul(exact, 2), even), even)
    shifted = P.Mul(P.Min(P.Max(steps, P.Sub(most, 255)), most), scale)
    return [(P.Add(rounded, P.Sub("x", "x")), _dynamic) for rounded in (symmetric, shifted)]


_DYNAMIC_RULES = _dynamic_rules()
