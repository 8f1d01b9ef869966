"""The geometry that convolutions and pools share: strides, dilations and padding.

``pads`` holds every axis's start and then every axis's end. ``auto_pad`` is SAME_UPPER or
SAME_LOWER only while the amounts depend on a symbolic size; otherwise it is NOTSET.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from graphwright.errors import ShapeError
from graphwright.ir import dims, guards
from graphwright.ir.dims import Dim
from graphwright.ir.graph import Value
from graphwright.ir.ops.rules import check_choice
from graphwright.ir.types import Array, Ints


def window_pads(sizes: Sequence[Dim], kernel: Sequence[Dim], attrs: dict[str, Any]) -> list[Dim]:
    """The explicit pads of a node with these ``attrs``, for these spatial sizes."""
    if attrs["auto_pad"] == "NOTSET":
        return list(attrs["pads"])
    small, large = [], []
    for size, width, stride, dilation in zip(sizes, kernel, attrs["strides"], attrs["dilations"]):
        total = dims.maximum((width - 1) * dilation - (size - 1) % stride, 0)
        small.append(total // 2)
        large.append(total - total // 2)
    return small + large if attrs["auto_pad"] == "SAME_UPPER" else large + small


def complete_window(count: int, attrs: dict[str, Any]) -> dict[str, Any]:
    """Strides, dilations and pads for ``count`` spatial axes, checked and with their defaults."""
    window = {
        "strides": attrs["strides"] or (1,) * count,
        "dilations": attrs["dilations"] or (1,) * count,
        "pads": attrs["pads"] or (0,) * (2 * count),
    }
    if count < 1 or [len(attr) for attr in window.values()] != [count, count, 2 * count]:
        raise ShapeError(f"strides, dilations and pads must suit {count} spatial axes")
    if min(window["strides"] + window["dilations"]) < 1:
        raise ShapeError("strides and dilations must be positive")
    return window


def normalize_window(x: Value, kernel: Sequence[Dim], attrs: dict[str, Any]) -> dict[str, Any]:
    """Complete the attributes, and make SAME padding explicit where the sizes allow."""
    window = complete_window(len(kernel), attrs)
    check_choice("auto_pad", attrs["auto_pad"], ("NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"))
    if min(window["pads"]) < 0:
        raise ShapeError("pads must not be negative")
    if attrs["auto_pad"] == "VALID":
        return window | {"auto_pad": "NOTSET", "pads": (0,) * (2 * len(kernel))}
    sizes = x.shape[2:] if x.has_rank else [dims.fresh() for _ in kernel]
    guards.same(len(sizes), len(kernel), "the number of spatial axes")
    pads = window_pads(sizes, kernel, attrs | window)
    if all(isinstance(amount, int) for amount in pads):
        return window | {"auto_pad": "NOTSET", "pads": tuple(pads)}
    return window


def input_shape(x: Value, spatial_axes: int) -> tuple[Dim, ...]:
    """The shape of a channels-first input, whose rank follows from the kernel's."""
    if not x.has_rank:
        return tuple(dims.fresh() for _ in range(spatial_axes + 2))
    guards.same(x.rank, spatial_axes + 2, "the rank of the input")
    return x.shape


def window_counts(sizes: Sequence[Dim], kernel: Sequence[Dim], attrs: dict[str, Any]) -> list[Dim]:
    """How many windows fit along each spatial axis."""
    if attrs["auto_pad"] != "NOTSET":
        return [dims.ceildiv(size, stride) for size, stride in zip(sizes, attrs["strides"])]
    counts = []
    for axis, (size, width) in enumerate(zip(sizes, kernel)):
        stride, before = attrs["strides"][axis], attrs["pads"][axis]
        span = (guards.no_less(width, 1, "the kernel's size") - 1) * attrs["dilations"][axis] + 1
        slack = before + attrs["pads"][axis + len(sizes)] - span
        # In ceil mode the last window may overhang, but must start before the end's padding.
        if attrs.get("ceil_mode"):
            slack = dims.minimum(slack + stride - 1, before - 1)
        counts.append(guards.no_less((size + slack) // stride + 1, 1, "the number of windows"))
    return counts


def overhang_pads(attrs: dict[str, Any]) -> Ints:
    """Pads that give a pool the windows of ceil mode: as far as a last window can overhang."""
    count = len(attrs["kernel_shape"])
    ends = zip(attrs["pads"][count:], attrs["strides"], attrs["kernel_shape"], attrs["dilations"])
    reach = (min(after + stride - 1, (k - 1) * d) for after, stride, k, d in ends)
    return (*attrs["pads"][:count], *reach)


def same_pads(sizes: Ints, kernel: Ints, strides: Ints, dilations: Ints, auto_pad: str) -> Ints:
    """SAME padding for sizes that are known. Kernels use it, so it needs nothing of the IR."""
    spans = zip(sizes, kernel, strides, dilations)
    totals = [max((k - 1) * d - (n - 1) % s, 0) for n, k, s, d in spans]
    small, large = [t // 2 for t in totals], [t - t // 2 for t in totals]
    return tuple(small + large if auto_pad == "SAME_UPPER" else large + small)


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
