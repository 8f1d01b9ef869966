"""A graph as a series of C functions, with every tensor released after its last use."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager

from graphwright.emitters.c.fusion import Chain, find_chains, reads_only_sizes
from graphwright.emitters.c.host import write_hosted
from graphwright.emitters.c.labels import describe, name_weights
from graphwright.emitters.c.loops import write_chain
from graphwright.emitters.c.modules import Statement, arrange, define, lines_of, module_of
from graphwright.emitters.c.scalars import is_native
from graphwright.emitters.c.spelling import find_spelling
from graphwright.emitters.c.writer import Writer
from graphwright.emitters.structure.weights import common
from graphwright.ir.graph import Graph, Node, Value

_DECLARES_NOTHING = re.compile(r"\w+\(|s\[|(if|for|else) |[ }(*]|$")


@contextmanager
def running(c: Writer, graph: Graph, part: str = "") -> Iterator[None]:
    """Write the nodes of ``graph``, whose inputs have views. Its outputs are there in the block.

    A subgraph says what ``part`` of its node it is, and gets a function of that name. Afterwards
    it holds no memory, its inputs included.
    """
    outer, place = (c.owned, c.expiring, c.temporaries), (c.subject, c.layer, c.shape)
    defined = graph.inputs + [value for node in graph.nodes for value in node.outputs]
    c.owned, c.temporaries = set(defined), []
    chains = find_chains(graph)
    expiries = _expiries(graph, chains, defined)
    _release(c, expiries[None])
    layers = [
        Statement(module_of(node), lines)
        for node in graph.nodes
        if (lines := _write_node(c, node, chains.get(node), expiries[node]))
    ]
    c.expiring, (c.subject, c.layer, c.shape) = set(), place
    if layers:
        c.line("\n".join(lines_of(_body(c, layers, part))))
    yield
    if part:
        _release(c, [value for value in graph.outputs if value in c.owned])
    c.owned, c.expiring, c.temporaries = outer


def _body(c: Writer, layers: list[Statement], part: str) -> list[Statement]:
    if not part:
        return arrange(c.unit, layers)
    module = common(layer.module for layer in layers)
    return [define(c.unit, module, arrange(c.unit, layers, module), part)]


def _expiries(
    graph: Graph, chains: dict[Node | Graph, Chain], defined: list[Value]
) -> dict[Node | None, list[Value]]:
    """The values that each node is the last to need; under None, the inputs that none needs."""
    last: dict[Value, Node | None] = {value: value.producer for value in defined}
    for node in graph.nodes:
        if chain := chains.get(node):
            reads = chain.operands if node is chain.nodes[-1] else []
        else:
            reads = [] if reads_only_sizes(node) else node.reads
        last.update((value, node) for value in reads if value in last)
    expiries: dict[Node | None, list[Value]] = defaultdict(list)
    for value, user in last.items():
        if graph not in value.uses:
            expiries[user].append(value)
    return expiries


def _release(c: Writer, values: list[Value]) -> None:
    c.release([c.views.pop(value) for value in values if value in c.views] + c.temporaries)
    c.temporaries = []


def _write_node(c: Writer, node: Node, chain: Chain | None, expiring: list[Value]) -> list[str]:
    c.subject, c.expiring, c.layer = node.label, set(expiring), c.layer_names[node]
    c.shape = next((value.shape for value in node.outputs if is_native(value)), ())
    name_weights(c, node)
    with c.aside() as lines:
        emit = find_spelling(node)
        if emit is None:
            write_hosted(c, node)
        else:
            _check_guards(c, node)
            if chain is None:
                emit(c, node)
            elif node is chain.nodes[-1]:
                write_chain(c, chain)
        if c.unit.timed is not None and lines:
            c.call("gw_timers_lap", len(c.unit.timed))
            c.unit.timed.append(node)
        _release(c, expiring)
    if not all(map(_DECLARES_NOTHING.match, lines)):
        lines = ["{", *(f"    {line}" for line in lines), "}"]
    is_fused = chain is not None and node is chain.nodes[-1]
    return lines and [describe(c, node, chain if is_fused else None), *lines]


def _check_guards(c: Writer, node: Node) -> None:
    # Inference gives up on a long broadcast size, and leaves a fresh one that the operands fit.
    for size in dict.fromkeys(g.right for g in node.guards if g.relation == "fits"):
        if not c.knows(size):
            value = "1"
            for guard in node.guards:
                if guard.right == size:
                    value = f"gw_broadcast({value}, {c.dim(guard.left)})"
            c.define(size, value)
    for guard in node.guards:
        c.check(guard)
