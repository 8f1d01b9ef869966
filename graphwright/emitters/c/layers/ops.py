"""The ops that exist only on the way to C: one for each kernel, on the layout that it reads.

Each is defined by ordinary ops, which gives it its shapes and guards and lets NumPy run it.
Images are channels-last, while convolution weights keep their usual layout.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

from graphwright.ir import guards
from graphwright.ir.builder import bind, op
from graphwright.ir.dims import Dim
from graphwright.ir.graph import Node, Value
from graphwright.ir.ops.attention import repeat_heads
from graphwright.ir.ops.matmul import swap_last_axes
from graphwright.ir.ops.quantization import rounded
from graphwright.ir.ops.rules import cast, first_order
from graphwright.ir.registry import composite
from graphwright.ir.types import FLOAT32


class Activation(NamedTuple):
    """An activation that an epilogue can apply: a key of ``ACTIVATIONS``, and its parameters.

    Its result is multiplied by ``scale`` and raised by ``shift``.
    """

    name: str
    alpha: float = 0.0
    beta: float = 0.0
    scale: float = 1.0
    shift: float = -0.0

    @property
    def is_affine(self) -> bool:
        return self.scale != 1 or self.shift != 0

    def applied_to(self, x: Value) -> Value:
        """The activation of ``x`` in ordinary ops."""
        y = ACTIVATIONS[self.name](x, self.alpha, self.beta)
        return y * self.scale + self.shift if self.is_affine else y


ACTIVATIONS: dict[str, Any] = {
    "GW_RELU": lambda x, *_: op.Relu(x),
    "GW_CLIP": op.Clip,
    "GW_LEAKY_RELU": lambda x, alpha, _: op.LeakyRelu(x, alpha=alpha),
    "GW_SIGMOID": lambda x, *_: op.Sigmoid(x),
    "GW_TANH": lambda x, *_: op.Tanh(x),
    "GW_GELU": lambda x, *_: op.Gelu(x),
    "GW_GELU_TANH": lambda x, *_: op.Gelu(x, approximate="tanh"),
    "GW_SILU": lambda x, *_: op.Swish(x),
    "GW_HARD_SIGMOID": lambda x, alpha, beta: op.HardSigmoid(x, alpha=alpha, beta=beta),
    "GW_HARD_SWISH": lambda x, *_: op.HardSwish(x),
}

WITH_EPILOGUE = ("c.Conv", "c.ConvTranspose", "c.MatMul", "c.MatMulInteger", "c.ConvInteger")
"""Ops whose operands start (input, weight, bias, residual), and which have an ``activation``."""


def channels_first(x: Value) -> Value:
    return op.Transpose(x, perm=first_order(x.rank))


def channels_last(x: Value) -> Value:
    return op.Transpose(x, perm=(0, *range(2, x.rank), 1))


def window_size(node: Node, window: dict[str, Any]) -> Sequence[Dim]:
    """The taps along each axis of a pool or a convolution whose attributes are ``window``."""
    return window.get("kernel_shape") or node.inputs[1].shape[2:]


def _on_image(kind: str, x: Value, *operands: Value | None, **attrs: Any) -> Value:
    return channels_last(bind(kind, channels_first(x), *operands, **attrs))


def _finish(y: Value, residual: Value | None, activation: Activation | None) -> Value:
    y = y if residual is None else y + residual
    return y if activation is None else activation.applied_to(y)


def _convolution(
    kind: str,
    x: Value,
    weight: Value,
    bias: Value | None = None,
    residual: Value | None = None,
    *,
    window: dict[str, Any],
    activation: Activation | None = None,
) -> Value:
    """``window`` holds the attributes of the ordinary op, here and below."""
    return _finish(_on_image(kind, x, weight, bias, **window), residual, activation)


def _pool(kind: str, x: Value, *, window: dict[str, Any]) -> Value:
    return _on_image(kind, x, **window)


composite("c.Conv")(partial(_convolution, "Conv"))
composite("c.ConvTranspose")(partial(_convolution, "ConvTranspose"))
composite("c.MaxPool")(partial(_pool, "MaxPool"))
composite("c.AveragePool")(partial(_pool, "AveragePool"))


@composite("c.GlobalAveragePool")
def global_average_pool(x: Value, *, start: int, end: int, keepdims: bool) -> Value:
    """The mean over a run of axes; those before it are the batch and those after the channels."""
    return op.ReduceMean(x, list(range(start, end)), keepdims=keepdims)


@composite("c.MatMul")
def matmul(
    a: Value,
    b: Value,
    bias: Value | None = None,
    residual: Value | None = None,
    *,
    transposed: bool = False,
    activation: Activation | None = None,
) -> Value:
    """Both factors have two axes or more. A ``transposed`` ``b`` is (..., columns, depth)."""
    y = a @ (swap_last_axes(b) if transposed else b)
    if bias is not None:
        guards.same(bias.shape[0], y.shape[-1], "the size of the bias")
    return _finish(y if bias is None else y + bias, residual, activation)


@composite("c.MatMulInteger")
def scaled_integer_matmul(
    a: Value,
    b: Value,
    bias: Value | None = None,
    residual: Value | None = None,
    a_zero: Value | None = None,
    b_zero: Value | None = None,
    scale: Value | None = None,
    *,
    activation: Activation | None = None,
) -> Value:
    """``b`` is a stored matrix, and ``scale`` has one float or one for each column."""
    assert scale is not None
    y = cast(op.MatMulInteger(a, b, a_zero, b_zero), FLOAT32) * scale
    return _finish(y if bias is None else y + bias, residual, activation)


@composite("c.ConvInteger")
def integer_convolution(
    x: Value,
    weight: Value,
    bias: Value | None = None,
    residual: Value | None = None,
    x_zero: Value | None = None,
    weight_zero: Value | None = None,
    scale: Value | None = None,
    *,
    window: dict[str, Any],
    activation: Activation | None = None,
) -> Value:
    """The integer sums, or with a ``scale`` floats that go through the epilogue."""
    y = _on_image("ConvInteger", x, weight, x_zero, weight_zero, **window)
    if scale is None:
        return y
    y = cast(y, FLOAT32) * scale
    return _finish(y if bias is None else y + bias, residual, activation)


def _requantized(
    x: Value,
    weight: Value,
    bias: Value | None = None,
    y_zero: Value | None = None,
    x_zero: Value | None = None,
    weight_zero: Value | None = None,
    scale: Value | None = None,
    *,
    low: int,
    high: int,
    window: dict[str, Any] | None = None,
) -> Value:
    """Bytes from ``low`` to ``high``. ``scale`` takes the integer sums to steps of the result."""
    assert y_zero is not None and scale is not None
    if window is None:
        sums = op.MatMulInteger(x, weight, x_zero, weight_zero)
    else:
        sums = _on_image("ConvInteger", x, weight, x_zero, weight_zero, **window)
    steps = cast(sums if bias is None else sums + bias, FLOAT32) * scale
    return op.Clip(rounded(steps, y_zero, y_zero.dtype), low, high)


composite("c.QLinearConv")(_requantized)
composite("c.QLinearMatMul")(_requantized)


@composite("c.Lookup")
def lookup(table: Value, indices: Value) -> Value:
    """Rows of a table that stays compressed."""
    return op.Gather(table, indices, axis=0)


@composite("c.Attention")
def attention(
    query: Value,
    key: Value,
    value: Value,
    mask: Value | None = None,
    *,
    scale: float | None,
    is_causal: bool,
    zero_masked_rows: bool = True,
) -> Value:
    """From (batch, head, position, feature) to (batch, position, head, feature).

    That is the order in which heads are merged next. The mask has a float for each key.
    A head of the keys and values may serve a group of consecutive query heads.
    Without ``zero_masked_rows``, a query whose mask hides every key gives NaN, as a softmax does.
    """
    key, value = (repeat_heads(x, query.shape[1]) if x.shape[1] != 1 else x for x in (key, value))
    if mask is None or zero_masked_rows:
        y = op.ScaledDotProductAttention(query, key, value, mask, scale=scale, is_causal=is_causal)
    else:
        assert scale is not None and not is_causal
        y = op.Softmax(query @ swap_last_axes(key) * scale + mask) @ value
    return op.Transpose(y, perm=(0, 2, 1, 3))


@composite("c.Softmax")
def softmax(x: Value) -> Value:
    """Over the last axis, as are the norms below."""
    return op.Softmax(x)


@composite("c.LayerNormalization")
def layer_norm(
    x: Value, scale: Value | None = None, bias: Value | None = None, *, epsilon: float
) -> Value:
    return op.LayerNormalization(x, scale, bias, epsilon=epsilon)


@composite("c.RMSNormalization")
def rms_norm(x: Value, scale: Value | None = None, *, epsilon: float) -> Value:
    return op.RMSNormalization(x, scale, epsilon=epsilon)
