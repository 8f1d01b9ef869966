"""Batch and layer normalisation as TensorFlow spells them, with the mean moved into the offset.

gain = rsqrt(variance + epsilon) * scale
y = x * gain + (bias - mean * gain)
"""

from __future__ import annotations

from graphwright.ir.builder import op
from graphwright.ir.graph import Node, Role, Value, constant
from graphwright.ir.ops.axes import move_axis
from graphwright.ir.ops.reductions import reduced_axes
from graphwright.ir.passes.raising.inspection import number, stored_along
from graphwright.ir.pattern import P, Pattern, Rule, matches

_WIDENED = P.Add("variance", "epsilon")
_INVERSES = (P.Reciprocal(P.Sqrt(_WIDENED)), P.Div(1, P.Sqrt(_WIDENED)), P.Pow(_WIDENED, -0.5))
_GAINS = (*(P.Mul(inverse, "scale") for inverse in _INVERSES), *_INVERSES)

_SHIFTS = (P.Mul(P.Neg("mean"), "gain"), P.Neg(P.Mul("mean", "gain")))
_OFFSETS = (P.Sub("bias", P.Mul("mean", "gain")), *(P.Add(x, "bias") for x in _SHIFTS), *_SHIFTS)

_CENTRED = (P.Sub("x", "mean"), P.Sub("mean", "x"))
_SQUARES = (*(P.Pow(x, 2) for x in _CENTRED), *(P.Mul(x, x) for x in _CENTRED))


def _readings(patterns: tuple[Pattern, ...], value: Value) -> list[dict[str, Value]]:
    node = value.producer
    return [] if node is None else [b for pattern in patterns for b in matches(pattern, node, {})]


def _norm(x: Value, gain: Value, mean: Value, bias: Value | None = None) -> Value | None:
    for found in _readings(_GAINS, gain):
        if (epsilon := number(found["epsilon"])) is not None:
            build = _layer_norm if mean.made_by("ReduceMean") else _batch_norm
            if y := build(x, found.get("scale"), bias, mean, found["variance"], epsilon):
                return y
    return None


def _layer_norm(
    x: Value, scale: Value | None, bias: Value | None, mean: Value, variance: Value, epsilon: float
) -> Value | None:
    first, second = mean.made_by("ReduceMean"), variance.made_by("ReduceMean")
    if first is None or second is None or first.inputs[0] is not x:
        return None
    axes = _trailing_axes(first)
    is_variance = {"x": x, "mean": mean} in _readings(_SQUARES, second.inputs[0])
    if not axes or axes != _trailing_axes(second) or not is_variance:
        return None
    affine = [v and stored_along(v, x, axes[0], x.shape[axes[0] :]) for v in (scale, bias)]
    if affine.count(None) != [scale, bias].count(None):
        return None
    return op.LayerNormalization(x, *affine, axis=axes[0], epsilon=epsilon)


def _trailing_axes(mean: Node) -> list[int]:
    x = mean.inputs[0]
    axes = reduced_axes(x, mean.inputs[1])
    is_trailing = axes and axes == list(range(axes[0], x.rank)) and mean.attrs["keepdims"]
    return axes if axes and is_trailing else []


def _batch_norm(
    x: Value, scale: Value | None, bias: Value | None, mean: Value, variance: Value, epsilon: float
) -> Value | None:
    """The statistics become buffers, since no gradient trained them."""
    if scale is None or bias is None or x.rank < 2:
        return None
    for axis in (x.rank - 1, 1):
        shape = x.shape[axis : axis + 1]
        found = (stored_along(v, x, axis, shape) for v in (scale, bias, mean, variance))
        vectors = [vector for vector in found if vector is not None]
        if len(vectors) == 4:
            statistics = (constant(v.data, Role.BUFFER, v.name) for v in vectors[2:])
            y = op.BatchNormalization(
                move_axis(x, axis, 1), *vectors[:2], *statistics, epsilon=epsilon
            )
            return move_axis(y, 1, axis)
    return None


def _scaled_rms_norm(x: Value, variance: Value, epsilon: Value, scale: Value) -> Value | None:
    """Keras 3 centres ``x`` first, but still joins the scale to the root."""
    mean, small = variance.made_by("ReduceMean"), number(epsilon)
    if mean is None or small is None or not (axes := _trailing_axes(mean)):
        return None
    if {"x": x} not in _readings((P.Pow("x", 2), P.Mul("x", "x")), mean.inputs[0]):
        return None
    return op.RMSNormalization(x, axis=axes[0], epsilon=small) * scale


RULES: list[Rule] = [
    *((P.Add(P.Mul("x", "gain"), offset), _norm) for offset in _OFFSETS),
    *((P.Mul("x", P.Mul(inverse, "scale")), _scaled_rms_norm) for inverse in _INVERSES),
]
