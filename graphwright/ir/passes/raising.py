"""Recognise layers in the arithmetic that exporters spell them with."""

from __future__ import annotations

from graphwright.ir.builder import op
from graphwright.ir.graph import Graph
from graphwright.ir.pattern import P, first_match
from graphwright.ir.rewrite import rewrite


def raise_layers(graph: Graph) -> bool:
    """Replace each recognised pattern by the one op that it spells."""
    return rewrite(graph, first_match([(P.Mul("x", P.Sigmoid("x")), lambda x: op.Swish(x))]))
