"""Normalisation layers."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, ClassVar

from graphwright.runtime.tensors.core import tracing
from graphwright.runtime.tensors.core.errors import TorchError
from graphwright.runtime.tensors.core.tensor import Tensor
from graphwright.runtime.tensors.nn import functional as F
from graphwright.runtime.tensors.nn import init
from graphwright.runtime.tensors.nn.module import Module, variant
from graphwright.runtime.tensors.nn.parameter import Parameter, blank

__all__ = [
    "BatchNorm1d", "BatchNorm2d", "BatchNorm3d", "GroupNorm", "InstanceNorm1d", "InstanceNorm2d",
    "InstanceNorm3d", "LayerNorm", "RMSNorm", "SyncBatchNorm",
]  # fmt: skip


class _Affine(Module):
    def __init__(self, shape: Sequence[int], affine: bool, bias: bool, dtype: Any) -> None:
        super().__init__()
        for name, wanted in (("weight", affine), ("bias", affine and bias)):
            self.register_parameter(name, Parameter(blank(shape, dtype)) if wanted else None)
        _Affine.reset_parameters(self)

    def reset_parameters(self) -> None:
        for tensor, value in ((self.weight, 1), (self.bias, 0)):
            if tensor is not None:
                init.constant_(tensor, value)


class _Tracking(_Affine):
    _ranks: ClassVar[Sequence[int]]

    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = True,
        track_running_stats: bool = True,
        device: Any = None,
        dtype: Any = None,
        *,
        bias: bool = True,
    ) -> None:
        super().__init__([num_features], affine, bias, dtype)
        self.num_features, self.eps, self.momentum = num_features, eps, momentum
        self.affine, self.track_running_stats = affine, track_running_stats
        statistics = {
            "running_mean": blank([num_features], dtype),
            "running_var": init.ones_(blank([num_features], dtype)),
            "num_batches_tracked": blank([], int),
        }
        for name, tensor in statistics.items():
            self.register_buffer(name, tensor if track_running_stats else None)

    def _check_input_dim(self, input: Tensor) -> None:
        if input.ndim not in self._ranks:
            wanted = " or ".join(map(str, self._ranks))
            raise TorchError(f"{type(self).__name__} needs {wanted} axes, not {input.ndim}")


class _BatchNorm(_Tracking):
    def forward(self, input: Tensor) -> Any:
        self._check_input_dim(input)
        momentum, statistics = self.momentum or 0.0, (self.running_mean, self.running_var)
        if self.training and not self.track_running_stats:
            statistics = None, None
        elif self.training and tracing.active() is None:
            self.num_batches_tracked.array[...] += 1
            if self.momentum is None:
                momentum = 1 / self.num_batches_tracked.array.item()
        training = self.training or self.running_mean is None
        return F.batch_norm(
            input, *statistics, self.weight, self.bias, training, momentum, self.eps
        )


class _InstanceNorm(_Tracking):
    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = False,
        track_running_stats: bool = False,
        device: Any = None,
        dtype: Any = None,
        *,
        bias: bool = True,
    ) -> None:
        super().__init__(
            num_features, eps, momentum, affine, track_running_stats, dtype=dtype, bias=bias
        )

    def forward(self, input: Tensor) -> Any:
        self._check_input_dim(input)
        is_lone = input.ndim == self._ranks[0]
        state = self.running_mean, self.running_var, self.weight, self.bias
        options = self.training or not self.track_running_stats, self.momentum or 0.0, self.eps
        y = F.instance_norm(input.unsqueeze(0) if is_lone else input, *state, *options)
        return y.squeeze(0) if is_lone else y


BatchNorm1d = variant(_BatchNorm, "BatchNorm1d", _ranks=(2, 3))
BatchNorm2d = variant(_BatchNorm, "BatchNorm2d", _ranks=(4,))
BatchNorm3d = variant(_BatchNorm, "BatchNorm3d", _ranks=(5,))
SyncBatchNorm = variant(_BatchNorm, "SyncBatchNorm", _ranks=(2, 3, 4, 5))
InstanceNorm1d = variant(_InstanceNorm, "InstanceNorm1d", _ranks=(2, 3))
InstanceNorm2d = variant(_InstanceNorm, "InstanceNorm2d", _ranks=(3, 4))
InstanceNorm3d = variant(_InstanceNorm, "InstanceNorm3d", _ranks=(4, 5))


def _as_shape(given: int | Sequence[int]) -> tuple[int, ...]:
    return tuple(given) if isinstance(given, Sequence) else (given,)


class LayerNorm(_Affine):
    def __init__(
        self,
        normalized_shape: int | Sequence[int],
        eps: float = 1e-5,
        elementwise_affine: bool = True,
        bias: bool = True,
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        self.normalized_shape = _as_shape(normalized_shape)
        self.eps, self.elementwise_affine = eps, elementwise_affine
        super().__init__(self.normalized_shape, elementwise_affine, bias, dtype)

    def forward(self, input: Tensor) -> Any:
        return F.layer_norm(input, self.normalized_shape, self.weight, self.bias, self.eps)


class RMSNorm(_Affine):
    def __init__(
        self,
        normalized_shape: int | Sequence[int],
        eps: float | None = None,
        elementwise_affine: bool = True,
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        super().__init__(_as_shape(normalized_shape), elementwise_affine, False, dtype)
        self.normalized_shape = _as_shape(normalized_shape)
        self.eps, self.elementwise_affine = eps, elementwise_affine

    def forward(self, x: Tensor) -> Any:
        return F.rms_norm(x, self.normalized_shape, self.weight, self.eps)


class GroupNorm(_Affine):
    def __init__(
        self,
        num_groups: int,
        num_channels: int,
        eps: float = 1e-5,
        affine: bool = True,
        device: Any = None,
        dtype: Any = None,
        *,
        bias: bool = True,
    ) -> None:
        if num_channels % num_groups:
            raise TorchError(f"{num_groups} groups do not divide {num_channels} channels")
        super().__init__([num_channels], affine, bias, dtype)
        self.num_groups, self.num_channels = num_groups, num_channels
        self.eps, self.affine = eps, affine

    def forward(self, input: Tensor) -> Any:
        return F.group_norm(input, self.num_groups, self.weight, self.bias, self.eps)
