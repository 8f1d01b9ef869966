"""The text of ``model.py``, with the lines that each node of a graph became."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import replace
from typing import NamedTuple

from graphwright.emitters.program import printer
from graphwright.emitters.program import tree as t
from graphwright.emitters.pytorch.source import model_source, torch_program
from graphwright.ir import Graph, Node


class Place(NamedTuple):
    """The lines, from 0, of a statement in ``forward`` and of the layers that it uses."""

    computed: list[int]
    declared: list[int]


class Listing(NamedTuple):
    lines: list[str]
    places: dict[Node, list[Place]]


def listing(graph: Graph) -> Listing:
    """What ``emit`` would write for ``graph``. No weight is written."""
    # Passes hand a node's origin on to what replaces it, so a fresh one identifies the node.
    marked = graph.copy()
    for node in marked.walk():
        node.origin = replace(node.origin)
    originals = {id(twin.origin): node for twin, node in zip(marked.walk(), graph.walk())}
    program = torch_program(marked)
    lines = model_source(program, {}).split("\n")

    found: dict[Node, list[Place]] = defaultdict(list)
    for module in program.classes:
        spans = _spans(module, lines)
        stores = {s.place: spans[s] for s in module.setup if s.place}
        for statement in t.walk(module.body):
            members = (part for part in statement.value.walk() if isinstance(part, t.Member))
            declared = [line for member in members for line in stores.get(member.access, ())]
            for origin in {id(node.origin) for node in statement.nodes} & originals.keys():
                found[originals[origin]].append(Place(list(spans[statement]), declared))

    # A node that became part of a layer, such as the mean in a norm, goes with its user's result.
    for node in reversed(list(graph.walk())):
        users = [user for value in node.outputs for user in value.consumers if user in found]
        if users and node not in found:
            found[node] = [min(found[user][-1] for user in users)]
    return Listing(lines, dict(found))


def _spans(module: t.Class, lines: list[str]) -> dict[t.Statement, range]:
    """Where each statement of ``module`` was printed, without its blocks."""
    spans = {}
    end = lines.index(f"class {module.name}(nn.Module):")
    for statement, depth in t.with_depths(module.setup + module.body, printer.BODY_DEPTH):
        head = printer.head(statement, depth)
        start = lines.index(head[0], end)
        end = start + len(head)
        spans[statement] = range(start, end)
    return spans
