"""Linear quantisation, and products of quantised operands.

Sums of products are exact. They are taken in a float type that holds every partial sum, since
every target multiplies floats quickly and few do so for integers.
"""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np

from graphwright.errors import ShapeError
from graphwright.ir import dims, guards
from graphwright.ir.builder import op
from graphwright.ir.dims import Dim
from graphwright.ir.graph import Value
from graphwright.ir.ops.convolution import conv_cost, conv_shape, normalize_conv
from graphwright.ir.ops.matmul import matmul_cost
from graphwright.ir.ops.narrow import convert
from graphwright.ir.ops.positions import as_scalar
from graphwright.ir.ops.rules import cast, per_channel, widened
from graphwright.ir.registry import composite
from graphwright.ir.types import (
    FLOAT32,
    FLOAT64,
    HALVES,
    INT32,
    INT64,
    DType,
    Ints,
    iinfo,
    is_integer,
)

UINT8: DType = np.dtype(np.uint8)

_LARGEST_PRODUCT = 255 * 255


def is_single(x: Value) -> bool:
    """Whether a scale or a zero point serves a whole tensor. Files give it no axis, or one."""
    return x.shape in ((), (1,))


def _spread(factor: Value, x: Value, axis: int, block_size: int) -> Value:
    """A scale or a zero point, shaped to broadcast against ``x``."""
    if is_single(factor):
        return as_scalar(factor)
    axis = guards.axis_index(axis, x.rank)
    if block_size:
        guards.same(factor.rank, x.rank, "the rank of a blocked scale")
        size = x.shape[axis]
        guards.same(factor.shape[axis], dims.ceildiv(size, block_size), "the number of blocks")
        return op.Gather(factor, op.Range(0, size, 1) / block_size, axis=axis)
    guards.same(factor.rank, 1, "the rank of a scale along one axis")
    trailing = list(range(1, x.rank - axis))
    return op.Unsqueeze(factor, trailing) if trailing else factor


def _is_zero(zero_point: Value) -> bool:
    return zero_point.known is not None and not zero_point.known.astype(np.float32).any()


def centred(x: Value, zero_point: Value | None, dtype: DType) -> Value:
    """``x`` less its zero point, in ``dtype``."""
    if zero_point is None or _is_zero(zero_point):
        return cast(x, dtype)
    return cast(x, dtype) - cast(zero_point, dtype)


def rounded(steps: Value, zero_point: Value | None, dtype: DType, saturate: bool = True) -> Value:
    """A float number of steps from the zero point, as the nearest code of ``dtype``."""
    steps = op.Round(steps) if is_integer(dtype) else steps
    if zero_point is not None and not _is_zero(zero_point):
        steps = steps + cast(zero_point, steps.dtype)
    if not is_integer(dtype):
        return convert(steps, dtype, saturate=saturate)
    limits = iinfo(dtype)
    if limits.bits > 16:
        steps = cast(steps, FLOAT64)
    return cast(op.Clip(steps, int(limits.min), int(limits.max)), dtype)


def _granularity(x: Value, scale: Value, *_: Any, axis: int, **attrs: Any) -> dict[str, Any]:
    if attrs["block_size"] < 0:
        raise ShapeError("the block size is negative")
    return {"axis": 1, "block_size": 0} if is_single(scale) else {}


def _quantized_dtype(
    _: Value, __: Value, zero_point: Value | None, *, output_dtype: DType | None, **___: Any
) -> DType:
    if zero_point is None:
        return UINT8 if output_dtype is None else output_dtype
    if output_dtype is not None and output_dtype != zero_point.dtype:
        raise ShapeError(f"the zero point is not of the output's dtype, {output_dtype}")
    return zero_point.dtype


def _checked_shape(
    x: Value, scale: Value, zero_point: Value | None, *, axis: int, block_size: int, **_: Any
) -> Any:
    for factor in (scale, zero_point):
        if factor is None or block_size or not factor.has_rank or factor.rank != 1:
            continue
        if isinstance(factor.shape[0], int) and not is_single(factor):
            size = x.shape[guards.axis_index(axis, x.rank)]
            guards.same(factor.shape[0], size, "the number of scales or zero points")
    return x.shape


_scaling = partial(composite, shape=_checked_shape, normalize=_granularity)


