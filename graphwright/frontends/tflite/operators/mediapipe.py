"""MediaPipe's custom operators. Their options are the bytes of a C struct of 32-bit integers."""

from __future__ import annotations

import struct

import numpy as np

from graphwright.errors import ModelError, UnsupportedError
from graphwright.frontends.common.tf_ops import convolution, slicing
from graphwright.frontends.tflite.model import Operator
from graphwright.frontends.tflite.operators.registry import converter
from graphwright.ir import Dim, Value, guards, op
from graphwright.ir.builder import as_value
from graphwright.ir.ops.rules import cast

_PADDINGS = {1: "SAME", 2: "VALID"}


def _fields(options: bytes, count: int) -> tuple[str, list[int]]:
    """The padding, and the ``count`` integers after it."""
    if len(options) < 4 * (count + 1):
        raise ModelError(f"its options have only {len(options)} bytes")
    padding, *rest = struct.unpack_from(f"<{count + 1}i", options)
    if padding not in _PADDINGS:
        raise ModelError(f"its padding is {padding}, which is neither SAME nor VALID")
    return _PADDINGS[padding], rest


@converter("Convolution2DTransposeBias")
def transposed_convolution(
    x: Value, filters: Value, bias: Value, *, operator: Operator, custom_options: bytes
) -> Value:
    """No operand holds the result's size. It is the declared one, grown along with the input."""
    padding, (stride_w, stride_h) = _fields(custom_options, 2)
    source, strides = operator.inputs[0], (stride_h, stride_w)
    assert source is not None
    declared = zip(x.shape[1:3], source.shape[1:3], operator.outputs[0].shape[1:3], strides)
    sizes = [new + (size - old) * stride for size, old, new, stride in declared]
    return convolution.conv_transpose(
        x,
        filters,
        bias,
        output_shape=[x.shape[0], *sizes, filters.shape[0]],
        layout="OHWI",
        padding=padding,
        strides=strides,
    )


def _window(x: Value, options: bytes) -> tuple[str, int, int]:
    """The padding, height and width of windows that tile an image."""
    guards.same(x.rank, 4, "the rank of the input")
    padding, (stride_w, stride_h, width, height, activation) = _fields(options, 5)
    if (stride_h, stride_w) != (height, width) or min(height, width) < 1 or activation:
        raise UnsupportedError("only windows as large as the strides, and no activation, are read")
    return padding, height, width


@converter("MaxPoolingWithArgmax2D")
def max_pooling_with_argmax(x: Value, *, custom_options: bytes) -> list[Value]:
    """The maxima, and as floats their places within their windows, row by row."""
    padding, height, width = _window(x, custom_options)
    if padding == "SAME":
        spare = [-size % step for size, step in zip(x.shape[1:3], (height, width))]
        amounts: list[Dim] = [n for total in spare for n in (total // 2, total - total // 2)]
        x = slicing.padded(x, [0, 0, *amounts, 0, 0], as_value(-np.inf, x.dtype))
    batch, rows, columns, depth = x.shape[0], x.shape[1] // height, x.shape[2] // width, x.shape[3]
    x = slicing.index(x, [slice(None), slice(rows * height), slice(columns * width)])
    tiles = op.Reshape(x, [batch, rows, height, columns, width, depth])
    tiles = op.Transpose(tiles, perm=(0, 1, 3, 2, 4, 5))
    tiles = op.Reshape(tiles, [batch, rows, columns, height * width, depth])
    places = op.ArgMax(tiles, axis=3, keepdims=False)
    return [op.ReduceMax(tiles, [3], keepdims=False), cast(places, x.dtype)]


@converter("MaxUnpooling2D")
def max_unpooling(x: Value, places: Value, *, custom_options: bytes) -> Value:
    _, height, width = _window(x, custom_options)
    batch, rows, columns, depth = x.shape
    numbers = op.Reshape(op.Range(0, height * width, 1), [height, 1, width, 1])
    is_maximum = op.Equal(op.Unsqueeze(cast(places, numbers.dtype), [2, 4]), numbers)
    tiles = op.Where(is_maximum, op.Unsqueeze(x, [2, 4]), 0)
    return op.Reshape(tiles, [batch, rows * height, columns * width, depth])
