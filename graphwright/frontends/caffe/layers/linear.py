"""Convolutions, inner products and embeddings."""

from __future__ import annotations

from graphwright.errors import ModelError, UnsupportedError
from graphwright.frontends.caffe.registry import Call, converter, positive
from graphwright.ir import Value, dims, op
from graphwright.ir.guards import axis_index
from graphwright.ir.ops.rules import cast
from graphwright.ir.types import INT64, Ints


def per_axis(
    name: str, given: Ints, pair: tuple[int | None, int | None], count: int, default: int | None
) -> Ints:
    """A setting for each spatial axis: from one number, one for each, or ``name_h`` and ``_w``."""
    if pair != (None, None):
        if given or count != 2:
            raise ModelError(f"{name}_h and {name}_w are for two axes, and exclude the plain form")
        if None in pair and name != "pad":
            raise ModelError(f"it needs both {name}_h and {name}_w")
        return (pair[0] or 0, pair[1] or 0)
    if not given:
        if default is None:
            raise ModelError(f"it lacks the size of its {name}")
        return (default,) * count
    if len(given) not in (1, count):
        raise ModelError(f"{name} has {len(given)} numbers for {count} spatial axes")
    return given * (count // len(given))


@converter(
    "Convolution Deconvolution ConvolutionDepthwise DepthwiseConvolution", "convolution_param"
)
def convolution(
    call: Call,
    first: Value,
    *others: Value,
    num_output: int,
    bias_term: bool = True,
    kernel_size: Ints = (),
    stride: Ints = (),
    pad: Ints = (),
    dilation: Ints = (),
    kernel_h: int | None = None,
    kernel_w: int | None = None,
    stride_h: int | None = None,
    stride_w: int | None = None,
    pad_h: int | None = None,
    pad_w: int | None = None,
    group: int = 1,
    axis: int = 1,
) -> list[Value]:
    """Several bottoms each give a top, with the same weights."""
    if axis_index(axis, first.rank) != 1 or first.rank < 3:
        raise UnsupportedError("its channels must be axis 1, with at least one axis after them")
    count, channels = first.rank - 2, first.shape[1]
    if call.layer.kind == "ConvolutionDepthwise":
        group = num_output
    positive(num_output=num_output, group=group)
    if num_output % group or (isinstance(channels, int) and channels % group):
        raise ModelError(
            f"{group} groups do not divide {channels} channels and {num_output} outputs"
        )
    kernel = per_axis("kernel", kernel_size, (kernel_h, kernel_w), count, None)
    window = {
        "strides": per_axis("stride", stride, (stride_h, stride_w), count, 1),
        "pads": per_axis("pad", pad, (pad_h, pad_w), count, 0) * 2,
        "dilations": per_axis("dilation", dilation, (None, None), count, 1),
    }
    if call.layer.kind == "Deconvolution":
        apply, shape = op.ConvTranspose, [channels, num_output // group, *kernel]
        if set(window["dilations"]) != {1}:
            call.opencv_differs = "a dilated deconvolution"
    else:
        apply, shape = op.Conv, [num_output, channels // group, *kernel]
    if count != 2 or (others and call.layer.kind != "Convolution"):
        call.opencv_differs = "this number of axes or of bottoms"
    elif (pad_h is None) != (pad_w is None):
        call.opencv_differs = "only one of pad_h and pad_w"
    weight = call.weight("weight", shape)
    bias = call.weight("bias", [num_output]) if bias_term else None
    return [apply(x, weight, bias, group=group, **window) for x in (first, *others)]


def flattened_from(x: Value, axis: int) -> Value:
    """``x`` with its axes from ``axis`` on as one."""
    if axis == x.rank - 1:
        return x
    if axis == 1:
        return op.Flatten(x, axis=1)
    return op.Reshape(x, [*x.shape[:axis], dims.product(x.shape[axis:])])


@converter("InnerProduct", "inner_product_param")
def inner_product(
    call: Call,
    x: Value,
    *,
    num_output: int,
    bias_term: bool = True,
    axis: int = 1,
    transpose: bool = False,
) -> Value:
    rows = flattened_from(x, axis_index(axis, x.rank))
    shape = [num_output, rows.shape[-1]]
    weight = call.weight("weight", shape[::-1] if transpose else shape)
    bias = call.weight("bias", [num_output]) if bias_term else None
    if not transpose:
        return op.Linear(rows, weight, bias)
    call.opencv_differs = "transposed weights"
    return rows @ weight if bias is None else rows @ weight + bias


@converter("Embed", "embed_param")
def embed(
    call: Call, x: Value, *, num_output: int, input_dim: int, bias_term: bool = True
) -> Value:
    y = op.Gather(call.weight("weight", [input_dim, num_output]), cast(x, INT64))
    return y + call.weight("bias", [num_output]) if bias_term else y
