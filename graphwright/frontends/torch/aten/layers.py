"""Layers, where ATen's form differs from ``torch.nn.functional``'s."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from graphwright.errors import UnsupportedError
from graphwright.frontends.torch.aten.registry import Lowering, current_node, lowers
from graphwright.runtime import torch as api
from graphwright.runtime.torch import Tensor
from graphwright.runtime.torch.nn import functional as F

Ints = Sequence[int]
_RANKS = (1, 2, 3)


def _first_of(count: int, lowering: Lowering) -> Lowering:
    """For an op whose other results serve only the backward pass."""
    return lambda *arguments: (lowering(*arguments), *[None] * (count - 1))


@lowers("dropout", "feature_dropout", "alpha_dropout", "feature_alpha_dropout")
def _dropout(x: Tensor, p: float, train: bool | None) -> Tensor:
    if p and train is not False:
        raise UnsupportedError("dropout is active, as in training: export the model in eval mode")
    return x


lowers("native_dropout")(_first_of(2, _dropout))
lowers("embedding")(lambda weight, indices, *_: F.embedding(indices, weight))
lowers("constant_pad_nd")(lambda x, pad, value=0: F.pad(x, pad, value=value))
lowers("reflection_pad1d", "reflection_pad2d", "reflection_pad3d")(
    lambda x, pad: F.pad(x, pad, "reflect")
)
lowers("replication_pad1d", "replication_pad2d", "replication_pad3d")(
    lambda x, pad: F.pad(x, pad, "replicate")
)


@lowers("elu")
def _elu(x: Any, alpha: float = 1, scale: float = 1, input_scale: float = 1) -> Tensor:
    if input_scale == 1:
        return F.elu(x, alpha) if scale == 1 else F.elu(x, alpha) * scale
    return api.where(x > 0, x, F.elu(x * input_scale, alpha)) * scale


@lowers("convolution")
def _convolution(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    stride: Ints,
    padding: Ints,
    dilation: Ints,
    transposed: bool,
    output_padding: Ints,
    groups: int,
) -> Tensor:
    rank = weight.ndim - 2
    if transposed:
        function = getattr(F, f"conv_transpose{rank}d")
        return function(x, weight, bias, stride, padding, output_padding, groups, dilation)
    return getattr(F, f"conv{rank}d")(x, weight, bias, stride, padding, dilation, groups)


@lowers("layer_norm")
def _layer_norm(
    x: Tensor, shape: Ints, weight: Any = None, bias: Any = None, eps: float = 1e-5, *_: bool
) -> Tensor:
    return F.layer_norm(x, shape, weight, bias, eps)


@lowers("group_norm")
def _group_norm(
    x: Tensor, groups: int, weight: Any = None, bias: Any = None, eps: float = 1e-5, *_: bool
) -> Tensor:
    return F.group_norm(x, groups, weight, bias, eps)


@lowers("batch_norm")
def _batch_norm(x: Tensor, weight: Any, bias: Any, mean: Any, var: Any, *options: Any) -> Tensor:
    return F.batch_norm(x, mean, var, weight, bias, *options[:3])


@lowers("instance_norm")
def _instance_norm(x: Tensor, weight: Any, bias: Any, mean: Any, var: Any, *options: Any) -> Tensor:
    return F.instance_norm(x, mean, var, weight, bias, *options[:3])


lowers("native_layer_norm")(_first_of(3, _layer_norm))
lowers("native_batch_norm", "_native_batch_norm_legit.default")(_first_of(3, _batch_norm))
lowers("native_group_norm")(
    _first_of(3, lambda x, weight, bias, *rest: _group_norm(x, rest[3], weight, bias, rest[4]))
)
lowers("_native_batch_norm_legit_no_training")(
    _first_of(3, lambda *operands: _batch_norm(*operands[:5], False, *operands[5:]))
)
lowers("_native_batch_norm_legit.no_stats")(
    _first_of(3, lambda *operands: _batch_norm(*operands[:3], None, None, *operands[3:]))
)


def _uses_indices() -> bool:
    node = current_node.get(None)
    return node is None or any(user.args[1:2] != (0,) and user.users for user in node.users)


def _register_pools(rank: int) -> None:
    @lowers(f"avg_pool{rank}d")
    def average(x: Tensor, kernel: Ints, stride: Ints = (), *options: Any) -> Tensor:
        return getattr(F, f"avg_pool{rank}d")(x, kernel, stride or kernel, *options)

    @lowers(f"max_pool{rank}d")
    def largest(x: Tensor, kernel: Ints, stride: Ints = (), *options: Any, **keywords: Any) -> Any:
        return getattr(F, f"max_pool{rank}d")(x, kernel, stride or kernel, *options, **keywords)

    def with_indices(pool: Lowering) -> Lowering:
        return lambda *arguments: (
            pool(*arguments, return_indices=True) if _uses_indices() else (pool(*arguments), None)
        )

    def adaptive(*arguments: Any, **keywords: Any) -> Any:
        return getattr(F, f"adaptive_max_pool{rank}d")(*arguments, **keywords)

    lowers(f"max_pool{rank}d_with_indices")(with_indices(largest))
    lowers(f"adaptive_max_pool{rank}d")(with_indices(adaptive))


for _rank in _RANKS:
    _register_pools(_rank)


def _upsample(mode: str, antialias: bool = False) -> Lowering:
    def lowering(x: Tensor, size: Any, *options: Any) -> Tensor:
        *corners, scales = options
        return F.interpolate(x, size, scales, mode, *corners, antialias=antialias)

    return lowering


for _rank, _mode in zip(_RANKS, ("linear", "bilinear", "trilinear")):
    lowers(f"upsample_nearest{_rank}d.vec")(_upsample("nearest"))
    lowers(f"_upsample_nearest_exact{_rank}d.vec")(_upsample("nearest-exact"))
    lowers(f"upsample_{_mode}{_rank}d.vec")(_upsample(_mode))
lowers("upsample_bicubic2d.vec")(_upsample("bicubic"))
for _mode in ("bilinear", "bicubic"):
    lowers(f"_upsample_{_mode}2d_aa.vec")(_upsample(_mode, antialias=True))


@lowers("grid_sampler", "grid_sampler_2d", "grid_sampler_3d")
def _grid_sampler(x: Tensor, grid: Tensor, mode: int, padding: int, corners: bool) -> Tensor:
    modes, paddings = ("bilinear", "nearest", "bicubic"), ("zeros", "border", "reflection")
    return F.grid_sample(x, grid, modes[mode], paddings[padding], corners)
