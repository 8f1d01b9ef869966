"""Dense layers, convolutions, pools and norms."""

from __future__ import annotations

from functools import partial

from graphwright.frontends.common.tf_ops import convolution, images, matrices
from graphwright.frontends.common.tf_ops.operands import parameter
from graphwright.frontends.tflite.operators.registry import converter
from graphwright.ir import Value, dims, guards, op


@converter("FULLY_CONNECTED")
def fully_connected(
    x: Value, weight: Value, bias: Value | None = None, *, keep_num_dims: bool = False
) -> Value:
    """Unless it keeps them, the input's axes are regrouped into rows of the weight's width."""
    guards.same(weight.rank, 2, "the rank of the weight")
    outputs, width = weight.shape
    if not keep_num_dims and not (x.rank == 2 and x.shape[1] == width):
        x = op.Reshape(x, [dims.product(x.shape) // width, width])
    if bias is not None:
        bias = parameter(bias, shape=None if bias.rank == 1 else [outputs])
    return op.Linear(x, parameter(weight), bias)


@converter("BATCH_MATMUL")
def batch_matmul(a: Value, b: Value, *, adj_x: bool = False, adj_y: bool = False) -> Value:
    return matrices.matmul(a, b, adj_x, adj_y)


def _conv_2d(
    layout: str,
    x: Value,
    filters: Value,
    bias: Value | None = None,
    *,
    padding: str,
    stride_h: int,
    stride_w: int,
    dilation_h_factor: int,
    dilation_w_factor: int,
    depth_multiplier: int = 0,
) -> Value:
    """As in LiteRT, the multiplier follows from the shapes. The option serves if they are free."""
    outputs = filters.shape[-1]
    return convolution.conv(
        x,
        filters,
        bias,
        layout=layout,
        padding=padding,
        strides=(stride_h, stride_w),
        dilations=(dilation_h_factor, dilation_w_factor),
        group=outputs // depth_multiplier if depth_multiplier and isinstance(outputs, int) else 1,
    )


converter("CONV_2D")(partial(_conv_2d, "OHWI"))
converter("DEPTHWISE_CONV_2D")(partial(_conv_2d, "IHWO"))


@converter("TRANSPOSE_CONV")
def transpose_conv(
    output_shape: Value,
    filters: Value,
    x: Value,
    bias: Value | None = None,
    *,
    padding: str,
    stride_h: int,
    stride_w: int,
) -> Value:
    return convolution.conv_transpose(
        x,
        filters,
        bias,
        output_shape=output_shape,
        layout="OHWI",
        padding=padding,
        strides=(stride_h, stride_w),
    )


def _window_3d(options: dict[str, int]) -> tuple[list[int], list[int]]:
    """The strides and the dilations."""
    strides = [options[f"stride_{axis}"] for axis in "dhw"]
    return strides, [options[f"dilation_{axis}_factor"] for axis in "dhw"]


@converter("CONV_3D")
def conv_3d(
    x: Value, filters: Value, bias: Value | None = None, *, padding: str, **window: int
) -> Value:
    strides, dilations = _window_3d(window)
    return convolution.conv(
        x, filters, bias, layout="DHWIO", padding=padding, strides=strides, dilations=dilations
    )


@converter("CONV_3D_TRANSPOSE")
def conv_3d_transpose(
    output_shape: Value,
    filters: Value,
    x: Value,
    bias: Value | None = None,
    *,
    padding: str,
    **window: int,
) -> Value:
    strides, dilations = _window_3d(window)
    return convolution.conv_transpose(
        x,
        filters,
        bias,
        output_shape=output_shape,
        layout="DHWOI",
        padding=padding,
        strides=strides,
        dilations=dilations,
    )


def _pool_2d(
    kind: str,
    x: Value,
    *,
    padding: str,
    stride_h: int,
    stride_w: int,
    filter_height: int,
    filter_width: int,
) -> Value:
    window, strides = (filter_height, filter_width), (stride_h, stride_w)
    pool = partial(convolution.pool, window=window, strides=strides, padding=padding)
    return op.Sqrt(pool("AveragePool", x * x)) if kind == "L2Pool" else pool(kind, x)


converter("AVERAGE_POOL_2D")(partial(_pool_2d, "AveragePool"))
converter("MAX_POOL_2D")(partial(_pool_2d, "MaxPool"))
converter("L2_POOL_2D")(partial(_pool_2d, "L2Pool"))
converter("LOCAL_RESPONSE_NORMALIZATION")(images.local_response_norm)


@converter("L2_NORMALIZATION")
def l2_normalization(x: Value) -> Value:
    return x / op.Max(op.Sqrt(op.ReduceSum(x * x, [-1])), 1e-6)


@converter("SOFTMAX")
def softmax(x: Value, *, beta: float) -> Value:
    return op.Softmax(x if beta == 1 else x * beta)


@converter("LOG_SOFTMAX")
def log_softmax(x: Value) -> Value:
    return op.LogSoftmax(x)


@converter("PRELU")
def prelu(x: Value, slope: Value) -> Value:
    return op.PRelu(x, parameter(slope))
