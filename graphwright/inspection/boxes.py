"""The nested boxes that the page draws: the modules, rearranged until data flows only downwards."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import networkx as nx

from graphwright.inspection.modules import Module, in_parts, is_shown, taken_by
from graphwright.ir import Graph, Node, Value

_MOST_CHILDREN = 80
"""The time for a layout grows faster than its size, so a longer module is drawn in parts."""


@dataclass(eq=False)
class Box:
    """A group of ``children``, one node, or a ``port``: an input or an output of a graph."""

    label: str
    name: str
    kind: str
    nodes: list[Node] = field(default_factory=list)
    children: list[Box] = field(default_factory=list)
    port: Value | None = None

    def walk(self) -> Iterator[Box]:
        """This box, and then all those inside it."""
        yield self
        for child in self.children:
            yield from child.walk()


def box_tree(graph: Graph, root: Module, names: dict[Value, str]) -> Box:
    """The boxes of a whole model. The children of each are in an order in which they can run."""
    positions = {node: index for index, node in enumerate(filter(is_shown, graph.walk()))}

    def box_of(item: Node | Module) -> Box:
        if isinstance(item, Node):
            return Box("", "", item.kind, [item])
        children = _untangled(list(map(box_of, item.items)), positions)
        if item.label and len(children) == 1 and not (children[0].children or item.inputs):
            return replace(children[0], label=item.label, name=item.path)
        used = (value for value in item.inputs if value.uses or item is root)
        ports = [Box(names[value], names[value], "input", port=value) for value in used]
        return Box(item.label, item.path, item.kind, item.nodes, ports + _in_parts(children))

    whole = box_of(root)
    for name, value in zip(graph.output_names, graph.outputs):
        whole.children.append(Box(name, name, "output", port=value))
    return whole


def _untangled(boxes: list[Box], positions: dict[Node, int]) -> list[Box]:
    """Dissolve each group that both feeds and needs its siblings, such as a list of norms."""

    def span(box: Box) -> range:
        places = [positions[node] for node in box.nodes]
        return range(min(places), max(places) + 1)

    while True:
        home = {node: box for box in boxes for node in box.nodes}
        flow = nx.DiGraph()
        flow.add_nodes_from(boxes)
        for node, box in home.items():
            makers = (home.get(value.producer) for value in taken_by(node) if value.producer)
            flow.add_edges_from((maker, box) for maker in makers if maker not in (None, box))
        cycles = (part for part in nx.strongly_connected_components(flow) if len(part) > 1)
        tangled = {box for cycle in cycles for box in cycle if len(span(box)) > len(box.nodes)}
        if not tangled:
            return list(nx.lexicographical_topological_sort(flow, lambda box: span(box).start))
        boxes = [part for box in boxes for part in (_dissolved(box) if box in tangled else [box])]


def _dissolved(box: Box) -> list[Box]:
    return [
        replace(x, label=".".join(filter(None, [box.label, x.label])), name=x.name or box.name)
        for x in box.children
    ]


def _in_parts(boxes: list[Box]) -> list[Box]:
    while len(boxes) > _MOST_CHILDREN:
        parts = in_parts(boxes, math.ceil(len(boxes) / _MOST_CHILDREN))
        boxes = [
            Box(f"part {number}", "", "", [node for box in part for node in box.nodes], part)
            for number, part in enumerate(parts, 1)
        ]
    return boxes
