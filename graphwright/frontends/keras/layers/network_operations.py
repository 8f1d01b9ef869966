"""The operations of ``keras.ops`` that do what a layer does: pool, normalise, attend, resize."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from graphwright.errors import UnsupportedError
from graphwright.frontends.keras.layers import activations, pooling, resizing
from graphwright.frontends.keras.layers.array_operations import norm
from graphwright.frontends.keras.layers.operations import operation, promoted, reduced_axes
from graphwright.frontends.keras.layers.releases import IMAGE_LAYERS_REWRITTEN
from graphwright.frontends.keras.layers.support import (
    EPSILON,
    as_list,
    channel_axis,
    layer,
    unit_length,
)
from graphwright.frontends.keras.registry import Call, converter
from graphwright.ir import Value, bind, op
from graphwright.ir.ops.axes import move_axis
from graphwright.ir.ops.rules import cast

_LUMINANCE = (0.2989, 0.587, 0.114)

converter("ops.MaxPool", "ops.AveragePool")(pooling.pool)
converter("ops.AdaptiveMaxPool", "ops.AdaptiveAveragePool")(pooling.adaptive_pool)


def _activation(function: Callable[..., Value]) -> Callable[..., Value]:
    """``function`` of an input that may hold integers."""

    def real(x: Value, **settings: Any) -> Value:
        return function(*promoted(x, real=True), **settings)

    real.__signature__ = inspect.signature(function)  # type: ignore[attr-defined]
    return real


def _log_softmax(x: Value, axis: Any = None) -> Value:
    axes = reduced_axes(x, axis)
    return op.LogSoftmax(x, axis=axes[0]) if len(axes) == 1 else x - op.ReduceLogSumExp(x, axes)


def _slope(kind: str, x: Value, negative_slope: float = 1.0) -> Value:
    """``negative_slope`` is Keras's ``alpha``."""
    return bind(kind, x, alpha=float(negative_slope))


_FUNCTIONS: dict[str, Callable[..., Value]] = {
    "Celu": partial(_slope, "Celu"),
    "Elu": partial(_slope, "Elu"),
    "Glu": activations.glu,
    "HardShrink": activations.hard_shrink,
    "LogSoftmax": _log_softmax,
    "SoftShrink": activations.soft_shrink,
    "Sparsemax": activations.sparsemax,
    "Squareplus": lambda x, y=4: activations.squareplus(x, y),
    "Threshold": lambda x, threshold, default_value: op.Where(x > threshold, x, default_value),
    "HardTanh": activations.ACTIVATIONS["hard_tanh"],
    "LogSigmoid": activations.ACTIVATIONS["log_sigmoid"],
    "SparsePlus": activations.sparse_plus,
    "SparseSigmoid": activations.ACTIVATIONS["sparse_sigmoid"],
    "TanhShrink": activations.ACTIVATIONS["tanh_shrink"],
}
for _name, _function in _FUNCTIONS.items():
    operation(_name)(_activation(_function))


@operation("Normalize")
def normalize(x: Value, axis: Any = None, order: int = 2, epsilon: float = EPSILON) -> Value:
    x = promoted(x, real=True)[0]
    if order == 2:
        return unit_length(x, reduced_axes(x, axis), epsilon**2)
    return x / op.Max(norm(x, order, axis, keepdims=True), epsilon)


def _first_of_last_axes(x: Value, axis: Any) -> int:
    axes = sorted(index % x.rank - x.rank for index in as_list(axis))
    if axes != list(range(axes[0], 0)):
        raise UnsupportedError("normalising over other axes than the last is not supported")
    return axes[0]


@operation("RMSNorm")
def rms_norm(x: Value, scale: Any = None, axis: Any = -1, epsilon: float = EPSILON) -> Value:
    y = op.RMSNormalization(x, axis=_first_of_last_axes(x, axis), epsilon=epsilon)
    return y if scale is None else op.Mul(*promoted(y, scale))


@operation("LayerNorm")
def layer_norm(
    x: Value,
    gamma: Any = None,
    beta: Any = None,
    axis: Any = -1,
    epsilon: float = EPSILON,
    rms_scaling: bool = False,
) -> Value:
    if rms_scaling:
        raise UnsupportedError("rms_scaling is not supported")
    y = op.LayerNormalization(x, axis=_first_of_last_axes(x, axis), epsilon=epsilon)
    y = y if gamma is None else op.Mul(*promoted(y, gamma))
    return y if beta is None else op.Add(*promoted(y, beta))


@layer("ops.DepthToSpace", "ops.SpaceToDepth", reads="block_size data_format")
def trade_depth(call: Call) -> Value:
    """Keras orders the channels differently in the two layouts."""
    axis = channel_axis(call)
    settings = {"blocksize": call.config["block_size"], "mode": "CRD" if axis == 1 else "DCR"}
    y = bind(call.kind.removeprefix("ops."), move_axis(call.input, axis, 1), **settings)
    return move_axis(y, 1, axis)


@layer(
    "ops.Resize",
    reads="size interpolation antialias crop_to_aspect_ratio pad_to_aspect_ratio fill_mode "
    "fill_value data_format",
)
def resize(call: Call) -> Value:
    return resizing.resize(call, call.config["size"], call.release >= IMAGE_LAYERS_REWRITTEN)


@operation("RGBToGrayscale")
def grayscale(x: Value, data_format: str = "channels_last") -> Value:
    axis, real = -3 if data_format == "channels_first" else -1, promoted(x, real=True)[0]
    if x.shape[axis] == 1:
        return x
    weights = np.array(_LUMINANCE, real.dtype).reshape(3, *[1] * (-1 - axis))
    return cast(op.ReduceSum(real * weights, [axis]), x.dtype)
