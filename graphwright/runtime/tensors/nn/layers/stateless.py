"""Layers without weights. Each is a function, with its settings kept as attributes."""

from __future__ import annotations

import inspect
from typing import Any, ClassVar

from graphwright.runtime.tensors.core.tensor import Tensor
from graphwright.runtime.tensors.nn import functional as F
from graphwright.runtime.tensors.nn.functional.arguments import Function
from graphwright.runtime.tensors.nn.module import Module, variant

__all__ = [
    "CELU", "ELU", "GELU", "GLU", "SELU", "AdaptiveAvgPool1d", "AdaptiveAvgPool2d",
    "AdaptiveAvgPool3d", "AdaptiveMaxPool1d", "AdaptiveMaxPool2d", "AdaptiveMaxPool3d",
    "AlphaDropout", "AvgPool1d", "AvgPool2d", "AvgPool3d", "ChannelShuffle", "CircularPad1d",
    "CircularPad2d", "CircularPad3d", "ConstantPad1d", "ConstantPad2d", "ConstantPad3d",
    "CosineSimilarity", "CrossEntropyLoss", "Dropout", "Dropout1d", "Dropout2d", "Dropout3d",
    "Flatten", "Fold", "Hardshrink", "Hardsigmoid", "Hardswish", "Hardtanh", "Identity", "L1Loss",
    "LPPool1d", "LPPool2d", "LPPool3d", "LeakyReLU", "LocalResponseNorm", "LogSigmoid",
    "LogSoftmax", "MSELoss", "MaxPool1d", "MaxPool2d", "MaxPool3d", "MaxUnpool1d", "MaxUnpool2d",
    "MaxUnpool3d", "Mish", "NLLLoss", "PairwiseDistance", "PixelShuffle", "PixelUnshuffle", "RReLU",
    "ReLU", "ReLU6", "ReflectionPad1d", "ReflectionPad2d", "ReflectionPad3d", "ReplicationPad1d",
    "ReplicationPad2d", "ReplicationPad3d", "SiLU", "Sigmoid", "Softmax", "Softmax2d", "Softmin",
    "Softplus", "Softshrink", "Softsign", "Tanh", "Tanhshrink", "Threshold", "Unflatten", "Unfold",
    "Upsample", "UpsamplingBilinear2d", "UpsamplingNearest2d", "ZeroPad1d", "ZeroPad2d",
    "ZeroPad3d",
]  # fmt: skip


class _Stateless(Module):
    """The constructor takes what ``function`` does after its inputs, in that order or ``order``."""

    _function: ClassVar[Function]
    _settings: ClassVar[inspect.Signature]
    _has_modes: ClassVar[bool]

    def __init__(self, *arguments: Any, **keywords: Any) -> None:
        super().__init__()
        bound = self._settings.bind(*arguments, **keywords)
        bound.apply_defaults()
        vars(self).update(bound.arguments)
        if "stride" in bound.arguments and self.stride is None and "norm_type" not in vars(self):
            self.stride: Any = self.kernel_size

    def forward(self, *inputs: Tensor, **keywords: Any) -> Any:
        settings = {name: getattr(self, name) for name in self._settings.parameters}
        if self._has_modes:
            settings["training"] = self.training
        return type(self)._function(*inputs, **settings | keywords)

    def extra_repr(self) -> str:
        return ", ".join(f"{name}={getattr(self, name)!r}" for name in self._settings.parameters)


def _layer(name: str, function: Function, inputs: int = 1, order: str = "") -> Any:
    parameters = inspect.signature(function).parameters
    names = order.split() or [key for key in list(parameters)[inputs:] if key != "training"]
    return variant(
        _Stateless,
        name,
        _function=staticmethod(function),
        _settings=inspect.Signature([parameters[key] for key in names]),
        _has_modes="training" in parameters,
    )


def _layers(name: str, stem: str, **options: Any) -> list[Any]:
    return [_layer(f"{name}{n}d", getattr(F, f"{stem}{n}d"), **options) for n in (1, 2, 3)]


ReLU = _layer("ReLU", F.relu)
ReLU6 = _layer("ReLU6", F.relu6)
LeakyReLU = _layer("LeakyReLU", F.leaky_relu)
RReLU = _layer("RReLU", F.rrelu)
ELU = _layer("ELU", F.elu)
CELU = _layer("CELU", F.celu)
SELU = _layer("SELU", F.selu)
GELU = _layer("GELU", F.gelu)
GLU = _layer("GLU", F.glu)
SiLU = _layer("SiLU", F.silu)
Mish = _layer("Mish", F.mish)
Sigmoid = _layer("Sigmoid", F.sigmoid)
LogSigmoid = _layer("LogSigmoid", F.logsigmoid)
Tanh = _layer("Tanh", F.tanh)
Tanhshrink = _layer("Tanhshrink", F.tanhshrink)
Hardtanh = _layer("Hardtanh", F.hardtanh)
Hardsigmoid = _layer("Hardsigmoid", F.hardsigmoid)
Hardswish = _layer("Hardswish", F.hardswish)
Hardshrink = _layer("Hardshrink", F.hardshrink)
Softshrink = _layer("Softshrink", F.softshrink)
Softplus = _layer("Softplus", F.softplus)
Softsign = _layer("Softsign", F.softsign)
Threshold = _layer("Threshold", F.threshold)
Softmax = _layer("Softmax", F.softmax, order="dim")
Softmin = _layer("Softmin", F.softmin, order="dim")
LogSoftmax = _layer("LogSoftmax", F.log_softmax, order="dim")
Softmax2d = _layer("Softmax2d", lambda input: F.softmax(input, -3))

