"""Fourier transforms."""

from __future__ import annotations

from graphwright.emitters.c.scalars import C_TYPES
from graphwright.emitters.c.spelling import spelling
from graphwright.emitters.c.writer import Writer
from graphwright.ir.dims import product
from graphwright.ir.graph import Node
from graphwright.ir.ops.signal import signal_axis
from graphwright.ir.types import FLOAT64

_PLAN_SIZE = 22
"""The doubles that ``gw_plan_fft`` needs for each item of the signal."""


@spelling("DFT", supports=lambda node: signal_axis(node.inputs[0], node.inputs[2]) is not None)
def emit_dft(c: Writer, node: Node) -> None:
    (x, requested, named), y = node.inputs, node.output
    axis, inverse, onesided = signal_axis(x, named), node.attrs["inverse"], node.attrs["onesided"]
    assert axis is not None
    given = x.shape[axis]
    length = 2 * (given - 1) if inverse and onesided else given
    if requested is not None:
        length = c.variable(c.item(requested))
        c.require(f"{c.dim(length)} >= 1", "the length must be positive, not {}", length)
        c.define(y.shape[axis], c.dim(length) + " / 2 + 1" * (onesided and not inverse))
    c.include("fft.c")
    c.call(
        c.instantiate("dft", item=C_TYPES[x.dtype]),
        c.dense(x),
        c.output(y),
        *(product(x.shape[:axis]), given, product(x.shape[axis + 1 : -1]), x.shape[-1]),
        *(y.shape[axis], y.shape[-1], length, int(inverse)),
        c.pointer(c.scratch(FLOAT64, [_PLAN_SIZE, length])),
    )
