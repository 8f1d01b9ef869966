"""Elementwise ops, by the formulas of the hosted C. A chain of them shares one loop."""

from __future__ import annotations

from graphwright.emitters.c.formulas import KINDS, scalar_formula
from graphwright.emitters.c.freestanding.spelling import spelling
from graphwright.emitters.c.freestanding.writer import Writer
from graphwright.emitters.c.fusion import Chain
from graphwright.emitters.c.scalars import C_TYPES
from graphwright.ir.graph import Node


def _has_formula(node: Node) -> bool:
    return scalar_formula(node) is not None


@spelling(*KINDS, supports=_has_formula, halves=True, strided=True)
def emit_elementwise(c: Writer, node: Node) -> None:
    write_chain(c, [node])


def write_chain(c: Writer, nodes: list[Node]) -> None:
    result, operands = nodes[-1].output, Chain(nodes).operands
    names = {x: c.item(x) for x in operands if x.known is not None and x.known.size == 1}
    read = [x for x in operands if x not in names]
    views = [c.view(x).broadcast(result.shape) for x in read]
    with c.items(c.allocate(result, reuse=read), *views) as (target, *items):
        for index, (value, item) in enumerate(zip(read, items)):
            names[value] = f"x{index}"
            c.line(f"const {C_TYPES[value.dtype]} x{index} = {item};")
        for index, node in enumerate(nodes):
            formula = _formula(node).format(*(names[x] for x in node.inputs))
            names[node.output] = f"v{index}"
            place = f"const {C_TYPES[node.output.dtype]} v{index}"
            c.line(f"{target if node is nodes[-1] else place} = {formula};")


def _formula(node: Node) -> str:
    """A bound that is a number needs no test for NaN, which halves the work of a ReLU."""
    if node.kind in ("Max", "Min") and node.output.dtype.name.startswith(("float32", "float64")):
        bound = node.inputs[1].scalar
        if bound is not None and bound == bound:
            return "{0} < {1} ? {1} : {0}" if node.kind == "Max" else "{0} > {1} ? {1} : {0}"
    formula = scalar_formula(node)
    assert formula is not None
    return formula
