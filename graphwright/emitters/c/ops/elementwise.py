"""Every op that has a formula."""

from __future__ import annotations

from graphwright.emitters.c.formulas import KINDS
from graphwright.emitters.c.fusion import Chain, has_formula
from graphwright.emitters.c.loops import write_chain
from graphwright.emitters.c.spelling import spelling
from graphwright.emitters.c.writer import Writer
from graphwright.ir.graph import Node


@spelling(*KINDS, supports=has_formula, halves=True)
def emit_elementwise(c: Writer, node: Node) -> None:
    write_chain(c, Chain([node]))
