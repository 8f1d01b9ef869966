"""A transposed convolution whose windows do not overlap, with fewer and wider phases."""

from __future__ import annotations

import numpy as np

from graphwright.ir.builder import bind, op
from graphwright.ir.graph import Node, Role, Value, constant


def merge_phases(node: Node) -> Value | None:
    """Compute as channels the pixels that one input pixel gives along the last axis.

    With channels last they lie side by side, so the result only needs a reshape, and the kernel
    reads its input once where it would for each of them.
    """
    if node.kind != "c.ConvTranspose":
        return None
    (x, weight, bias, residual), window = node.inputs, node.attrs["window"]
    if weight.data is None or residual is not None or (bias is not None and bias.data is None):
        return None
    inputs, outputs, *kernel, width = weight.data.shape
    pads = window["pads"][len(kernel) :: len(kernel) + 1]
    if width == 1 or window["strides"][-1] != width or window["dilations"][-1] != 1:
        return None
    if window["group"] != 1 or any(pads) or window["output_padding"][-1]:
        return None
    merged = np.moveaxis(weight.data, -1, 1).reshape(inputs, width * outputs, *kernel, 1)
    y = bind(
        node.kind,
        x,
        constant(np.ascontiguousarray(merged), Role.BUFFER, weight.name),
        bias and constant(np.tile(bias.data, width), Role.BUFFER, bias.name),
        window=window | {"strides": (*window["strides"][:-1], 1)},
        activation=node.attrs["activation"],
    )
    return op.Reshape(y, list(node.output.shape))
