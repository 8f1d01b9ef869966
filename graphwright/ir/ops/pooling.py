"""Pooling over sliding windows and over whole feature maps, channels first."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from graphwright.ir import guards
from graphwright.ir.builder import op
from graphwright.ir.graph import Node, Value
from graphwright.ir.ops import windows
from graphwright.ir.ops.reductions import value_range
from graphwright.ir.ops.rules import cast, widened
from graphwright.ir.ops.windows import same_pads, sliding_windows
from graphwright.ir.registry import composite, primitive
from graphwright.ir.types import Array, Ints, Shape


def pool_shape(x: Value, **attrs: Any) -> Shape:
    batch, channels, *sizes = windows.input_shape(x, len(attrs["kernel_shape"]))
    return (batch, channels, *windows.window_counts(sizes, attrs["kernel_shape"], attrs))


def normalize_pool(x: Value, **attrs: Any) -> dict[str, Any]:
    window = windows.normalize_window(x, attrs["kernel_shape"], attrs)
    return window | {"ceil_mode": False} if attrs["auto_pad"].startswith("SAME") else window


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


def fold_windows(ufunc: np.ufunc, view: Array, kernel: Ints) -> Array:
    """Combine the items of each window, one tap at a time, which is faster than reducing."""
    taps = (view[(..., *tap)] for tap in np.ndindex(*kernel))
    result = next(taps).copy()
    for tap in taps:
        ufunc(result, tap, out=result)
    return result


def _spatial_axes(node: Node, _: int) -> range:
    return range(2, node.inputs[0].rank)


@primitive("MaxPool", shape=pool_shape, normalize=normalize_pool, axes=_spatial_axes)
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


@primitive("AveragePool", shape=pool_shape, normalize=normalize_pool, axes=_spatial_axes)
def average_pool(
    x: Array,
    *,
    kernel_shape: Ints,
    strides: Ints = (),
    dilations: Ints = (),
    pads: Ints = (),
    ceil_mode: bool = False,
    count_include_pad: bool = False,
    auto_pad: str = "NOTSET",
) -> Array:
    """What a ceil-mode window overhangs beyond the padding never counts."""
    window, count = (kernel_shape, strides, dilations), len(kernel_shape)
    if auto_pad != "NOTSET":
        pads = same_pads(x.shape[2:], *window, auto_pad)
    reach = ceil_mode_pads(x.shape[2:], *window, pads) if ceil_mode else pads
    counted = tuple(map(min, pads, reach)) if count_include_pad else (0,) * len(pads)
    sizes = [n + b + a for n, b, a in zip(x.shape[2:], counted, counted[count:])]
    ones, uncounted = np.ones((1, 1, *sizes), x.dtype), tuple(np.subtract(reach, counted))
    total = fold_windows(np.add, sliding_windows(x, *window, reach, 0), kernel_shape)
    return total / fold_windows(np.add, sliding_windows(ones, *window, uncounted, 0), kernel_shape)


@composite("GlobalAveragePool")
def global_average_pool(x: Value) -> Value:
    return op.ReduceMean(x, list(range(2, x.rank)))


@composite("GlobalMaxPool")
def global_max_pool(x: Value) -> Value:
    return op.ReduceMax(x, list(range(2, x.rank)))


def _powers(x: Value, p: float) -> Value:
    guards.no_less(math.ceil(p), 1, "p")
    wide = widened(x)
    return wide * wide if p == 2 else op.Abs(wide) ** wide.dtype.type(p)


def _root(total: Value, p: float) -> Value:
    return op.Sqrt(total) if p == 2 else total ** total.dtype.type(1 / p)


@composite("LpPool", shape=pool_shape, normalize=normalize_pool)
def lp_pool(
    x: Value,
    *,
    kernel_shape: Ints,
    strides: Ints = (),
    dilations: Ints = (),
    pads: Ints = (),
    ceil_mode: bool = False,
    auto_pad: str = "NOTSET",
    p: int = 2,
) -> Value:
    attrs: dict[str, Any] = {"kernel_shape": kernel_shape, "strides": strides, "pads": pads}
    attrs |= {"dilations": dilations, "auto_pad": auto_pad}
    if ceil_mode:
        attrs["pads"] = windows.overhang_pads(attrs)
    mean = op.AveragePool(_powers(x, p), count_include_pad=True, **attrs)
    return cast(_root(mean * math.prod(kernel_shape), p), x.dtype)


@composite("GlobalLpPool")
def global_lp_pool(x: Value, *, p: int = 2) -> Value:
    return cast(_root(op.ReduceSum(_powers(x, p), list(range(2, x.rank))), p), x.dtype)
