"""State that a stream keeps in C, and caches that grow in place there.

A cache is state whose output is its input with more items joined on. The same code serves a plain
run and a stream: the cache's strides follow a capacity, which in a plain run is just its length.
"""

from __future__ import annotations

from dataclasses import replace
from string import Template

from graphwright.emitters.c.fusion import reads_only_sizes
from graphwright.emitters.c.interface import keeps_state
from graphwright.emitters.c.spelling import find_spelling
from graphwright.emitters.c.unit import read_template
from graphwright.emitters.c.views import View, dense_strides
from graphwright.emitters.c.writer import Writer
from graphwright.ir.graph import Graph, Node
from graphwright.ir.ops.rules import with_size


def find_caches(graph: Graph) -> dict[Node, int]:
    """The Concat of each cache, with the number of its pair."""
    count = len(graph.state) if keeps_state(graph) else 0
    pairs = zip(graph.inputs[-count:], graph.outputs[-count:]) if count else ()
    return {
        node: index
        for index, (past, present) in enumerate(pairs)
        if (node := present.made_by("Concat"))
        and node.inputs[0] is past
        and find_spelling(node) is not None
    }


def spread_caches(c: Writer) -> None:
    """Give the inputs that are caches the strides of their capacity."""
    for node in c.caches:
        past = node.inputs[0]
        c.layer, c.shape = c.port_names[past], ()
        c.views[past] = _with_capacity(c, node, c.views[past])


def extend_cache(c: Writer, node: Node) -> None:
    """Write the Concat of a cache. In a stream, the past is already in place."""
    past, present, axis = node.inputs[0], node.output, node.attrs["axis"]
    y = c.slot(present.dtype, present.shape, c.port_names[present])
    readers = [user for user in past.uses if not reads_only_sizes(user)]
    is_shared = readers != [node] or any(part is past for part in node.inputs[1:])
    with c.block("if (m->state)"):
        arguments = (c.caches[node], y.shape[axis], "true" if is_shared else "false")
        c.attempt("gw_cache_reserve", "m->state", *arguments, f"&t[{y.slot}]")
    with c.block("else"):
        c.fill_slot(y)
        c.join([past], y, axis)
    c.views[present] = y = _with_capacity(c, node, y)
    c.join(node.inputs[1:], y, axis, past.shape[axis])


def _with_capacity(c: Writer, node: Node, view: View) -> View:
    axis = node.attrs["axis"]
    length = c.dim(view.shape[axis])
    capacity = c.variable(f"gw_cache_capacity(m->state, {c.caches[node]}, {length})")
    return replace(view, strides=dense_strides(with_size(view.shape, axis, capacity)))


def stream_source(graph: Graph, caches: dict[Node, int]) -> str:
    """The functions that run ``graph`` as a stream, if C can keep its state."""
    if not keeps_state(graph):
        return ""
    count, axes = len(graph.state), {index: node.attrs["axis"] for node, index in caches.items()}
    types = (
        f"    {{{value.dtype.itemsize}, {axes.get(index, 'GW_NO_AXIS')}}},"
        for index, value in enumerate(graph.inputs[-count:])
    )
    return Template(read_template("stream.c.in")).substitute(
        count=count,
        inputs=len(graph.inputs) - count,
        outputs=len(graph.outputs) - count,
        types="\n".join(types),
    )
