"""A NumPy model. Its weights are in model.safetensors, beside this file.

Inputs:
    image: float32[batch, 2, 4, 4]
    mask: float32[4, 4]

Outputs:
    states: float32[batch, 4, 3]
    pooled: float32[batch, 4]

Usage:
    from model import load
    model = load()
    states, pooled = model(image, mask)
"""

import math
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from safetensors.numpy import load_file

# The name, dtype and sizes of each, as the original model has them.
INPUTS = [("image", "float32", ["batch", 2, 4, 4]), ("mask", "float32", [4, 4])]
OUTPUTS = [("states", "float32", ["batch", 4, 3]), ("pooled", "float32", ["batch", 4])]

# The layers and functions that the model is made of. Its own classes follow them.
# fmt: off
Array: TypeAlias = np.ndarray[Any, Any]


class Module:
    """A part of the model. Calling it runs its forward method."""

    forward: Any

    def __call__(self, *inputs: Any) -> Any:
        with np.errstate(all="ignore"):
            return self.forward(*inputs)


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


def linear(x: Array, weight: Array, bias: Array | None = None) -> Array:
    return x @ weight.T if bias is None else x @ weight.T + bias


class Linear(Module):
    def __init__(self, in_features: int, out_features: int, bias: bool = True) -> None:
        self.weight = np.zeros((out_features, in_features), np.float32)
        self.bias = np.zeros(out_features, np.float32) if bias else None

    def forward(self, x: Array) -> Array:
        return linear(x, self.weight, self.bias)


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


def erf(x: Array) -> Array:
    return np.fromiter(map(math.erf, x.ravel().tolist()), np.float64, x.size).reshape(x.shape)


def gelu(x: Array) -> Array:
    return 0.5 * x * (1 + erf(x * math.sqrt(0.5)).astype(x.dtype))


def split(x: Array, sizes: Array, *, axis: int = 0) -> list[Array]:
    """The sizes of the parts are always given."""
    if sizes.sum() != x.shape[axis] or (sizes < 0).any():
        raise ValueError(f"{x.shape[axis]} items cannot be split into {sizes.tolist()}")
    return np.split(x, np.cumsum(sizes)[:-1], axis)


def sigmoid(x: Array) -> Array:
    return 1 / (1 + np.exp(-x))


Ints: TypeAlias = tuple[int, ...]


def sliding_windows(
    x: Array, kernel: Ints, strides: Ints, dilations: Ints, pads: Ints, fill: Any
) -> Array:
    """A view of padded ``x`` with the axes (batch, channel, *position, *kernel)."""
    count = len(kernel)
    if any(pads):
        x = np.pad(x, [(0, 0), (0, 0), *zip(pads[:count], pads[count:])], constant_values=fill)
    spans = [(width - 1) * dilation + 1 for width, dilation in zip(kernel, dilations)]
    view: Any = np.lib.stride_tricks.sliding_window_view(x, spans, tuple(range(2, x.ndim)))
    return view[(..., *(slice(None, None, step) for step in strides + dilations))]