@_scaling("QuantizeLinear", dtype=_quantized_dtype, quantises=True)
def quantize(
    x: Value,
    scale: Value,
    zero_point: Value | None = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: DType | None = None,
    saturate: bool = True,
    precision: DType | None = None,
) -> Value:
    """As in ONNX Runtime, half precision divides in float32 unless ``precision`` asks for it."""
    dtype = _quantized_dtype(x, scale, zero_point, output_dtype=output_dtype)
    divided_in = FLOAT32 if precision is None else precision
    steps = cast(x, divided_in) / _spread(cast(scale, divided_in), x, axis, block_size)
    return rounded(widened(steps), _offset(zero_point, x, axis, block_size), dtype, saturate)


def _offset(
    zero_point: Value | None, x: Value, axis: int, block_size: int, dtype: DType = FLOAT32
) -> Value | None:
    if zero_point is None or _is_zero(zero_point):
        return None
    return _spread(cast(zero_point, dtype), x, axis, block_size)


def _dequantized_dtype(
    _: Value, scale: Value, *__: Any, output_dtype: DType | None, **___: Any
) -> DType:
    if output_dtype is not None:
        return output_dtype
    return scale.dtype if scale.dtype in HALVES else FLOAT32


@_scaling("DequantizeLinear", dtype=_dequantized_dtype, quantised=(0,), untrained=(1, 2))
def dequantize(
    x: Value,
    scale: Value,
    zero_point: Value | None = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: DType | None = None,
) -> Value:
    exact = INT64 if x.dtype == INT32 and zero_point and not _is_zero(zero_point) else FLOAT32
    steps = cast(centred(x, _offset(zero_point, x, axis, block_size, exact), exact), FLOAT32)
    y = steps * _spread(cast(scale, FLOAT32), steps, axis, block_size)
    return cast(y, _dequantized_dtype(x, scale, output_dtype=output_dtype))


@composite("DynamicQuantizeLinear", outputs=3, quantises=True)
def dynamic_quantize(x: Value) -> list[Value]:
    """The codes, and the scale and zero point that spread the range of ``x`` over a byte."""
    low = op.Min(op.ReduceMin(x, keepdims=False), 0)
    high = op.Max(op.ReduceMax(x, keepdims=False), 0)
    scale = op.Where(op.Equal(high, low), 1, (high - low) / 255)
    zero_point = rounded(-low / scale, None, UINT8)
    return [op.QuantizeLinear(x, scale, zero_point), scale, zero_point]


@composite("DynamicFakeQuantize", quantises=True)
def dynamic_fake_quantize(x: Value, *, axis: int = -1, symmetric: bool = False) -> Value:
    """``x`` rounded to 8 bits, by the range of each part that spans the axes from ``axis`` on."""
    axes = list(range(guards.axis_index(axis, x.rank), x.rank))
    if symmetric:
        high = op.ReduceMax(op.Abs(x), axes)
        scale = op.Where(op.Equal(high, 0), 1, high / 127)
        return op.Round(x / scale) * scale
    high, low = op.Max(op.ReduceMax(x, axes), 0), op.Min(op.ReduceMin(x, axes), 0)
    scale = op.Where(op.Equal(high, low), 1, (high - low) / 255)
    top, exact = op.Round(high / scale), x * op.Reciprocal(scale)
    # Operands that were quantised before meet many ties, which LiteRT rounds away from zero.
    even = op.Round(exact)
    steps = op.Where(op.Equal(op.Abs(exact) - op.Abs(even), 0.5), exact * 2 - even, even)
    return op.Min(op.Max(steps, top - 255), top) * scale


