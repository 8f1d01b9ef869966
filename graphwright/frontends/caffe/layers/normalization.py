"""Normalisations, and the Scale and Bias layers that follow them."""

from __future__ import annotations

from typing import Literal

import numpy as np

from graphwright.errors import ModelError
from graphwright.frontends.caffe.registry import Call, converter, image_shape
from graphwright.ir import Role, Value, constant, guards, op
from graphwright.ir.builder import credited_to
from graphwright.ir.guards import axis_index
from graphwright.ir.types import Shape


@converter("BatchNorm", "batch_norm_param")
def batch_norm(
    call: Call,
    x: Value,
    *,
    use_global_stats: bool = True,
    moving_average_fraction: float = 0.999,
    eps: float = 1e-5,
) -> Value:
    """The stored statistics are sums, and the third blob is their total weight."""
    channels = x.shape[axis_index(1, x.rank)]
    mean, variance, total = call.array([channels]), call.array([channels]), call.array([1])[0]
    if not use_global_stats:
        call.opencv_differs = "the statistics of the batch"
        axes = [0, *range(2, x.rank)]
        centred = x - op.ReduceMean(x, axes)
        return centred / op.Sqrt(op.ReduceMean(centred * centred, axes) + eps)
    with np.errstate(all="ignore"):
        factor = 1 / total if total else total
        mean, variance = mean * factor, variance * factor
    return op.BatchNormalization(
        x,
        constant(np.ones_like(mean), Role.PARAMETER, f"{call.path}.weight"),
        constant(np.zeros_like(mean), Role.PARAMETER, f"{call.path}.bias"),
        constant(mean, Role.BUFFER, f"{call.path}.running_mean"),
        constant(variance, Role.BUFFER, f"{call.path}.running_var"),
        epsilon=eps,
        momentum=moving_average_fraction,
    )


def _span(x: Value, other: Value | None, axis: int, num_axes: int) -> tuple[Shape, list[int]]:
    """The sizes of the axes that a factor or a bias covers, and a 1 for each axis after them."""
    count = num_axes if other is None else other.rank
    start = axis_index(axis, x.rank) if count else 0
    end = x.rank if count == -1 else start + count
    if not start <= end <= x.rank:
        raise ModelError(f"its bottom has no {count} axes from axis {axis} on")
    if other is not None:
        guards.same_sizes(other.shape, x.shape[start:end], "its second bottom")
    return x.shape[start:end], [1] * (x.rank - end if count else 0)


def _operand(call: Call, name: str, other: Value | None, sizes: Shape, ones: list[int]) -> Value:
    """The second bottom or else the next blob, ready to be broadcast."""
    if other is None and all(isinstance(size, int) for size in sizes):
        return call.weight(name, sizes, [*(n for n in sizes if isinstance(n, int)), *ones])
    found = call.weight(name, sizes) if other is None else other
    return op.Reshape(found, [*sizes, *ones]) if ones else found


@converter("Scale", "scale_param")
def scale(
    call: Call,
    x: Value,
    other: Value | None = None,
    *,
    axis: int = 1,
    num_axes: int = 1,
    bias_term: bool = False,
) -> Value:
    """One that only scales a BatchNorm's channels becomes that layer's weight and bias."""
    sizes, ones = _span(x, other, axis, num_axes)
    norm = x.made_by("BatchNormalization")
    follows = call.is_sole_reader and call.layer.bottoms[0].layer.kind == "BatchNorm"
    if norm and follows and other is None and (axis, num_axes) == (1, 1):
        source, _, zeros, *statistics = norm.operands
        call.path = norm.origin.scope[-1].name
        weight = call.weight("weight", sizes)
        shift = call.weight("bias", sizes) if bias_term else zeros
        with credited_to(norm.origin):
            return op.BatchNormalization(source, weight, shift, *statistics, **norm.attrs)
    if not sizes or (other is not None and bias_term):
        call.opencv_differs = "this form of Scale"
    y = x * _operand(call, "weight", other, sizes, ones)
    return y + _operand(call, "bias", None, sizes, ones) if bias_term else y


@converter("Bias", "bias_param")
def bias(
    call: Call, x: Value, other: Value | None = None, *, axis: int = 1, num_axes: int = 1
) -> Value:
    return x + _operand(call, "bias", other, *_span(x, other, axis, num_axes))


@converter("LRN", "lrn_param")
def lrn(
    call: Call,
    x: Value,
    *,
    local_size: int = 5,
    alpha: float = 1.0,
    beta: float = 0.75,
    k: float = 1.0,
    norm_region: Literal["ACROSS_CHANNELS", "WITHIN_CHANNEL"] = "ACROSS_CHANNELS",
) -> Value:
    """Within a channel Caffe ignores ``k``."""
    image_shape(x)
    if local_size < 1 or local_size % 2 == 0:
        raise ModelError(f"local_size must be odd and positive, not {local_size}")
    if norm_region == "ACROSS_CHANNELS":
        if k != 1:
            call.opencv_differs = "a k other than 1"
        return op.LRN(x, size=local_size, alpha=alpha, beta=beta, bias=k)
    window = {"kernel_shape": (local_size,) * 2, "pads": (local_size // 2,) * 4}
    return x * (op.AveragePool(x * x, count_include_pad=True, **window) * alpha + 1.0) ** -beta


@converter("MVN", "mvn_param")
def mvn(
    call: Call,
    x: Value,
    *,
    normalize_variance: bool = True,
    across_channels: bool = False,
    eps: float = 1e-9,
) -> Value:
    """The result always has four axes."""
    if x.rank < 4:
        call.opencv_differs = "fewer than four axes"
        x = op.Unsqueeze(x, list(range(x.rank, 4)))
    image_shape(x)
    axes = [1, 2, 3] if across_channels else [2, 3]
    centred = x - op.ReduceMean(x, axes)
    if not normalize_variance:
        return centred
    if eps > 1e-9:  # OpenCV adds it under the root.
        call.opencv_differs = "an eps above the default"
    return centred / (op.Sqrt(op.ReduceMean(centred * centred, axes)) + eps)


@converter("Normalize", "norm_param")
def normalize(
    call: Call,
    x: Value,
    *,
    across_spatial: bool = True,
    channel_shared: bool = True,
    eps: float = 1e-10,
) -> Value:
    """SSD's L2 normalisation, with a learned gain."""
    channels = x.shape[axis_index(1, x.rank)]
    axes = list(range(1, x.rank)) if across_spatial else [1]
    gain = call.weight("weight", [1 if channel_shared else channels], [-1] + [1] * (x.rank - 2))
    return x / op.Sqrt(op.ReduceSum(x * x, axes) + eps) * gain
