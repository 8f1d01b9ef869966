"""Calls of the kernels that work along the last axis: softmax and the norms."""

from __future__ import annotations

from graphwright.emitters.c.layers.arguments import is_float32
from graphwright.emitters.c.scalars import literal
from graphwright.emitters.c.spelling import spelling
from graphwright.emitters.c.writer import Writer
from graphwright.ir import dims
from graphwright.ir.graph import Node

_KERNELS = {
    "c.Softmax": ("softmax.c", "gw_softmax"),
    "c.LayerNormalization": ("norm.c", "gw_layer_norm"),
    "c.RMSNormalization": ("norm.c", "gw_rms_norm"),
}


@spelling(*_KERNELS, supports=is_float32)
def rowwise(c: Writer, node: Node) -> None:
    file, function = _KERNELS[node.kind]
    c.include(file)
    x, *affine = node.inputs
    operands = [c.dense(value) for value in node.inputs]
    y = c.output(node.output, reuse=[] if x in affine else [x])
    epsilon = [literal(node.attrs["epsilon"])] if "epsilon" in node.attrs else []
    c.call(function, "pool", *operands, y, dims.product(x.shape[:-1]), x.shape[-1], *epsilon)
