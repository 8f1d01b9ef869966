"""Pools over sliding windows, and adaptive ones."""

from __future__ import annotations

import math
from typing import Any

from graphwright.ir import Value, dims, op
from graphwright.ir.builder import bind
from graphwright.ir.ops.windows import overhang_pads
from graphwright.runtime.tensors.core.errors import TorchError, unsupported
from graphwright.runtime.tensors.core.numbers import as_dim, integers
from graphwright.runtime.tensors.nn.functional.arguments import (
    batched,
    fixed,
    floating,
    in_1d_2d_3d,
    per_axis,
)

__all__ = [
    "adaptive_avg_pool1d", "adaptive_avg_pool2d", "adaptive_avg_pool3d", "adaptive_max_pool1d",
    "adaptive_max_pool2d", "adaptive_max_pool3d", "avg_pool1d", "avg_pool2d", "avg_pool3d",
    "lp_pool1d", "lp_pool2d", "lp_pool3d", "max_pool1d", "max_pool2d", "max_pool3d",
    "max_unpool1d", "max_unpool2d", "max_unpool3d",
]  # fmt: skip


def _window(count: int, kernel_size: Any, stride: Any, padding: Any) -> dict[str, Any]:
    kernel, pads = fixed(kernel_size, count, "kernel_size"), fixed(padding, count, "padding")
    if any(amount > width // 2 for amount, width in zip(pads, kernel)):
        raise TorchError(f"the padding {pads} is more than half of the kernel {kernel}")
    strides = kernel if stride in (None, (), []) else fixed(stride, count, "stride")
    return {"kernel_shape": kernel, "strides": strides, "pads": pads * 2}


def _covers_all(x: Value, count: int, kernel_size: Any, padding: Any) -> bool:
    """Whether the kernel is the input's symbolic size, as in ``avg_pool2d(x, x.shape[2:])``."""
    kernel = tuple(map(as_dim, per_axis(kernel_size, count, "kernel_size")))
    is_whole = kernel == x.shape[-count:] and not any(fixed(padding, count, "padding"))
    return is_whole and not all(isinstance(width, int) for width in kernel)


def _max_pool(
    count: int,
    input: Value,
    kernel_size: Any,
    stride: Any = None,
    padding: Any = 0,
    dilation: Any = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Any:
    dilations = fixed(dilation, count, "dilation")
    if _covers_all(input, count, kernel_size, padding) and max(dilations) == 1:
        return _adaptive_max_pool(count, input, 1, return_indices)
    attrs = _window(count, kernel_size, stride, padding)
    attrs |= {"dilations": dilations, "ceil_mode": bool(ceil_mode)}

    def with_indices(x: Value) -> tuple[Value, Value]:
        y, indices = op.MaxPoolWithIndices(x, **attrs)
        return y, indices % dims.product(x.shape[2:])

    return batched(
        input, count, with_indices if return_indices else lambda x: op.MaxPool(x, **attrs)
    )


def _avg_pool(
    count: int,
    input: Value,
    kernel_size: Any,
    stride: Any = None,
    padding: Any = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
) -> Any:
    if _covers_all(floating(input), count, kernel_size, padding) and divisor_override is None:
        return _adaptive_avg_pool(count, input, 1)
    attrs = _window(count, kernel_size, stride, padding)
    if divisor_override is None:
        attrs |= {"ceil_mode": bool(ceil_mode), "count_include_pad": bool(count_include_pad)}
        return batched(input, count, lambda x: op.AveragePool(x, **attrs))
    if ceil_mode:
        # Padding as far as a last window can overhang gives the same windows, all of them whole.
        attrs["pads"] = overhang_pads(attrs | {"dilations": (1,) * count})
    means = batched(input, count, lambda x: op.AveragePool(x, count_include_pad=True, **attrs))
    return means * (math.prod(attrs["kernel_shape"]) / divisor_override)


def _lp_pool(
    count: int,
    input: Value,
    norm_type: float,
    kernel_size: Any,
    stride: Any = None,
    ceil_mode: bool = False,
) -> Any:
    """torch takes no absolute values, and scales a window that overhangs up to a whole one."""
    if not 0 < abs(norm_type) < math.inf:
        raise unsupported(f"graphwright's runtime has no lp_pool with a norm_type of {norm_type}")
    attrs = _window(count, kernel_size, stride, 0)
    if norm_type == 2 and not ceil_mode:
        return batched(floating(input), count, lambda x: op.LpPool(x, p=2, **attrs))
    kind = floating(input).dtype.type
    means = _avg_pool(count, input ** kind(norm_type), kernel_size, stride, 0, ceil_mode)
    return (means * math.prod(attrs["kernel_shape"])) ** kind(1 / norm_type)


def _max_unpool(
    count: int,
    input: Value,
    indices: Value,
    kernel_size: Any,
    stride: Any = None,
    padding: Any = 0,
    output_size: Any = None,
) -> Value:
    attrs = _window(count, kernel_size, stride, padding)
    planes, pooled = input.shape[:-count], input.shape[-count:]
    grown = [(n - 1) * s + k - 2 * p for n, k, s, p in zip(pooled, *attrs.values())]
    sizes = grown if output_size is None else list(output_size[-count:])
    rows = [dims.product(planes), dims.product(pooled)]
    blank = op.ConstantOfShape([rows[0], dims.product(sizes)], value=input.dtype.type(0))
    filled = op.ScatterElements(blank, op.Reshape(indices, rows), op.Reshape(input, rows), axis=1)
    return op.Reshape(filled, [*planes, *sizes])


def adaptive_pool(kind: str, count: int, input: Value, output_size: Any) -> Any:
    """``kind`` names a pool. A size of None keeps the input's."""
    wanted = zip(per_axis(output_size, count, "output_size"), input.shape[-count:])
    sizes = [own if size is None else size for size, own in wanted]
    if kind == "MaxPoolWithIndices":
        return batched(
            input, count, lambda x: tuple(op.AdaptiveMaxPoolWithIndices(x, integers(sizes)))
        )
    if all(as_dim(size) == 1 for size in sizes):
        return batched(input, count, lambda x: bind(f"Global{kind}", x))
    return batched(input, count, lambda x: bind(f"Adaptive{kind}", x, integers(sizes)))


def _adaptive_avg_pool(count: int, input: Value, output_size: Any) -> Any:
    return adaptive_pool("AveragePool", count, floating(input), output_size)


def _adaptive_max_pool(
    count: int, input: Value, output_size: Any, return_indices: bool = False
) -> Any:
    kind = "MaxPoolWithIndices" if return_indices else "MaxPool"
    return adaptive_pool(kind, count, input, output_size)


max_pool1d, max_pool2d, max_pool3d = in_1d_2d_3d(_max_pool)
avg_pool1d, avg_pool2d, avg_pool3d = in_1d_2d_3d(_avg_pool)
lp_pool1d, lp_pool2d, lp_pool3d = in_1d_2d_3d(_lp_pool)
max_unpool1d, max_unpool2d, max_unpool3d = in_1d_2d_3d(_max_unpool)
adaptive_avg_pool1d, adaptive_avg_pool2d, adaptive_avg_pool3d = in_1d_2d_3d(_adaptive_avg_pool)
adaptive_max_pool1d, adaptive_max_pool2d, adaptive_max_pool3d = in_1d_2d_3d(_adaptive_max_pool)
