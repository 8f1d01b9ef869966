"""Replacing random draws by fixed numbers, so that two random models can be compared.

Item ``i`` of every draw, in row-major order, is item ``i % PERIOD`` of a table. That depends on
neither the order of the draws nor a generator, so each framework can be made to do the same.
"""

from __future__ import annotations

import numpy as np

from graphwright.ir.builder import op
from graphwright.ir.graph import Graph, Node, Value
from graphwright.ir.ops.rules import cast
from graphwright.ir.passes.legalize import decompose_unsupported
from graphwright.ir.passes.simplify import simplify

PERIOD = 1021
"""A prime, so that no axis lines up with it."""
UNIFORM = np.random.default_rng(0).random(PERIOD, np.float32)
NORMAL = np.random.default_rng(0).standard_normal(PERIOD, np.float32)


def is_random(graph: Graph) -> bool:
    return any(node.op.random for node in graph.walk())


def with_fixed_noise(graph: Graph) -> Graph:
    """A copy of ``graph`` that draws nothing."""
    graph = graph.copy()
    decompose_unsupported(graph, lambda node: not node.op.random, [_fixed_draw])
    simplify(graph)
    return graph


def _fixed_draw(node: Node) -> Value | None:
    attrs = node.attrs
    if node.kind == "RandomUniform":
        table, scale, offset = UNIFORM, attrs["high"] - attrs["low"], attrs["low"]
    elif node.kind == "RandomNormal":
        table, scale, offset = NORMAL, attrs["scale"], attrs["mean"]
    else:
        return None
    shape = node.inputs[0]
    places = op.Mod(op.Range(0, op.ReduceProd(shape, keepdims=False), 1), PERIOD)
    noise = op.Reshape(op.Gather(table, places), shape, allowzero=True)
    return cast(noise, node.output.dtype) * scale + offset
