"""A graph as a series of C functions, with every tensor released after its last use."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from textwrap import indent

from graphwright.emitters.c.fusion import Chain, find_chains, reads_only_sizes
from graphwright.emitters.c.host import write_hosted
from graphwright.emitters.c.loops import write_chain
from graphwright.emitters.c.scalars import comment
from graphwright.emitters.c.spelling import find_spelling
from graphwright.emitters.c.writer import Writer
from graphwright.ir.graph import Graph, Node, Value

NODES_PER_STEP = 16
"""A compiler's time grows faster than the length of a function."""


@contextmanager
def running(c: Writer, graph: Graph, *, release: bool = True) -> Iterator[None]:
    """Write the nodes of ``graph``, whose inputs have views. Its outputs are there in the block.

    Afterwards the graph holds no memory, its inputs included, unless ``release`` is off.
    """
    outer = c.owned, c.expiring, c.temporaries, c.subject
    defined = graph.inputs + [value for node in graph.nodes for value in node.outputs]
    c.owned, c.temporaries = set(defined), []
    chains = find_chains(graph)
    expiries = _expiries(graph, chains, defined)
    _release(c, expiries[None])
    for start in range(0, len(graph.nodes), NODES_PER_STEP):
        with c.aside() as lines:
            for node in graph.nodes[start : start + NODES_PER_STEP]:
                _write_node(c, node, chains.get(node), expiries[node])
        name, body = c.unit.names.claim("", "step"), indent("\n".join(lines), "    ")
        head = f"GW_OUTLINE int {name}(gw_context *m) {{\n    GW_ENTER(m);"
        c.unit.steps.append(f"{head}\n{body}\n    return GW_OK;\n}}\n")
        c.attempt(name, "m")
    c.expiring, c.subject = set(), outer[-1]
    yield
    if release:
        _release(c, [value for value in graph.outputs if value in c.owned])
    c.owned, c.expiring, c.temporaries, c.subject = outer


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


def _write_node(c: Writer, node: Node, chain: Chain | None, expiring: list[Value]) -> None:
    c.subject, c.expiring = node.label, set(expiring)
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
    if lines:
        c.lines += [f"{{ {comment(node.label)}", *(f"    {line}" for line in lines), "}"]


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
