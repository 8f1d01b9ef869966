"""Spelling a graph's nodes in order. A step is one node, or one chain of elementwise nodes."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator

from graphwright.emitters.c.freestanding.elementwise import emit_elementwise, write_chain
from graphwright.emitters.c.freestanding.spelling import find_spelling, takes_strides
from graphwright.emitters.c.freestanding.writer import Writer, count, short_name
from graphwright.emitters.c.fusion import find_chains
from graphwright.emitters.c.scalars import comment
from graphwright.ir.graph import Graph, Node
from graphwright.ir.types import FLOAT32


def write_steps(c: Writer, graph: Graph) -> Iterator[Node]:
    """Write the nodes, and give the last node of each step once that is written."""
    chains = {node: chain for node, chain in find_chains(graph).items() if _is_fused(chain.nodes)}
    steps = {
        node: chains[node].operands if node in chains else list(dict.fromkeys(node.reads))
        for node in graph.nodes
        if node not in chains or chains[node].nodes[-1] is node
    }
    readers = Counter(value for reads in [*steps.values(), graph.outputs] for value in reads)
    own = {*graph.inputs, *(y for node in steps for y in node.outputs)}
    c.unread.update((value, readers[value]) for value in own)
    for node, reads in steps.items():
        nodes = chains[node].nodes if node in chains else [node]
        kind = node.kind.rpartition(".")[2]
        c.subject, c.reading = short_name(node.origin.name, kind.lower()), reads
        add_fences(c, _write(c, nodes))
        for value in own.intersection(reads):
            c.unread[value] -= 1
        yield node


def _is_fused(nodes: list[Node]) -> bool:
    return all((found := find_spelling(node)) and found.emit is emit_elementwise for node in nodes)


def _write(c: Writer, nodes: list[Node]) -> int:
    """Write one step, and return the line at which it starts."""
    start, node = len(c.lines), nodes[-1]
    next_step(c)
    kinds = ", ".join(x.kind.rpartition(".")[2] for x in nodes)
    c.line(comment(f"{node.origin.name}: {kinds}" if node.origin.name else kinds))
    if node.outputs and not node.subgraphs and not any(count(y.shape) for y in node.outputs):
        for value in node.outputs:
            c.allocate(value)
    elif len(nodes) > 1:
        write_chain(c, nodes)
    else:
        found = find_spelling(node)
        assert found is not None
        found.emit(c, node)
    for value in node.outputs:
        view = c.views.get(value)
        if view and not view.is_dense and not takes_strides(value):
            c.alias(value, c.copied(view, value.name))
    if len(c.lines) == start + 1:
        del c.lines[start:]
    return start


def next_step(c: Writer) -> None:
    c.step += 1
    c.touched = set()


def add_fences(c: Writer, start: int) -> None:
    """Keep the compiler from moving the lines from ``start`` on across their neighbours.

    It takes pointers to different types for different memory, which in the arena they are not.
    Floats need no fence among themselves, and bytes may alias anything.
    """
    dtypes = {c.buffers[slot].dtype for slot in c.touched}
    if len(c.lines) > start and any(x != FLOAT32 and x.itemsize > 1 for x in dtypes):
        c.line("GW_FENCE();")
        if not start or c.lines[start - 1] != c.lines[-1]:
            c.lines.insert(start, c.lines[-1])
