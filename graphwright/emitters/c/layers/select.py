"""Replace each layer by the op of its kernel, with transposes and casts around it as needed."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from graphwright.emitters.c.layers.ops import channels_first, channels_last, window_size
from graphwright.emitters.c.layers.select_attention import select_attention
from graphwright.ir import dims
from graphwright.ir.builder import bind, canonical_attrs, op
from graphwright.ir.dims import Dim
from graphwright.ir.graph import Node, Value
from graphwright.ir.ops.axes import inverse_perm
from graphwright.ir.ops.reductions import reduced_axes
from graphwright.ir.ops.rules import cast, widen_halves
from graphwright.ir.types import FLOAT32, HALVES

MAX_SPATIAL_AXES = 3
_FEWEST_MEAN_CHANNELS = 4
_LARGEST_WINDOW = 2**30
"""The kernels multiply sizes by a window's reach unchecked, which is safe up to here."""


def select_kernel(node: Node) -> Value | list[Value] | None:
    """The lowering of a layer, if a kernel takes it."""
    rule = RULES.get(node.kind)
    if rule is None:
        return None
    if node.output.dtype in HALVES:
        return widen_halves(node)
    attrs = canonical_attrs(node.op, node.inputs, node.attrs)
    return rule(node, *node.inputs, **attrs) if _is_c_number(node.output) else None


def _is_c_number(x: Value) -> bool:
    return issubclass(x.dtype.type, np.integer | np.float32 | np.float64)


def _windowed(node: Node, x: Value, *weights: Value | None, **window: Any) -> Value | None:
    if not fits_window(window_size(node, window), window):
        return None
    return channels_first(bind(f"c.{node.kind}", channels_last(x), *weights, window=window))


def fits_window(kernel: Sequence[Dim], window: dict[str, Any]) -> bool:
    """Whether the kernels can slide a window of this size and these attributes."""
    return len(kernel) <= MAX_SPATIAL_AXES and _reach(kernel, window) <= _LARGEST_WINDOW


def _reach(kernel: Sequence[Dim], window: dict[str, Any]) -> int:
    """The volume of a window with its gaps, pads and one stride. A symbolic width counts as 2."""
    volume = 1
    for axis, width in enumerate(kernel):
        span = ((width if isinstance(width, int) else 2) - 1) * window["dilations"][axis]
        pads = window["pads"][axis :: len(kernel)]
        volume *= abs(span) + sum(map(abs, pads)) + window["strides"][axis]
    return volume


def _matmul(_: Node, a: Value, b: Value) -> Value:
    left = op.Unsqueeze(a, [0]) if a.rank == 1 else a
    right = op.Unsqueeze(b, [1]) if b.rank == 1 else b
    y = bind("c.MatMul", left, right)
    added = [axis for axis, x in ((-2, a), (-1, b)) if x.rank == 1]
    return op.Squeeze(y, added) if added else y


def _linear(_: Node, x: Value, weight: Value, bias: Value | None) -> Value:
    if x.rank == 1:
        return op.Squeeze(op.Linear(op.Unsqueeze(x, [0]), weight, bias), [0])
    return bind("c.MatMul", x, weight, bias, transposed=True)


def _softmax(_: Node, x: Value, *, axis: int) -> Value | None:
    if x.dtype != FLOAT32:
        return None
    order = [*range(axis), *range(axis + 1, x.rank), axis]
    y = bind("c.Softmax", op.Transpose(x, perm=order))
    return op.Transpose(y, perm=inverse_perm(order))


def _norm(node: Node, x: Value, *affine: Value | None, axis: int, epsilon: float) -> Value | None:
    if x.dtype != FLOAT32:
        return None
    kind = f"c.{node.kind}"
    factors = [None if factor is None else cast(factor, FLOAT32) for factor in affine]
    if axis == x.rank - 1 and all(f is None or f.shape == x.shape[-1:] for f in factors):
        return bind(kind, x, *factors, epsilon=epsilon)
    rows = op.Reshape(x, [*x.shape[:axis], dims.product(x.shape[axis:])])
    y = op.Reshape(bind(kind, rows, epsilon=epsilon), list(x.shape))
    for apply, factor in zip((op.Mul, op.Add), factors):
        y = y if factor is None else apply(y, factor)
    return y


RULES: dict[str, Callable[..., Value | None]] = {
    **dict.fromkeys(["Conv", "ConvTranspose", "MaxPool", "AveragePool"], _windowed),
    "MatMul": _matmul,
    "Linear": _linear,
    "ScaledDotProductAttention": select_attention,
    "Softmax": _softmax,
    "LayerNormalization": _norm,
    "RMSNormalization": _norm,
}


def select_global_pool(node: Node) -> Value | None:
    """A mean over inner axes, which is what global pooling has become once channels are last."""
    if node.kind != "ReduceMean" or node.output.dtype != FLOAT32:
        return None
    x, axes = node.inputs[0], reduced_axes(*node.inputs)
    if not axes or axes != list(range(axes[0], axes[-1] + 1)):
        return None
    if dims.at_least(_FEWEST_MEAN_CHANNELS - 1, dims.product(x.shape[axes[-1] + 1 :])):
        return None
    return bind("c.GlobalAveragePool", x, start=axes[0], end=axes[-1] + 1, **node.attrs)
