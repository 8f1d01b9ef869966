"""Normalisation layers, and the preprocessing layers that shift and scale."""

from __future__ import annotations

import itertools
from typing import Any

import numpy as np

from graphwright.frontends.keras.layers.support import EPSILON, as_list, layer, unit_length
from graphwright.frontends.keras.registry import Call, Masked
from graphwright.ir import Role, Value, bind, guards, op
from graphwright.ir.ops.axes import inverse_perm, move_axis, transposed
from graphwright.ir.ops.rules import cast


def _axes(call: Call) -> list[int]:
    return guards.axis_indices(as_list(call.config.get("axis", -1)), call.input.rank)


def _channel_axis(call: Call) -> int:
    axis, *others = _axes(call)
    if others or axis == 0:
        call.refuse(f"the axis {call.config['axis']}")
    return axis


def _epsilon(call: Call) -> float:
    return float(call.config.get("epsilon", 1e-3))


def _scale_and_bias(call: Call) -> list[Value | None]:
    places = itertools.count()
    return [
        call.weight(next(places), name) if call.config.get(setting, True) else None
        for setting, name in (("scale", "weight"), ("center", "bias"))
    ]


@layer(
    *("BatchNormalization", "BatchNormalizationV1", "SyncBatchNormalization"),
    reads="axis momentum epsilon center scale synchronized fused renorm_momentum",
    keeps_mask=True,
)
def batch_norm(call: Call) -> Value:
    axis, (scale, bias) = _channel_axis(call), _scale_and_bias(call)
    first = (scale is not None) + (bias is not None)
    mean = call.weight(first, "running_mean", role=Role.BUFFER)
    variance = call.weight(first + 1, "running_var", role=Role.BUFFER)
    y = op.BatchNormalization(
        move_axis(call.input, axis, 1),
        scale or call.parameter("weight", np.ones_like(call.arrays[first])),
        bias or call.parameter("bias", np.zeros_like(call.arrays[first])),
        mean,
        variance,
        epsilon=_epsilon(call),
        momentum=float(call.config.get("momentum", 0.99)),
    )
    return move_axis(y, 1, axis)


def _over_axes(call: Call, kind: str, *affine: Value | None) -> Value:
    """Apply an op that works on the last axes to those that the layer names."""
    axes = _axes(call)
    if axes != sorted(axes):
        call.refuse(f"the order of the axes {call.config['axis']}")
    perm = [axis for axis in range(call.input.rank) if axis not in axes] + axes
    y = bind(kind, transposed(call.input, perm), *affine, axis=-len(axes), epsilon=_epsilon(call))
    return transposed(y, inverse_perm(perm))


@layer("LayerNormalization", reads="axis epsilon center scale", keeps_mask=True)
def layer_norm(call: Call) -> Value:
    return _over_axes(call, "LayerNormalization", *_scale_and_bias(call))


@layer("RMSNormalization", reads="axis epsilon")
def rms_norm(call: Call) -> Value:
    return _over_axes(call, "RMSNormalization", call.weight(0, "weight"))


@layer("GroupNormalization", reads="groups axis epsilon center scale", keeps_mask=True)
def group_norm(call: Call) -> Value:
    axis, groups = _channel_axis(call), call.config["groups"]
    if call.version == 2 and call.mask is not None:
        call.refuse("a masked input")
    x = move_axis(call.input, axis, 1)
    count = x.shape[1] if groups == -1 else groups
    y = op.GroupNormalization(x, *_scale_and_bias(call), num_groups=count, epsilon=_epsilon(call))
    return move_axis(y, 1, axis)


@layer("UnitNormalization", reads="axis", keeps_mask=True)
def unit_norm(call: Call) -> Value:
    return unit_length(call.input, _axes(call), 1e-12 if call.version == 2 else 1e-24)


def _numbers(setting: Any) -> Any:
    """A setting that holds numbers, which Keras wraps if they were given as an array."""
    return np.array(setting["config"]["value"] if isinstance(setting, dict) else setting, float)


def _preprocessed(call: Call, y: Value) -> Masked:
    return Masked(y, call.mask if call.version == 3 else None)


@layer("Normalization", reads="axis mean variance invert")
def normalization(call: Call) -> Masked:
    x = cast(call.input, call.dtype)
    kept = [] if call.config.get("axis", -1) is None else _axes(call)
    shape: Any = [x.shape[axis] if axis in kept else 1 for axis in range(x.rank)]
    shape = shape[min(kept, default=x.rank) :]
    sizes: Any = [x.shape[axis] for axis in sorted(kept)]
    given = [call.config.get(key) for key in ("mean", "variance")]
    mean, variance = (
        np.broadcast_to(array, sizes).reshape(shape)
        for array in (call.arrays[:2] if given[0] is None else map(_numbers, given))
    )
    centre = call.parameter("mean", mean, Role.BUFFER)
    spread = call.parameter("std", np.maximum(np.sqrt(variance), EPSILON), Role.BUFFER)
    y = x * spread + centre if call.config.get("invert") else (x - centre) / spread
    return _preprocessed(call, y)


@layer("Rescaling", reads="scale offset")
def rescaling(call: Call) -> Masked:
    scale, offset = (_numbers(call.config.get(key, 0)) for key in ("scale", "offset"))
    y = cast(call.input, call.dtype) * scale.astype(call.dtype)
    return _preprocessed(call, y + offset.astype(call.dtype) if offset.any() else y)


@layer("SpectralNormalization", reads="layer power_iterations")
def spectral_norm(call: Call) -> Value:
    """Training has left the kernel normalised, so this only calls the wrapped layer."""
    (y,) = call.sublayer(call.config["layer"], "layer", [Masked(call.input, call.mask)])
    return cast(y.value, call.input.dtype)
