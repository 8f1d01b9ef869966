"""The layers and functions that emitted NumPy files get a copy of, as far as they use them."""

import math
from typing import Any

import numpy as np

from graphwright.ir.ops.convolution import conv
from graphwright.ir.ops.elementwise import erf
from graphwright.ir.types import Array, Ints


class Module:
    """A part of the model. Calling it runs its forward method."""

    forward: Any

    def __call__(self, *inputs: Any) -> Any:
        with np.errstate(all="ignore"):
            return self.forward(*inputs)


class ModuleDict(Module):
    def __init__(self, modules: dict[str, Any] | None = None) -> None:
        vars(self).update(modules or {})

    def __getitem__(self, name: str) -> Any:
        return getattr(self, name)

    def __setitem__(self, name: str, item: Any) -> None:
        setattr(self, name, item)


class Identity(Module):
    def forward(self, x: Array) -> Array:
        return x


class Sequential(list):
    def __init__(self, *layers: Module) -> None:
        super().__init__(layers)

    def __call__(self, x: Any) -> Any:
        for layer in self:
            x = layer(x)
        return x


def assign_weights(model: Module, weights: dict[str, Array]) -> None:
    """Put each array where its key says, such as layers.0.weight. This empties the dict."""
    while weights:
        key, array = weights.popitem()
        *path, last = key.split(".")
        owner: Any = model
        for name in path:
            owner = owner[int(name)] if isinstance(owner, list) else getattr(owner, name)
        blank = getattr(owner, last)
        if blank.shape != array.shape:
            raise ValueError(f"{key} needs the shape {blank.shape}, not {array.shape}")
        setattr(owner, last, array.astype(blank.dtype, copy=False))


def linear(x: Array, weight: Array, bias: Array | None = None) -> Array:
    return x @ weight.T if bias is None else x @ weight.T + bias


class Linear(Module):
    def __init__(self, in_features: int, out_features: int, bias: bool = True) -> None:
        self.weight = np.zeros((out_features, in_features), np.float32)
        self.bias = np.zeros(out_features, np.float32) if bias else None

    def forward(self, x: Array) -> Array:
        return linear(x, self.weight, self.bias)


class Embedding(Module):
    def __init__(self, count: int, width: int) -> None:
        self.weight = np.zeros((count, width), np.float32)

    def forward(self, indices: Array) -> Array:
        return np.take(self.weight, indices, axis=0)


def repeated(sizes: int | Ints, count: int) -> Ints:
    return (sizes,) * count if isinstance(sizes, int) else sizes


class Conv(Module):
    """A tuple for padding holds every axis's start, and then every axis's end."""

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Ints,
        stride: int | Ints = 1,
        padding: int | Ints = 0,
        dilation: int | Ints = 1,
        groups: int = 1,
        bias: bool = True,
    ) -> None:
        self.weight = np.zeros((out_channels, in_channels // groups, *kernel_size), np.float32)
        self.bias = np.zeros(out_channels, np.float32) if bias else None
        self.window: dict[str, Any] = {
            "strides": repeated(stride, len(kernel_size)),
            "dilations": repeated(dilation, len(kernel_size)),
            "pads": repeated(padding, 2 * len(kernel_size)),
            "group": groups,
        }

    def forward(self, x: Array) -> Array:
        return conv(x, self.weight, self.bias, **self.window)


def layer_norm(x: Array, weight: Array, bias: Array, eps: float = 1e-5) -> Array:
    centred = x - x.mean(-1, keepdims=True)
    variance = np.square(centred).mean(-1, keepdims=True)
    return centred / np.sqrt(variance + eps) * weight + bias


class LayerNorm(Module):
    def __init__(self, width: int, eps: float = 1e-5) -> None:
        self.weight = np.ones(width, np.float32)
        self.bias = np.zeros(width, np.float32)
        self.eps = eps

    def forward(self, x: Array) -> Array:
        return layer_norm(x, self.weight, self.bias, self.eps)


def rms_norm(x: Array, weight: Array, eps: float = 1e-5) -> Array:
    return x / np.sqrt(np.square(x).mean(-1, keepdims=True) + eps) * weight


class RMSNorm(Module):
    def __init__(self, width: int, eps: float = 1e-5) -> None:
        self.weight = np.ones(width, np.float32)
        self.eps = eps

    def forward(self, x: Array) -> Array:
        return rms_norm(x, self.weight, self.eps)


def batch_norm(
    x: Array, weight: Array, bias: Array, mean: Array, variance: Array, eps: float = 1e-5
) -> Array:
    shape = (-1, *[1] * (x.ndim - 2))
    gain = weight / np.sqrt(variance + eps)
    return (x - mean.reshape(shape)) * gain.reshape(shape) + bias.reshape(shape)


class BatchNorm(Module):
    def __init__(self, channels: int, eps: float = 1e-5) -> None:
        self.weight = np.ones(channels, np.float32)
        self.bias = np.zeros(channels, np.float32)
        self.running_mean = np.zeros(channels, np.float32)
        self.running_var = np.ones(channels, np.float32)
        self.eps = eps

    def forward(self, x: Array) -> Array:
        return batch_norm(x, self.weight, self.bias, self.running_mean, self.running_var, self.eps)


def gelu(x: Array) -> Array:
    return 0.5 * x * (1 + erf(x * math.sqrt(0.5)).astype(x.dtype))


def softmax(x: Array, axis: int = -1) -> Array:
    powers = np.exp(x - x.max(axis, keepdims=True, initial=-np.inf))
    return powers / powers.sum(axis, keepdims=True)


def attend(
    query: Array,
    key: Array,
    value: Array,
    mask: Array | None = None,
    scale: float | None = None,
    is_causal: bool = False,
) -> Array:
    """A bool mask keeps, and a float one is added. A query that may see no key gives zeros."""
    scores = query @ key.swapaxes(-1, -2)
    scores *= query.shape[-1] ** -0.5 if scale is None else scale
    if is_causal:
        scores = np.where(np.tri(*scores.shape[-2:], dtype=np.bool_), scores, -np.inf)
    if mask is None:
        return softmax(scores) @ value
    scores = np.where(mask, scores, -np.inf) if mask.dtype == bool else scores + mask
    is_blind = np.isneginf(scores).all(-1, keepdims=True)
    return np.where(is_blind, 0, softmax(scores)) @ value
