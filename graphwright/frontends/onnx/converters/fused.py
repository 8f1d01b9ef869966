"""The fused layers that ONNX Runtime's optimisers write, taken apart again."""

from __future__ import annotations

from typing import Any

import numpy as np

from graphwright.errors import ModelError, UnsupportedError
from graphwright.frontends.onnx.converters.convolution import check_kernel
from graphwright.frontends.onnx.converters.normalization import rms_norm
from graphwright.frontends.onnx.converters.support import contrib, plus, refuse
from graphwright.frontends.onnx.registry import Call, converter
from graphwright.ir import dims, guards
from graphwright.ir.builder import bind, op
from graphwright.ir.graph import Value
from graphwright.ir.ops.axes import move_axis
from graphwright.ir.ops.matmul import swap_last_axes
from graphwright.ir.ops.positions import counting
from graphwright.ir.ops.rules import cast, widened
from graphwright.ir.types import FLOAT32, INT32, DType, Ints

_ACTIVATIONS = {
    **dict.fromkeys(["Relu", "Sigmoid", "Tanh", "Softplus", "Softsign", "HardSwish"], ()),
    **dict.fromkeys(["LeakyRelu", "Elu", "ThresholdedRelu"], ("alpha",)),
    **dict.fromkeys(["HardSigmoid", "ScaledTanh", "ParametricSoftplus"], ("alpha", "beta")),
    "Selu": ("alpha", "gamma"),
    "Clip": ("min", "max"),
}
"""The settings of each activation that can be fused, in the order of ``activation_params``."""


def _activate(x: Value, kind: str, settings: dict[str, Any]) -> Value:
    if not kind:
        return x
    if kind not in _ACTIVATIONS:
        raise UnsupportedError(f"the activation {kind!r} is not supported")
    attrs = {name: settings.get(name) for name in _ACTIVATIONS[kind]}
    if None in attrs.values():
        raise ModelError(f"the activation {kind} needs its {' and '.join(attrs)}")
    if kind == "Clip":
        return op.Clip(x, attrs["min"], attrs["max"])
    if kind == "ScaledTanh":
        return op.Tanh(x * attrs["beta"]) * attrs["alpha"]
    if kind == "ParametricSoftplus":
        return op.Softplus(x * attrs["beta"]) * attrs["alpha"]
    return bind(kind, x, **attrs)


@contrib("FusedConv")
def fused_conv(
    _: Call,
    x: Value,
    weight: Value,
    bias: Value | None = None,
    residual: Value | None = None,
    *,
    activation: str = "",
    activation_params: tuple[float, ...] = (),
    auto_pad: str = "NOTSET",
    kernel_shape: Ints = (),
    strides: Ints = (),
    dilations: Ints = (),
    pads: Ints = (),
    group: int = 1,
) -> Value:
    """The residual is added before the activation."""
    check_kernel(weight, kernel_shape)
    window = {"strides": strides, "dilations": dilations, "pads": pads}
    y = op.Conv(x, weight, bias, auto_pad=auto_pad or "NOTSET", group=group, **window)
    settings = dict(zip(_ACTIVATIONS.get(activation, ()), activation_params))
    return _activate(plus(y, residual), activation, settings)


@contrib("FusedGemm")
def fused_gemm(
    _: Call,
    a: Value,
    b: Value,
    c: Value | None = None,
    *,
    alpha: float = 1.0,
    beta: float = 1.0,
    transA: bool = False,
    transB: bool = False,
    activation: str = "",
    activation_alpha: float | None = None,
    activation_beta: float | None = None,
    activation_gamma: float | None = None,
) -> Value:
    y = op.Gemm(a, b, c, alpha=alpha, beta=beta, transA=transA, transB=transB)
    settings = {"alpha": activation_alpha, "beta": activation_beta, "gamma": activation_gamma}
    return _activate(y, activation, settings)


@contrib("FusedMatMul", "TransposeMatMul")
def fused_matmul(
    _: Call,
    a: Value,
    b: Value,
    *,
    alpha: float = 1.0,
    transA: bool = False,
    transB: bool = False,
    transBatchA: bool = False,
    transBatchB: bool = False,
) -> Value:
    """``transBatch`` says that an operand's rows are on its first axis, ahead of the batch."""

    def arranged(x: Value, transposed: bool, rows_first: bool) -> Value:
        if rows_first:
            x = move_axis(x, 0, -2)
        return swap_last_axes(x) if transposed and x.rank > 1 else x

    y = arranged(a, transA, transBatchA) @ arranged(b, transB, transBatchB)
    return y if alpha == 1 else y * alpha


@contrib("Gelu", "BiasGelu", "FastGelu")
def gelu(call: Call, x: Value, bias: Value | None = None) -> Value:
    return op.Gelu(plus(x, bias), approximate="tanh" if call.op_type == "FastGelu" else "none")


@contrib("QuickGelu")
def quick_gelu(_: Call, x: Value, *, alpha: float = 1.702) -> Value:
    return op.Swish(x, alpha=alpha)


