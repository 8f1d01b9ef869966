"""Pixel shuffle, from the reshape, transpose and reshape that it is made of."""

from __future__ import annotations

from graphwright.ir.builder import op
from graphwright.ir.graph import Node, Value
from graphwright.ir.pattern import P, Rule


def _pixel_shuffle(x: Value, turn: Node, node: Node) -> Value | None:
    batch, channels, factor, other, height, width = turn.inputs[0].shape
    if not isinstance(factor, int) or factor != other or factor < 2:
        return None
    if x.shape != (batch, channels * factor * factor, height, width):
        return None
    if node.output.shape != (batch, channels, height * factor, width * factor):
        return None
    return op.DepthToSpace(x, blocksize=factor, mode="CRD")


_TURN = P.Transpose(P.Reshape("x"), name="turn", perm=(0, 1, 4, 2, 5, 3))

RULES: list[Rule] = [(P.Reshape(_TURN, name="node"), _pixel_shuffle)]