def summing_dtype(terms: Dim) -> DType:
    """The narrowest float that holds any sum of so many products of centred bytes."""
    return FLOAT32 if dims.at_least(2**24 // _LARGEST_PRODUCT, terms) else FLOAT64


def _as_int32(sums: Value, terms: Dim) -> Value:
    """Sums past the range of int32 wrap around, which a cast from a float would not do."""
    fits = dims.at_least(2**31 // _LARGEST_PRODUCT, terms)
    return cast(sums if fits else cast(sums, INT64), INT32)


def by_row(factor: Value) -> Value:
    """The scale or zero point of a left factor. A vector has an item for each row."""
    if is_single(factor):
        return as_scalar(factor)
    return op.Unsqueeze(factor, [1]) if factor.rank == 1 else factor


def by_column(factor: Value) -> Value:
    return as_scalar(factor) if is_single(factor) else factor


@composite("MatMulInteger", dtype=INT32, quantised=(0, 1), cost=matmul_cost)
def matmul_integer(
    a: Value, b: Value, a_zero: Value | None = None, b_zero: Value | None = None
) -> Value:
    depth = b.shape[-2 if b.rank > 1 else 0] if b.has_rank else dims.fresh()
    dtype = summing_dtype(depth)
    left = centred(a, a_zero and by_row(a_zero), dtype)
    return _as_int32(left @ centred(b, b_zero and by_column(b_zero), dtype), depth)


@composite(
    "QLinearMatMul",
    dtype=lambda *operands: operands[-1].dtype,
    quantised=(0, 3),
    quantises=True,
    cost=matmul_cost,
)
def qlinear_matmul(
    a: Value,
    a_scale: Value,
    a_zero: Value,
    b: Value,
    b_scale: Value,
    b_zero: Value,
    y_scale: Value,
    y_zero: Value,
) -> Value:
    if is_integer(a.dtype) and is_integer(b.dtype):
        sums = cast(op.MatMulInteger(a, b, a_zero, b_zero), FLOAT32)
    else:
        sums = centred(a, by_row(a_zero), FLOAT32) @ centred(b, by_column(b_zero), FLOAT32)
    ratio = by_row(widened(a_scale)) * by_column(widened(b_scale)) / by_row(widened(y_scale))
    return rounded(sums * ratio, by_row(y_zero), y_zero.dtype)


def centred_factors(
    x: Value, weight: Value, x_zero: Value | None, weight_zero: Value | None, dtype: DType
) -> tuple[Value, Value]:
    """The operands of an integer convolution, less their zero points."""
    x_offset, weight_offset = _offset(x_zero, x, 1, 0, dtype), _offset(weight_zero, weight, 0, 0)
    return centred(x, x_offset, dtype), centred(weight, weight_offset, dtype)


@composite(
    "ConvInteger",
    shape=lambda x, weight, *_, **window: conv_shape(x, weight, **window),
    dtype=INT32,
    normalize=normalize_conv,
    quantised=(1,),
    cost=conv_cost,
)
def conv_integer(
    x: Value,
    weight: Value,
    x_zero: Value | None = None,
    weight_zero: Value | None = None,
    *,
    strides: Ints = (),
    dilations: Ints = (),
    pads: Ints = (),
    group: int = 1,
    auto_pad: str = "NOTSET",
) -> Value:
    """Always in float64: a float32 convolution may use a transform that is not exact."""
    sums = op.Conv(
        *centred_factors(x, weight, x_zero, weight_zero, FLOAT64),
        strides=strides,
        dilations=dilations,
        pads=pads,
        group=group,
        auto_pad=auto_pad,
    )
    return _as_int32(sums, dims.product(weight.shape[1:]))


@composite(
    "QLinearConv",
    shape=lambda *operands, **window: conv_shape(operands[0], operands[3], operands[8], **window),
    dtype=lambda *operands, **_: operands[7].dtype,
    normalize=lambda *operands, **window: normalize_conv(operands[0], operands[3], **window),
    quantised=(3, 8),
    quantises=True,
    cost=conv_cost,
)
def qlinear_conv(
    x: Value,
    x_scale: Value,
    x_zero: Value,
    weight: Value,
    weight_scale: Value,
    weight_zero: Value,
    y_scale: Value,
    y_zero: Value,
    bias: Value | None = None,
    *,
    strides: Ints = (),
    dilations: Ints = (),
    pads: Ints = (),
    group: int = 1,
    auto_pad: str = "NOTSET",
) -> Value:
    sums = op.ConvInteger(
        *(x, weight, x_zero, weight_zero),
        strides=strides,
        dilations=dilations,
        pads=pads,
        group=group,
        auto_pad=auto_pad,
    )
    if bias is not None:
        sums = sums + per_channel(bias, weight.rank)
    ratio = as_scalar(x_scale) * _spread(weight_scale, sums, 1, 0) / as_scalar(y_scale)
    return rounded(cast(sums, FLOAT32) * ratio, as_scalar(y_zero), y_zero.dtype)
