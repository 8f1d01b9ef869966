"""Normalisation, and the distances that are made of norms."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from graphwright.ir import Value, guards, op
from graphwright.ir.ops.axes import flipped
from graphwright.ir.ops.rules import widened
from graphwright.ir.types import FLOAT32, FLOAT64
from graphwright.runtime.tensors.core import tracing
from graphwright.runtime.tensors.core.errors import TorchError, unsupported
from graphwright.runtime.tensors.core.lowering import lowered, promote
from graphwright.runtime.tensors.core.numbers import as_dim
from graphwright.runtime.tensors.core.tensor import Tensor
from graphwright.runtime.tensors.nn.functional.arguments import floating
from graphwright.runtime.tensors.reductions.totals import p_norm

__all__ = [
    "batch_norm", "cosine_similarity", "group_norm", "instance_norm", "layer_norm",
    "local_response_norm", "normalize", "pairwise_distance", "pdist", "rms_norm",
]  # fmt: skip


@lowered
def moments(x: Value, over_batch: bool) -> tuple[Value, Value]:
    """The mean and the biased variance of each channel, averaged over the samples."""
    guards.no_less(x.rank, 2, "the rank of the input")
    wide, others = widened(floating(x)), [0, *range(2, x.rank)]
    centred = wide - op.ReduceMean(wide, others if over_batch else others[1:])
    mean, variance = (op.ReduceMean(v, others, keepdims=False) for v in (wide, centred * centred))
    return mean, variance


def _track(x: Tensor, mean: Any, variance: Any, momentum: float, over_batch: bool) -> None:
    """Move the running statistics towards those of ``x``, as training does."""
    if tracing.active() is not None and any(y.traced_storage.stored for y in (mean, variance)):
        raise unsupported("training mode changes the running statistics: call .eval() to trace")
    count = math.prod(x.shape[2:]) * (x.shape[0] if over_batch else 1)
    if as_dim(count) == 1:
        raise TorchError("training mode needs more than one value per channel: call .eval()")
    gains = (momentum, momentum * count / (count - 1))
    for running, new, gain in zip((mean, variance), moments(x, over_batch), gains):
        running.write((running * (1 - momentum) + new * gain).to(running.dtype))


@lowered
def _by_statistics(
    x: Value, mean: Any, variance: Any, weight: Any, bias: Any, momentum: float, eps: float
) -> Value:
    if mean is None or variance is None:
        raise TorchError("running_mean and running_var are needed outside training mode")
    scale = weight or op.ConstantOfShape(list(mean.shape), value=mean.dtype.type(1))
    shift = bias or op.ConstantOfShape(list(mean.shape), value=mean.dtype.type(0))
    attrs = {"epsilon": float(eps), "momentum": 1 - momentum}
    return op.BatchNormalization(floating(x), scale, shift, mean, variance, **attrs)


def batch_norm(
    input: Tensor,
    running_mean: Tensor | None,
    running_var: Tensor | None,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    training: bool = False,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> Any:
    if 0 in input.dims:
        return input.clone()
    if training and running_mean is not None and running_var is not None:
        _track(input, running_mean, running_var, momentum, over_batch=True)
    statistics = moments(input, True) if training else (running_mean, running_var)
    return _by_statistics(input, *statistics, weight, bias, momentum, eps)


@lowered
def _by_sample(x: Value, weight: Value | None, bias: Value | None, eps: float) -> Value:
    guards.no_less(x.rank, 3, "the rank of the input")
    return op.InstanceNormalization(floating(x), weight, bias, epsilon=float(eps))


def instance_norm(
    input: Tensor,
    running_mean: Tensor | None = None,
    running_var: Tensor | None = None,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    use_input_stats: bool = True,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> Any:
    if not use_input_stats:
        return _by_statistics(input, running_mean, running_var, weight, bias, momentum, eps)
    if running_mean is not None and running_var is not None:
        _track(input, running_mean, running_var, momentum, over_batch=False)
    return _by_sample(input, weight, bias, eps)


def _first_normalized_axis(x: Value, shape: Sequence[Any]) -> int:
    guards.no_less(floating(x).rank, len(shape), "the rank of the input")
    for size, wanted in zip(reversed(x.shape), map(as_dim, reversed(shape))):
        guards.same(size, size if wanted is None else wanted, "a normalised size")
    return -len(shape)


@lowered
def layer_norm(
    input: Value,
    normalized_shape: Sequence[Any],
    weight: Value | None = None,
    bias: Value | None = None,
    eps: float = 1e-5,
) -> Value:
    axis = _first_normalized_axis(input, normalized_shape)
    return op.LayerNormalization(input, weight, bias, axis=axis, epsilon=float(eps))


@lowered
def rms_norm(
    input: Value,
    normalized_shape: Sequence[Any],
    weight: Value | None = None,
    eps: float | None = None,
) -> Value:
    axis = _first_normalized_axis(input, normalized_shape)
    smallest = np.finfo(FLOAT64 if input.dtype == FLOAT64 else FLOAT32).eps
    epsilon = float(smallest if eps is None else eps)
    return op.RMSNormalization(input, weight, axis=axis, epsilon=epsilon)


@lowered
def group_norm(
    input: Value,
    num_groups: int,
    weight: Value | None = None,
    bias: Value | None = None,
    eps: float = 1e-5,
) -> Value:
    attrs = {"num_groups": num_groups, "epsilon": float(eps)}
    return op.GroupNormalization(floating(input), weight, bias, **attrs)


@lowered
def local_response_norm(
    input: Value, size: int, alpha: float = 1e-4, beta: float = 0.75, k: float = 1.0
) -> Value:
    guards.no_less(floating(input).rank, 3, "the rank of the input")
    attrs = {"size": size, "alpha": float(alpha), "beta": float(beta), "bias": float(k)}
    if size % 2:
        return op.LRN(input, **attrs)
    # An even window reaches further back in torch, and further ahead in the IR.
    return flipped(op.LRN(flipped(input, 1), **attrs), 1)


def _unit(x: Value, p: float, dim: Any, eps: float) -> Value:
    return x / op.Clip(p_norm(floating(x), p, dim, True), eps)


@lowered
def normalize(input: Value, p: float = 2.0, dim: Any = 1, eps: float = 1e-12) -> Value:
    return _unit(input, p, dim, eps)


@lowered
def cosine_similarity(x1: Value, x2: Value, dim: int = 1, eps: float = 1e-8) -> Value:
    shape = guards.broadcast_shapes(x1.shape, x2.shape)
    a, b = (x if x.shape == shape else op.Expand(x, list(shape)) for x in promote(x1, x2))
    return op.ReduceSum(_unit(a, 2, dim, eps) * _unit(b, 2, dim, eps), [dim], keepdims=False)


@lowered
def pairwise_distance(
    x1: Value, x2: Value, p: float = 2.0, eps: float = 1e-6, keepdim: bool = False
) -> Value:
    return p_norm(op.Sub(*promote(x1, x2, floating=True)) + eps, p, [-1], keepdim)


@lowered
def pdist(input: Value, p: float = 2) -> Value:
    """The distance of each row from each later one."""
    guards.same(floating(input).rank, 2, "the rank of the input")
    count = input.shape[0]
    rows, pairs = op.Range(0, count, 1), op.Range(0, count * (count - 1) // 2, 1)
    starts = rows * (2 * count - 1 - rows) / 2
    first = op.SearchSorted(starts, pairs, right=True) - 1
    second = pairs - op.Gather(starts, first) + first + 1
    return p_norm(op.Gather(input, first) - op.Gather(input, second), p, 1, False)