Dropout = _layer("Dropout", F.dropout)
AlphaDropout = _layer("AlphaDropout", F.alpha_dropout)
Dropout1d, Dropout2d, Dropout3d = _layers("Dropout", "dropout")

MaxPool1d, MaxPool2d, MaxPool3d = _layers(
    "MaxPool", "max_pool", order="kernel_size stride padding dilation return_indices ceil_mode"
)
MaxUnpool1d, MaxUnpool2d, MaxUnpool3d = _layers(
    "MaxUnpool", "max_unpool", order="kernel_size stride padding"
)
AvgPool1d, AvgPool2d, AvgPool3d = _layers("AvgPool", "avg_pool")
LPPool1d, LPPool2d, LPPool3d = _layers("LPPool", "lp_pool")
AdaptiveAvgPool1d, AdaptiveAvgPool2d, AdaptiveAvgPool3d = _layers(
    "AdaptiveAvgPool", "adaptive_avg_pool"
)
AdaptiveMaxPool1d, AdaptiveMaxPool2d, AdaptiveMaxPool3d = _layers(
    "AdaptiveMaxPool", "adaptive_max_pool"
)

LocalResponseNorm = _layer("LocalResponseNorm", F.local_response_norm)
PixelShuffle = _layer("PixelShuffle", F.pixel_shuffle)
PixelUnshuffle = _layer("PixelUnshuffle", F.pixel_unshuffle)
ChannelShuffle = _layer("ChannelShuffle", F.channel_shuffle)
Unfold = _layer("Unfold", F.unfold)
Fold = _layer("Fold", F.fold)
Flatten = _layer(
    "Flatten", lambda input, start_dim=1, end_dim=-1: input.flatten(start_dim, end_dim)
)
Unflatten = _layer(
    "Unflatten", lambda input, dim, unflattened_size: input.unflatten(dim, unflattened_size)
)
Upsample = _layer(
    "Upsample", F.interpolate, order="size scale_factor mode align_corners recompute_scale_factor"
)

CosineSimilarity = _layer("CosineSimilarity", F.cosine_similarity, inputs=2)
PairwiseDistance = _layer("PairwiseDistance", F.pairwise_distance, inputs=2)
MSELoss = _layer("MSELoss", F.mse_loss, inputs=2)
L1Loss = _layer("L1Loss", F.l1_loss, inputs=2)


class _ClassLoss(Module):
    def __init__(self, weight: Tensor | None = None, **options: Any) -> None:
        super().__init__()
        self.register_buffer("weight", weight)
        self._options = options


class NLLLoss(_ClassLoss):
    def forward(self, input: Tensor, target: Tensor) -> Any:
        return F.nll_loss(input, target, self.weight, **self._options)


class CrossEntropyLoss(_ClassLoss):
    def forward(self, input: Tensor, target: Tensor) -> Any:
        return F.cross_entropy(input, target, self.weight, **self._options)


class UpsamplingNearest2d(Upsample):  # type: ignore[valid-type, misc]
    def __init__(self, size: Any = None, scale_factor: Any = None) -> None:
        super().__init__(size, scale_factor)


class UpsamplingBilinear2d(Upsample):  # type: ignore[valid-type, misc]
    def __init__(self, size: Any = None, scale_factor: Any = None) -> None:
        super().__init__(size, scale_factor, "bilinear", align_corners=True)


class Identity(Module):
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__()

    def forward(self, input: Any) -> Any:
        return input


class _Pad(Module):
    _count: ClassVar[int]
    _mode: ClassVar[str]

    def __init__(self, padding: Any, value: float = 0.0) -> None:
        super().__init__()
        is_listed = isinstance(padding, list | tuple)
        self.padding = tuple(padding) if is_listed else (padding,) * (2 * self._count)
        self.value = value

    def forward(self, input: Tensor) -> Any:
        return F.pad(input, self.padding, self._mode, self.value)


def _pads(name: str, mode: str) -> list[Any]:
    return [variant(_Pad, f"{name}Pad{n}d", _mode=mode, _count=n) for n in (1, 2, 3)]


ConstantPad1d, ConstantPad2d, ConstantPad3d = _pads("Constant", "constant")
ZeroPad1d, ZeroPad2d, ZeroPad3d = _pads("Zero", "constant")
ReflectionPad1d, ReflectionPad2d, ReflectionPad3d = _pads("Reflection", "reflect")
ReplicationPad1d, ReplicationPad2d, ReplicationPad3d = _pads("Replication", "replicate")
CircularPad1d, CircularPad2d, CircularPad3d = _pads("Circular", "circular")
