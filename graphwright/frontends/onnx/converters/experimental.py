"""The experimental operators that ONNX dropped in version 1.5, as ONNX Runtime computes them."""

from __future__ import annotations

import numpy as np

from graphwright.errors import ModelError
from graphwright.frontends.onnx.registry import Call, converter, early_form
from graphwright.ir import guards
from graphwright.ir.builder import as_value, op
from graphwright.ir.graph import Role, Value, constant
from graphwright.ir.ops.rules import cast
from graphwright.ir.types import FLOAT32, INT64, DType, Ints


@converter("ImageScaler")
def image_scaler(_: Call, x: Value, *, scale: float = 1.0, bias: tuple[float, ...] = ()) -> Value:
    guards.same(x.rank, 4, "the rank of the image")
    if not bias:
        return x * scale
    guards.same(len(bias), x.shape[1], "the length of bias")
    return x * scale + constant(np.array(bias, x.dtype).reshape(-1, 1, 1), Role.BUFFER)


@converter("Scale")
def scaled(_: Call, x: Value, *, scale: float = 1.0) -> Value:
    return x * scale


@converter("Affine")
def affine(_: Call, x: Value, *, alpha: float = 1.0, beta: float = 0.0) -> Value:
    return x * alpha + beta


@converter("ScaledTanh")
def scaled_tanh(_: Call, x: Value, *, alpha: float, beta: float) -> Value:
    return op.Tanh(x * beta) * alpha


@converter("ParametricSoftplus")
def parametric_softplus(_: Call, x: Value, *, alpha: float, beta: float) -> Value:
    return op.Softplus(x * beta) * alpha


@converter("Crop")
def crop(_: Call, x: Value, *, border: Ints, scale: Ints = ()) -> Value:
    """``border`` is left, top, right and bottom. ``scale`` is the height and width to keep."""
    guards.same(x.rank, 4, "the rank of the image")
    if len(border) != 4 or len(scale) not in (0, 2) or min(*border, *scale) < 0:
        raise ModelError("it needs four borders and at most two sizes, none of them negative")
    left, top, right, bottom = border
    height, width = x.shape[2:]
    ends = [top + scale[0], left + scale[1]] if scale else [height - bottom, width - right]
    least = ends if scale else [top + bottom, left + right]
    guards.no_less(height, least[0], "the height of the image")
    guards.no_less(width, least[1], "the width of the image")
    return op.Slice(x, [top, left], ends, [2, 3])


@converter("DynamicSlice")
def dynamic_slice(
    _: Call, x: Value, starts: Value, ends: Value, axes: Value | None = None
) -> Value:
    return op.Slice(x, starts, ends, axes)


@early_form("MeanVarianceNormalization", before=9)
def mean_variance_norm(
    _: Call, x: Value, *, across_channels: bool = False, normalize_variance: bool = True
) -> Value:
    """The statistics span the batch."""
    guards.same(x.rank, 4, "the rank of the image")
    axes = [0, 1, 2, 3] if across_channels else [0, 2, 3]
    centred = x - op.ReduceMean(x, axes)
    if not normalize_variance:
        return centred
    return centred / op.Sqrt(op.ReduceMean(centred * centred, axes))


def _filled_shape(x: Value | None, shape: Ints, input_as_shape: bool, extra_shape: Ints) -> Value:
    """The attribute, or else the input's shape or items followed by ``extra_shape``."""
    if x is None:
        if input_as_shape or extra_shape:
            raise ModelError("input_as_shape and extra_shape need an input")
        return as_value(np.array(shape, np.int64))
    if shape:
        raise ModelError("it takes an input or the attribute shape, not both")
    sizes = cast(x, INT64) if input_as_shape else op.Shape(x)
    return op.Concat(sizes, list(extra_shape), axis=0) if extra_shape else sizes


@converter("ConstantFill")
def constant_fill(
    _: Call,
    x: Value | None = None,
    *,
    value: float = 0.0,
    dtype: DType = FLOAT32,
    shape: Ints = (),
    input_as_shape: bool = False,
    extra_shape: Ints = (),
) -> Value:
    return op.ConstantOfShape(
        _filled_shape(x, shape, input_as_shape, extra_shape), value=dtype.type(value)
    )


@converter("GivenTensorFill")
def given_tensor_fill(
    _: Call,
    x: Value | None = None,
    *,
    values: tuple[float, ...],
    shape: Ints = (),
    input_as_shape: bool = False,
    extra_shape: Ints = (),
) -> Value:
    items = constant(np.array(values, np.float32), Role.BUFFER)
    return op.Reshape(items, _filled_shape(x, shape, input_as_shape, extra_shape), allowzero=True)