@contrib("BiasSplitGelu")
def bias_split_gelu(_: Call, x: Value, bias: Value) -> Value:
    value, gate = op.Split(x + bias, [x.shape[-1] // 2] * 2, axis=-1)
    return value * op.Gelu(gate)


@contrib("BiasAdd")
def bias_add(_: Call, x: Value, bias: Value, skip: Value) -> Value:
    return x + bias + skip


@contrib("BiasSoftmax")
def bias_softmax(
    _: Call, x: Value, bias: Value, *, is_inner_broadcast: bool, axis: int = 1
) -> Value:
    """One softmax spans the axes from ``axis`` on. The bias repeats row by row, or as a whole."""
    axis = guards.axis_index(axis, x.rank)
    width = dims.product(x.shape[axis:])
    count = dims.product(bias.shape) // width
    repeats = dims.product(x.shape[:axis]) // count
    if is_inner_broadcast:
        rows = op.Reshape(x, [count, repeats, width]) + op.Reshape(bias, [count, 1, width])
    else:
        rows = op.Reshape(x, [repeats, count, width]) + op.Reshape(bias, [count, width])
    return op.Reshape(op.Softmax(rows), list(x.shape))


def _with_skip(x: Value, skip: Value, bias: Value | None) -> Value:
    """The bias comes first, where it can rejoin the product that it was taken from."""
    return plus(x, bias) + skip


@contrib("SkipLayerNormalization")
def skip_layer_norm(
    _: Call,
    x: Value,
    skip: Value,
    scale: Value,
    shift: Value | None = None,
    bias: Value | None = None,
    *,
    epsilon: float = 1e-12,
) -> list[Value | None]:
    """The two statistics, which serve training, are not given."""
    total = _with_skip(x, skip, bias)
    return [op.LayerNormalization(total, scale, shift, epsilon=epsilon), None, None, total]


@contrib("SkipSimplifiedLayerNormalization")
def skip_rms_norm(
    _: Call,
    x: Value,
    skip: Value,
    scale: Value,
    bias: Value | None = None,
    *,
    epsilon: float = 1e-12,
) -> list[Value | None]:
    total = _with_skip(x, skip, bias)
    return [op.RMSNormalization(total, scale, epsilon=epsilon), None, None, total]


@converter("SimplifiedLayerNormalization")
def simplified_layer_norm(
    call: Call,
    x: Value,
    scale: Value,
    *,
    axis: int = -1,
    epsilon: float = 1e-5,
    stash_type: DType = FLOAT32,
) -> list[Value]:
    """RMSNormalization under the name that ONNX Runtime gave it first, in the default domain."""
    y = rms_norm(call, x, scale, axis=axis, epsilon=epsilon, stash_type=stash_type)
    if not call.uses(1):
        return [y]
    wide, axes = widened(x), list(range(guards.axis_index(axis, x.rank), x.rank))
    return [y, cast(op.Reciprocal(op.Sqrt(op.ReduceMean(wide * wide, axes) + epsilon)), stash_type)]


@contrib("EmbedLayerNormalization")
def embed_layer_norm(
    _: Call,
    ids: Value,
    segment_ids: Value | None = None,
    words: Value | None = None,
    places: Value | None = None,
    segments: Value | None = None,
    scale: Value | None = None,
    shift: Value | None = None,
    mask: Value | None = None,
    position_ids: Value | None = None,
    *,
    epsilon: float = 1e-12,
    mask_index_type: int = 1,
) -> list[Value]:
    """BERT's embeddings. The second result counts the ones in each row of the mask."""
    if words is None or places is None or (segment_ids is None) != (segments is None):
        raise ModelError("it needs a table for the words, for the positions and for any segments")
    guards.same(ids.rank, 2, "the rank of the ids")
    total = op.Gather(words, ids) + op.Gather(places, position_ids or counting(ids.shape[1]))
    if segments is not None:
        total = total + op.Gather(segments, segment_ids)
    if mask is None:
        counts = op.ConstantOfShape([ids.shape[0]], value=np.int32(0))
    else:
        counts = op.ReduceSum(cast(op.Equal(mask, 1), INT32), [1], keepdims=False)
    return [op.LayerNormalization(total, scale, shift, epsilon=epsilon), counts, total]


@contrib("GroupNorm")
def group_norm(
    _: Call,
    x: Value,
    scale: Value,
    shift: Value,
    *,
    groups: int,
    activation: int,
    channels_last: bool = True,
    epsilon: float = 1e-5,
) -> Value:
    """An ``activation`` of 1 is Swish."""
    if activation not in (0, 1):
        raise ModelError(f"there is no activation {activation}")
    guards.no_less(groups, 1, "the number of groups")
    if channels_last:
        x = move_axis(x, -1, 1)
    guards.same(x.shape[1] % groups, 0, f"the remainder of the channels in {groups} groups")
    y = op.GroupNormalization(x, scale, shift, num_groups=groups, epsilon=epsilon)
    y = op.Swish(y) if activation else y
    return move_axis(y, 1, -1) if channels_last else y


@contrib("SkipGroupNorm")
def skip_group_norm(
    call: Call,
    x: Value,
    scale: Value,
    shift: Value,
    skip: Value,
    bias: Value | None = None,
    **attrs: Any,
) -> list[Value]:
    """A skip of two axes has an item for each sample and channel."""
    refuse(channels_first=attrs.get("channels_last") == 0)
    total = _with_skip(x, op.Unsqueeze(skip, [1, 2]) if skip.rank == 2 else skip, bias)
    return [call.run(group_norm, [total, scale, shift], attrs), total]


@contrib("GemmFastGelu")
def gemm_gelu(_: Call, x: Value, weight: Value, bias: Value | None = None) -> Value:
    return op.Gelu(plus(x @ weight, bias), approximate="tanh")


@contrib("QEmbedLayerNormalization")
def quantized_embed_layer_norm(
    call: Call, ids: Value, *operands: Value | None, epsilon: float = 1e-12
) -> list[Value]:
    """The five weights and the mask are followed by five scales and five zero points."""
    if len(operands) != 17:
        raise ModelError(f"it takes 18 inputs, not {len(operands) + 1}")
    weights = [
        codes and op.DequantizeLinear(codes, scale, zero)
        for codes, scale, zero in zip(operands[1:6], operands[7:12], operands[12:])
    ]
    inputs = [ids, operands[0], *weights, operands[6]]
    return call.run(embed_layer_norm, inputs, {"epsilon": epsilon})[:2]
