"""Pooling and resizing."""

from __future__ import annotations

from typing import Any, Literal

from graphwright.errors import ModelError, UnsupportedError
from graphwright.frontends.caffe.layers.linear import per_axis
from graphwright.frontends.caffe.registry import Call, converter, image_shape, positive
from graphwright.ir import Dim, Value, dims, op
from graphwright.ir.types import Ints

Method = Literal["MAX", "AVE", "STOCHASTIC"]


def _pooled(x: Value, method: str, kernel: Ints, strides: Ints, pads: Ints, ceil: bool) -> Value:
    positive(kernel=min(kernel), stride=min(strides))
    if any(pad >= width for pad, width in zip(pads, kernel)):
        raise ModelError("its pad must be less than its kernel")
    axes = list(zip(x.shape[2:], kernel, strides, pads))
    ceil = ceil and any((n + 2 * pad - width) % stride != 0 for n, width, stride, pad in axes)
    if ceil and not any(pads):
        for size, width, stride, _ in axes:
            last = dims.ceildiv(size - width, stride) * stride
            if stride > width and not dims.at_least(size - 1, last):
                raise UnsupportedError(
                    "its stride is above its kernel, so that Caffe's last window can lie wholly "
                    "outside the image and hold no number"
                )
    window: dict[str, Any] = {"kernel_shape": kernel, "strides": strides, "pads": pads * 2}
    if method == "MAX":
        return op.MaxPool(x, ceil_mode=ceil, **window)
    if method == "AVE":
        return op.AveragePool(x, ceil_mode=ceil, count_include_pad=True, **window)
    raise UnsupportedError("stochastic pooling is not supported")


@converter("Pooling", "pooling_param")
def pooling(
    call: Call,
    x: Value,
    *,
    pool: Method = "MAX",
    kernel_size: Ints = (),
    stride: Ints = (),
    pad: Ints = (),
    kernel_h: int | None = None,
    kernel_w: int | None = None,
    stride_h: int | None = None,
    stride_w: int | None = None,
    pad_h: int | None = None,
    pad_w: int | None = None,
    global_pooling: bool = False,
    round_mode: Literal["CEIL", "FLOOR"] = "CEIL",
    ceil_mode: bool = True,
) -> Value:
    """Sizes round up, and an average counts the padding. ``ceil_mode`` is DenseNet's fork's."""
    image_shape(x)
    strides = per_axis("stride", stride, (stride_h, stride_w), 2, 1)
    pads = per_axis("pad", pad, (pad_h, pad_w), 2, 0)
    if not global_pooling:
        kernel = per_axis("kernel", kernel_size, (kernel_h, kernel_w), 2, None)
        return _pooled(x, pool, kernel, strides, pads, ceil_mode and round_mode == "CEIL")
    if kernel_size or kernel_h or kernel_w or any(pads) or strides != (1, 1):
        raise ModelError("global pooling takes no kernel, pad or stride")
    if pool == "STOCHASTIC":
        raise UnsupportedError("stochastic pooling is not supported")
    return op.GlobalMaxPool(x) if pool == "MAX" else op.GlobalAveragePool(x)


@converter("SPP", "spp_param")
def spatial_pyramid(call: Call, x: Value, *, pyramid_height: int, pool: Method = "MAX") -> Value:
    positive(pyramid_height=pyramid_height)
    height, width = image_shape(x)[2:]
    if not (isinstance(height, int) and isinstance(width, int)):
        raise UnsupportedError("its windows depend on the height and width, so these must be fixed")
    levels = []
    for level in range(pyramid_height):
        bins = 2**level
        kernel = (-(-height // bins), -(-width // bins))
        pads = tuple((k * bins - size + 1) // 2 for k, size in zip(kernel, (height, width)))
        levels.append(_pooled(x, pool, kernel, kernel, pads, True))
    if pyramid_height == 1:
        return levels[0]
    return op.Concat(*(op.Flatten(y, axis=1) for y in levels), axis=1)


@converter("ROIPooling", "roi_pooling_param")
def roi_pooling(
    call: Call, x: Value, rois: Value, *, pooled_h: int, pooled_w: int, spatial_scale: float = 1.0
) -> Value:
    positive(pooled_h=pooled_h, pooled_w=pooled_w)
    image_shape(x)
    rows = rois if rois.rank == 2 else op.Flatten(rois, axis=1)
    return op.MaxRoiPool(x, rows, pooled_shape=(pooled_h, pooled_w), spatial_scale=spatial_scale)


@converter("Upsample", "upsample_param")
def upsample(call: Call, x: Value, *, scale: int) -> Value:
    """The nearest-neighbour layer of the YOLO forks. SegNet's has a second bottom."""
    positive(scale=scale)
    image_shape(x)
    return op.Resize(
        x,
        None,
        [1.0, 1.0, float(scale), float(scale)],
        coordinate_transformation_mode="asymmetric",
        nearest_mode="floor",
    )


@converter("Interp", "interp_param")
def interp(
    call: Call,
    x: Value,
    like: Value | None = None,
    *,
    height: int | None = None,
    width: int | None = None,
    zoom_factor: int | None = None,
    shrink_factor: int | None = None,
    pad_beg: int = 0,
    pad_end: int = 0,
) -> Value:
    """The bilinear resizing of DeepLab and PSPNet, which aligns the corners."""
    if pad_beg > 0 or pad_end > 0:
        raise ModelError("pad_beg and pad_end can only crop, so they must not be positive")
    ends = [size + pad_end for size in image_shape(x)[2:]]
    if pad_beg or pad_end:
        x = op.Slice(x, [-pad_beg] * 2, ends, [2, 3])
    has_factor, has_size = (zoom_factor, shrink_factor) != (None, None), bool(height or width)
    if has_factor + has_size + (like is not None) != 1:
        raise ModelError("it needs just one of: factors, a height and width, or a second bottom")
    sizes: list[Dim]
    if like is not None:
        sizes = list(image_shape(like)[2:])
    elif has_size:
        positive(height=height or 0, width=width or 0)
        sizes = [height or 0, width or 0]
    else:
        zoom, shrink = (1 if factor is None else factor for factor in (zoom_factor, shrink_factor))
        positive(zoom_factor=zoom, shrink_factor=shrink)
        sizes = [(size - 1) // shrink * zoom + 1 for size in x.shape[2:]]
    shape = [*x.shape[:2], *sizes]
    return op.Resize(
        x, None, None, shape, mode="linear", coordinate_transformation_mode="align_corners"
    )
