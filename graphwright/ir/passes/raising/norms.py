"""Layer, RMS and group normalisation. The bare norm is found first, and then takes its affine."""

from __future__ import annotations

from typing import Any

import numpy as np

from graphwright.ir import dims
from graphwright.ir.builder import bind, op
from graphwright.ir.graph import Node, Value
from graphwright.ir.ops.reductions import reduced_axes
from graphwright.ir.passes.raising.inspection import number, private, stored_along
from graphwright.ir.pattern import P, Pattern, Rule


def _first_trailing_axis(mean: Node) -> int | None:
    """Where the axes start over which ``mean`` averages, if they run to the last."""
    x = mean.inputs[0]
    axes = reduced_axes(x, mean.inputs[1])
    return axes[0] if axes and axes == list(range(axes[0], x.rank)) else None


def _rms_norm(x: Value, mean: Node, epsilon: Value) -> Value | None:
    axis, small = _first_trailing_axis(mean), number(epsilon)
    if axis is None or small is None:
        return None
    return op.RMSNormalization(x, axis=axis, epsilon=small)


def _layer_norm(x: Value, mean: Node, norm: Node) -> Value | None:
    if _first_trailing_axis(mean) != norm.attrs["axis"]:
        return None
    return op.LayerNormalization(x, norm.inputs[1], **norm.attrs)


def _is_all(value: Value | None, item: float) -> bool:
    return value is None or (value.data is not None and bool(np.all(value.data == item)))


def _group_norm(x: Value, norm: Node, node: Node) -> Value | None:
    groups, scale, bias = norm.inputs
    if x.rank < 2 or node.output.shape != x.shape or groups.shape[0] != x.shape[0]:
        return None
    count = groups.shape[1]
    if not isinstance(count, int) or not count or dims.mod(x.shape[1], count) != 0:
        return None
    if not (_is_all(scale, 1) and _is_all(bias, 0)):
        return None
    return op.GroupNormalization(x, num_groups=count, **norm.attrs)


def _affine(slot: int) -> Any:
    """A rule that moves a constant factor (slot 1) or offset (slot 2) into a norm that lacks it."""

    def absorb(norm: Node, operand: Value) -> Value | None:
        if not private(norm) or any(value is not None for value in norm.inputs[slot:]):
            return None
        y, axis = norm.output, norm.attrs.get("axis")
        shape = y.shape[1:2] if axis is None else y.shape[axis:]
        stored = stored_along(operand, y, 1 if axis is None else axis, shape)
        return (
            None if stored is None else bind(norm.kind, *norm.inputs[:slot], stored, **norm.attrs)
        )

    return absorb


def _rms_patterns() -> list[Pattern]:
    patterns = []
    for square in (P.Pow("x", 2), P.Mul("x", "x")):
        variance = P.Add(P.ReduceMean(square, name="mean", keepdims=True), "epsilon")
        root = P.Sqrt(variance)
        inverses = (P.Reciprocal(root), P.Div(1, root), P.Pow(variance, -0.5))
        patterns += [P.Div("x", root), *(P.Mul("x", inverse) for inverse in inverses)]
    return patterns


_CENTRED = P.Sub("x", P.ReduceMean("x", name="mean", keepdims=True))

RULES: list[Rule] = [
    *((pattern, _rms_norm) for pattern in _rms_patterns()),
    (P.RMSNormalization(_CENTRED, name="norm"), _layer_norm),
    (P.Reshape(P.InstanceNormalization(P.Reshape("x"), name="norm"), name="node"), _group_norm),
]

_WITH_BIAS = (P.LayerNormalization(name="norm"), P.GroupNormalization(name="norm"))

AFFINE_RULES: list[Rule] = [
    *((P.Mul(n, "operand"), _affine(1)) for n in (*_WITH_BIAS, P.RMSNormalization(name="norm"))),
    *((P.Add(norm, "operand"), _affine(2)) for norm in _WITH_BIAS),
]
