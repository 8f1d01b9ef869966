"""Layers, where ATen's form differs from ``torch.nn.functional``'s."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from graphwright.errors import UnsupportedError
from graphwright.frontends.torch.aten.registry import Lowering, current_node, lowers
from graphwright.ir import Value, op
from graphwright.ir.ops.adaptive import fractional_max_pool
from graphwright.runtime import torch as api
from graphwright.runtime.tensors.core.lowering import lowered
from graphwright.runtime.tensors.nn.functional.arguments import batched
from graphwright.runtime.tensors.nn.functional.dropping import idle_dropout
from graphwright.runtime.torch import Tensor
from graphwright.runtime.torch.nn import functional as F

Ints = Sequence[int]
_RANKS = (1, 2, 3)


def _first_of(count: int, lowering: Lowering) -> Lowering:
    """For an op whose other results serve only the backward pass."""
    return lambda *arguments: (lowering(*arguments), *[None] * (count - 1))


def _dropout(kind: str, inplace: bool = False) -> Lowering:
    def lowering(x: Tensor, p: float, train: bool | None) -> Tensor:
        if p and train is not False:
            raise UnsupportedError(
                "dropout is active, as in training: export the model in eval mode"
            )
        return idle_dropout(kind, x, p, inplace)

    return lowering


DROPOUTS = {
    "dropout": "Dropout",
    "feature_dropout": "ChannelDropout",
    "alpha_dropout": "AlphaDropout",
    "feature_alpha_dropout": "AlphaDropout",
}
"""The op that records each of ATen's."""

for _name, _kind in DROPOUTS.items():
    lowers(_name)(_dropout(_kind))
    lowers(f"{_name}_")(_dropout(_kind, inplace=True))
lowers("native_dropout")(_first_of(2, _dropout("Dropout")))
lowers("rrelu")(lambda x, *options: F.rrelu(x, *options[:3]))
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
    return api.where(x > 0, x, api.expm1(x * input_scale) * alpha) * scale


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


def _with_statistics(y: Tensor, rows: Callable[[], Any], eps: float, shape: Any) -> tuple[Any, ...]:
    """``y``, and if they are read, the mean and the inverse deviation of each of ``rows``."""
    if not _uses_others():
        return y, None, None
    variance, mean = api.var_mean(rows(), -1, correction=0)
    return y, mean.reshape(shape), (variance + eps).rsqrt().reshape(shape)


@lowers("native_layer_norm")
def _native_layer_norm(x: Any, shape: Ints, weight: Any, bias: Any, eps: float) -> tuple[Any, ...]:
    y, kept = _layer_norm(x, shape, weight, bias, eps), (*x.shape[: -len(shape)], *[1] * len(shape))
    return _with_statistics(y, lambda: x.flatten(-len(shape)), eps, kept)


@lowers("native_group_norm")
def _native_group_norm(x: Any, weight: Any, bias: Any, *options: Any) -> tuple[Any, ...]:
    batch, channels, pixels, groups, eps = options
    y, size = _group_norm(x, groups, weight, bias, eps), channels // groups * pixels
    return _with_statistics(y, lambda: x.reshape(batch, groups, size), eps, (batch, groups))


@lowers("native_batch_norm", "_native_batch_norm_legit.default")
def _native_batch_norm(x: Any, *operands: Any) -> tuple[Any, ...]:
    *_, training, _, eps = operands
    y = _batch_norm(x, *operands)
    if not training:
        return y, x.new_zeros(0), x.new_zeros(0)
    return _with_statistics(y, lambda: x.transpose(0, 1).flatten(1), eps, x.shape[1:2])


lowers("_native_batch_norm_legit_no_training")(
    _first_of(3, lambda *operands: _batch_norm(*operands[:5], False, *operands[5:]))
)
lowers("_native_batch_norm_legit.no_stats")(
    _first_of(3, lambda *operands: _batch_norm(*operands[:3], None, None, *operands[3:]))
)


def _uses_others() -> bool:
    """Whether the program may read any result of the current op but its first."""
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
            pool(*arguments, return_indices=True) if _uses_others() else (pool(*arguments), None)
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


@lowers("fractional_max_pool2d", "fractional_max_pool3d")
@lowered
def _fractional_max_pool(x: Value, kernel: Ints, sizes: Any, samples: Value) -> Any:
    """``samples`` has a number for each plane and axis. In 2-D the width comes first."""
    count = len(kernel)

    def pool(x: Value) -> tuple[Value, ...]:
        shifts = [op.Gather(samples, axis, axis=2) for axis in range(count)]
        return fractional_max_pool(x, kernel, sizes, shifts[::-1] if count == 2 else shifts)

    return batched(x, count, pool)


@lowers("torch_nn::_linear_cross_entropy_batch_chunked")
def _linear_cross_entropy(
    x: Tensor, matrix: Tensor, target: Tensor, bias: Any, weight: Any, *options: Any
) -> tuple[Any, ...]:
    settings = dict(zip(("reduction", "ignore_index", "label_smoothing"), options))
    return F.cross_entropy(F.linear(x, matrix, bias), target, weight, **settings), None, None, None


lowers("torch_nn::_linear_cross_entropy_batch_chunked_no_reduction")(
    lambda *operands: _linear_cross_entropy(*operands[:5], "none", operands[5])[0]
)
