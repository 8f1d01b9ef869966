"""Recognise layers in the arithmetic that exporters spell them with.

Readable source and fast kernels both rest on this. Parameters stay parameters: at most they are
transposed or reshaped, and tied ones stay tied.
"""

from __future__ import annotations

from graphwright.ir.graph import Graph
from graphwright.ir.passes.canonicalize import canonicalize
from graphwright.ir.passes.raising import (
    activations,
    attention,
    convolution,
    linear,
    norms,
    rearranging,
)
from graphwright.ir.pattern import first_match
from graphwright.ir.rewrite import rewrite


def raise_layers(graph: Graph) -> bool:
    """Replace each recognised pattern by the one op that it spells."""
    changed = False
    # A rule asks whether a value has other users, so each stage starts clean of dead nodes.
    for rules in (
        [*activations.RULES, *norms.RULES, *linear.product_rules(), *attention.LAYOUT_RULES],
        [*norms.AFFINE_RULES, *linear.RULES, *convolution.RULES, *attention.RULES],
        rearranging.RULES,
    ):
        changed |= rewrite(graph, first_match(rules))
    if changed:
        canonicalize(graph)
    return changed
