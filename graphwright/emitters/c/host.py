"""Tensors that cross between C and its caller: inputs, outputs, and nodes that the host runs.

A value that C cannot hold stays with the host. Only its shape crosses, if it has one.
"""

from __future__ import annotations

from graphwright.emitters.c.interface import passed_operands, shares_shape
from graphwright.emitters.c.scalars import is_native
from graphwright.emitters.c.text import bare
from graphwright.emitters.c.views import View, dense_strides
from graphwright.emitters.c.writer import Writer
from graphwright.ir.graph import Node, Value


def receive(c: Writer, value: Value, array: str) -> View | None:
    """Take the sizes of ``value`` from a gw_array, and give a view of its items if C holds them."""
    if not shares_shape(value):
        return None
    rank = f"{array}.rank"
    c.require(f"{rank} == {value.rank}", f"it must have {value.rank} axes, not {{}}", rank)
    for axis, size in enumerate(value.shape):
        c.define(size, f"{array}.shape[{axis}]", f"axis {axis}")
    c.require(f"gw_product({array}.shape, {rank}) >= 0", "a size is negative or too large")
    if not is_native(value):
        return None
    return View(f"{array}.data", None, value.dtype, value.shape, dense_strides(value.shape))


def send(c: Writer, value: Value, array: str, *, as_it_lies: bool = False) -> None:
    """Describe ``value`` in a gw_array: its dense items, unless the receiver knows its strides."""
    shape = ", ".join(map(c.dim, value.shape)) or "0"
    data = c.pointer(c.view(value)) if as_it_lies else c.dense(value)
    c.line(f"{array} = (gw_array){{{bare(data)}, {value.rank}, {{{shape}}}}};")


def write_hosted(c: Writer, node: Node) -> None:
    operands, index = passed_operands(node), len(c.unit.hosted)
    c.unit.hosted.append(node)
    c.line(f"gw_array operands[{len(operands) or 1}], results[{len(node.outputs) or 1}];")
    for place, value in enumerate(operands):
        send(c, value, f"operands[{place}]")
    c.attempt("gw_ask", "&m->arena.caller", index, "operands", "results")
    for place, value in enumerate(node.outputs):
        if view := receive(c, value, f"results[{place}]"):
            c.call("memcpy", c.output(value), view.base, view.count * value.dtype.itemsize)
