"""Residual blocks that widen their shortcut with zeros, and their twins that have no need to."""

from __future__ import annotations

from collections import defaultdict

from graphwright.emitters.structure.repeats import is_residual_sum
from graphwright.emitters.structure.weights import Path
from graphwright.ir import Graph, Node, building, op
from graphwright.ir.ops.slicing import pad_amounts


def pads_channels(node: Node) -> bool:
    """Whether ``node`` does nothing but add channels of zeros after a shortcut's own."""
    if node.kind != "Pad" or node.attrs["mode"] != "constant" or not node.output.has_rank:
        return False
    x, pads, fill, axes = node.inputs
    amounts, user = pad_amounts(x, pads, axes), node.output.only_consumer
    if amounts is None or x.rank < 3 or user is None or not is_residual_sum(user):
        return False
    others = [*amounts[0], amounts[1][0], *(n for pair in amounts[2:] for n in pair)]
    return all(n == 0 for n in others) and (fill is None or fill.scalar == 0)


def pad_all_shortcuts(graph: Graph, paths: dict[Node, Path], mined: set[Path]) -> None:
    """Pad by no channels where that is all that a block lacks to share a class with others."""
    blocks: dict[Path, list[Node]] = defaultdict(list)
    for node in graph.nodes:
        path = paths[node]
        for depth in range(1, len(path) + 1):
            if path[:depth] in mined and node.kind != "Dims":
                blocks[path[:depth]].append(node)
        if path and not mined:
            blocks[path[:2] if path[1:2] and path[1].isdecimal() else path[:1]].append(node)
    slots = {}
    for nodes in blocks.values():
        for pad in filter(pads_channels, nodes):
            total = pad.output.consumers[0]
            rest = [node for node in nodes if node is not pad]
            if total in rest:
                slots[_outline(rest)] = rest.index(total), total.inputs.index(pad.output)
    for path, nodes in blocks.items():
        if (found := slots.get(_outline(nodes))) and is_residual_sum(total := nodes[found[0]]):
            shortcut = total.inputs[found[1]]
            if paths[total] != path and mined:
                continue
            with building(graph, total.origin):
                total.set_input(found[1], op.Pad(shortcut, [0, 0], None, [1]))
            total.stale = False
            pad = graph.nodes.pop()
            graph.nodes.insert(graph.nodes.index(total), pad)
            paths[pad] = path


def _outline(nodes: list[Node]) -> tuple[object, ...]:
    return tuple((node.kind, *(x.has_rank and x.rank for x in node.outputs)) for node in nodes)
