"""Reductions along axes and over windows, running sums and the Fourier transform."""

from __future__ import annotations

from functools import partial

from graphwright.errors import UnsupportedError
from graphwright.frontends.common.tf_ops import complex_numbers, reductions
from graphwright.frontends.common.tf_ops.operands import fixed_ints
from graphwright.frontends.tflite.operators.registry import converter
from graphwright.ir import Value, bind, guards, op
from graphwright.ir.ops.positions import as_scalar, tap_positions
from graphwright.ir.types import DType

_WINDOW_FUNCTIONS = {
    1: ("ReduceSum", "Add"),
    2: ("ReduceProd", "Mul"),
    3: ("ReduceMin", "Min"),
    4: ("ReduceMax", "Max"),
}


def _reduce(kind: str, x: Value, axes: Value, *, keep_dims: bool = False) -> Value:
    return reductions.reduce(kind, x, axes, keep_dims)


def _arg_extreme(kind: str, x: Value, axis: Value, *, output_type: DType) -> Value:
    return reductions.arg_extreme(kind, x, axis, output_type)


converter("ARG_MAX")(partial(_arg_extreme, "ArgMax"))
converter("ARG_MIN")(partial(_arg_extreme, "ArgMin"))
converter("CUMSUM")(partial(reductions.cumulative, "CumSum"))
converter("MEAN")(partial(_reduce, "ReduceMean"))
converter("REDUCE_MAX")(partial(_reduce, "ReduceMax"))
converter("REDUCE_MIN")(partial(_reduce, "ReduceMin"))
converter("REDUCE_PROD")(partial(_reduce, "ReduceProd"))
converter("RFFT2D")(complex_numbers.rfft)
converter("SUM")(partial(_reduce, "ReduceSum"))


@converter("REDUCE_ANY")
def reduce_any(x: Value, axes: Value, *, keep_dims: bool = False) -> Value:
    return reductions.reduce_any(x, axes, keep_dims)


@converter("REDUCE_ALL")
def reduce_all(x: Value, axes: Value, *, keep_dims: bool = False) -> Value:
    return reductions.reduce_all(x, axes, keep_dims)


@converter("REDUCE_WINDOW")
def reduce_window(
    x: Value, start: Value, window: Value, strides: Value, dilations: Value, *, reduce_function: int
) -> Value:
    """A window is a box, so it is reduced along one axis after another."""
    if reduce_function not in _WINDOW_FUNCTIONS:
        raise UnsupportedError("only sums, products, minima and maxima are supported")
    along, combine = _WINDOW_FUNCTIONS[reduce_function]
    settings = [fixed_ints(operand, "the window") for operand in (window, strides, dilations)]
    for setting in settings:
        guards.same(len(setting), x.rank, "the rank of the window")
        guards.no_less(min(setting, default=1), 1, "each of the window's sizes and steps")
    for axis, (width, stride, dilation) in enumerate(zip(*settings)):
        if width > 1 or stride > 1:
            count = (x.shape[axis] - (width - 1) * dilation - 1) // stride + 1
            taps = op.Gather(x, tap_positions(count, width, stride, dilation), axis=axis)
            x = bind(along, taps, [axis + 1], keepdims=False)
    return bind(combine, x, as_scalar(start))
