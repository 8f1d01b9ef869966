"""What a graph's weights say about its structure."""

from __future__ import annotations

import itertools
import re
from collections import defaultdict
from collections.abc import Callable, Iterable

from graphwright.ir import Graph, Node, Role, Value

Path = tuple[str, ...]
"""The attribute names that lead from the model to a module or a weight."""

PADDLE_SLOT = re.compile(r"\.[wb]_\d+$")
_LARGEST_COPIED_BUFFER = 4096
"""Modules that share a buffer of at most this many items each get their own."""


def common(paths: Iterable[Path]) -> Path:
    """The deepest module that holds all of ``paths``."""
    levels = itertools.takewhile(lambda names: len(set(names)) == 1, zip(*paths))
    return tuple(names[0] for names in levels)


def stored_by(node: Node) -> list[Value]:
    """The parameters and buffers that a node reads, also in its subgraphs."""
    constants = node.operands + [value for graph in node.subgraphs for value in graph.constants]
    return [value for value in constants if value.role in (Role.PARAMETER, Role.BUFFER)]


def shared_weights(graph: Graph) -> dict[Value, list[Node]]:
    """The weights that several nodes read, with those nodes."""
    users: dict[Value, list[Node]] = defaultdict(list)
    for node in graph.nodes:
        for value in dict.fromkeys(stored_by(node)):
            assert value.data is not None
            if value.role is Role.PARAMETER or value.data.size > _LARGEST_COPIED_BUFFER:
                users[value].append(node)
    return {value: nodes for value, nodes in users.items() if len(nodes) > 1}


def is_learned(node: Node) -> bool:
    """Whether a node has weights of its own; quantised ones are buffers."""
    return any(value.role is Role.PARAMETER or value.rank > 1 for value in stored_by(node))


def learned_values(graph: Graph) -> set[Value]:
    """The activations: what depends on weights, unlike sizes, masks and position tables."""
    angles = _angles(graph)
    return _results_of(graph, lambda node: is_learned(node) and angles.isdisjoint(node.outputs))


def _results_of(graph: Graph, starts: Callable[[Node], bool]) -> set[Value]:
    """All that depends on the nodes which ``starts`` picks, but for sizes."""
    found: set[Value] = set()
    for node in graph.nodes:
        if node.kind != "Dims" and (starts(node) or not found.isdisjoint(node.reads)):
            found.update(node.outputs)
    return found


def _angles(graph: Graph) -> set[Value]:
    """What sines and cosines are taken of, where no weights but a vector of frequencies go in."""
    angles = {node.inputs[0] for node in graph.nodes if node.kind in ("Cos", "Sin")}
    if angles:
        angles -= _results_of(graph, lambda node: not all(map(is_vector, stored_by(node))))
        for node in reversed(graph.nodes):
            if node.kind != "Dims" and not angles.isdisjoint(node.outputs):
                angles.update(node.reads)
    return angles


def is_vector(value: Value) -> bool:
    return sum(size != 1 for size in value.shape) <= 1


def weight_path(value: Value) -> Path:
    """A weight's key in the original ``state_dict``, if its name has that form."""
    # ONNX's inliner prefixes the names inside an If with the branch's.
    name = re.sub(r"^\w*?(then|else)_branch__Inline_\d+__", r"\1_branch.", value.name[:512])
    is_key = re.fullmatch(r"\w+(\.\w+)+", name, re.ASCII) and not PADDLE_SLOT.search(name)
    return tuple(name.split(".")) if is_key else ()