def same_pads(sizes: Ints, kernel: Ints, strides: Ints, dilations: Ints, auto_pad: str) -> Ints:
    """SAME padding for sizes that are known. Kernels use it, so it needs nothing of the IR."""
    spans = zip(sizes, kernel, strides, dilations)
    totals = [max((k - 1) * d - (n - 1) % s, 0) for n, k, s, d in spans]
    small, large = [t // 2 for t in totals], [t - t // 2 for t in totals]
    return tuple(small + large if auto_pad == "SAME_UPPER" else large + small)


def conv(
    x: Array,
    weight: Array,
    bias: Array | None = None,
    *,
    strides: Ints = (),
    dilations: Ints = (),
    pads: Ints = (),
    group: int = 1,
    auto_pad: str = "NOTSET",
) -> Array:
    kernel, count = weight.shape[2:], x.ndim - 2
    if auto_pad != "NOTSET":
        pads = same_pads(x.shape[2:], kernel, strides, dilations, auto_pad)
    view = sliding_windows(x, kernel, strides, dilations, pads, 0)
    sizes = view.shape[2 : 2 + count]
    view = view.transpose(0, 1, *range(2 + count, view.ndim), *range(2, 2 + count))
    matrix = weight.reshape(group, len(weight) // group, math.prod(weight.shape[1:]))
    y = np.empty((len(x), len(weight), *sizes), x.dtype)
    for index, patches in enumerate(view):
        columns = patches.reshape(group, matrix.shape[2], math.prod(sizes))
        y[index] = (matrix @ columns).reshape(y.shape[1:])
    return y if bias is None else y + bias.reshape(-1, *[1] * count)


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


def fold_windows(ufunc: np.ufunc, view: Array, kernel: Ints) -> Array:
    """Combine the items of each window, one tap at a time, which is faster than reducing."""
    taps = (view[(..., *tap)] for tap in np.ndindex(*kernel))
    result = next(taps).copy()
    for tap in taps:
        ufunc(result, tap, out=result)
    return result


def ceil_mode_pads(sizes: Ints, kernel: Ints, strides: Ints, dilations: Ints, pads: Ints) -> Ints:
    """``pads`` with the ends grown to hold the last, overhanging window."""
    starts, ends = pads[: len(sizes)], []
    for n, k, s, d, before, after in zip(
        sizes, kernel, strides, dilations, starts, pads[len(sizes) :]
    ):
        span = (k - 1) * d + 1
        last = (n + min(before + after - span + s - 1, before - 1)) // s
        ends.append(max(last * s + span - n - before, 0))
    return (*starts, *ends)


def value_range(x: Array) -> tuple[Any, Any]:
    """The lowest and the highest value of the dtype of ``x``."""
    if x.dtype.kind in "iu":
        return np.iinfo(x.dtype).min, np.iinfo(x.dtype).max
    return (False, True) if x.dtype == bool else (-np.inf, np.inf)


def max_pool(
    x: Array,
    *,
    kernel_shape: Ints,
    strides: Ints = (),
    dilations: Ints = (),
    pads: Ints = (),
    ceil_mode: bool = False,
    auto_pad: str = "NOTSET",
) -> Array:
    """The maxima only, without their indices."""
    window = (kernel_shape, strides, dilations)
    if auto_pad != "NOTSET":
        pads = same_pads(x.shape[2:], *window, auto_pad)
    if ceil_mode:
        pads = ceil_mode_pads(x.shape[2:], *window, pads)
    view = sliding_windows(x, *window, pads, value_range(x)[0])
    return fold_windows(np.maximum, view, kernel_shape)
# fmt: on


class Attention(Module):
    def __init__(self) -> None:
        super().__init__()
        self.norm = LayerNorm(4)
        self.project = Linear(4, 12)

    def forward(self, x: Array, mask: Array) -> Array:
        project = self.project(self.norm(x))
        query = project[..., :4]
        key = project[..., 4:8]
        value = project[..., 8:12]
        context = attend(query, key, value, mask)
        return x + gelu(context)


class Memory(Module):
    def __init__(self) -> None:
        super().__init__()
        self.weight = np.zeros((1, 24), np.float32)
        self.projection = np.zeros((1, 12, 3), np.float32)
        self.projection_1 = np.zeros((1, 12, 4), np.float32)

    def forward(self, x: Array, image: Array) -> Array:
        batch = image.shape[0]
        filled = np.zeros((1, batch, 3), dtype=np.float32)
        x = x.transpose(1, 0, 2)
        y = self.weight.reshape(24)
        first, second = split(y, np.array([12, 12]))
        summed = first + second
        projection = self.projection.reshape(12, 3)
        filled_1 = filled.reshape(batch, 3)
        projection_1 = self.projection_1.reshape(12, 4)
        projected = linear(x, projection_1, summed)
        hidden = filled.reshape(batch, 3)
        cell = filled_1
        steps = []
        for step in range(4):
            x = linear(hidden, projection)
            x = projected[np.array(step)] + x
            y = np.array([3, 3, 3, 3])
            input_gate, output_gate, forget_gate, candidate = split(x, y, axis=1)
            input_gate = sigmoid(input_gate)
            x = sigmoid(forget_gate) * cell
            cell_1 = x + input_gate * np.tanh(candidate)
            output_gate = sigmoid(output_gate)
            x = output_gate * np.tanh(cell_1)
            steps.append(x)
            hidden, cell = x, cell_1
        x = np.stack(steps).reshape(4, 1, batch, 3).squeeze(1)
        return x.transpose(1, 0, 2)


class Model(Module):
    def __init__(self) -> None:
        super().__init__()
        self.stem = [Conv(2, 4, (3, 3), padding=1)]
        self.blocks = [Attention() for _ in range(3)]
        self.memory = Memory()

    def forward(self, image: Array, mask: Array) -> tuple[Array, Array]:
        x = np.maximum(self.stem[0](image), 0.0)
        x = max_pool(
            x, kernel_shape=(2, 2), strides=(2, 2), dilations=(1, 1), pads=(0, 0, 0, 0)
        )
        x = x.reshape(image.shape[0], 4, 4).transpose(0, 2, 1)
        for layer in self.blocks:
            x = layer(x, mask)
        return self.memory(x, image), x.mean(1)


def load() -> Model:
    """The model with its trained weights."""
    model = Model()
    weights = load_file(Path(__file__).with_name("model.safetensors"))
    assign_weights(model, weights)
    return model
