"""What a graph's weights say about its structure."""

from __future__ import annotations

import re

from graphwright.ir import Graph, Node, Role, Value

Path = tuple[str, ...]
"""The attribute names that lead from the model to a module or a weight."""

_PADDLE_SLOT = re.compile(r"\.[wb]_\d+$")


def stored_by(node: Node) -> list[Value]:
    """The parameters and buffers that a node reads, also in its subgraphs."""
    constants = node.operands + [value for graph in node.subgraphs for value in graph.constants]
    return [value for value in constants if value.role in (Role.PARAMETER, Role.BUFFER)]


def is_learned(node: Node) -> bool:
    """Whether a node has weights of its own; quantised ones are buffers."""
    return any(value.role is Role.PARAMETER or value.rank > 1 for value in stored_by(node))


def learned_values(graph: Graph) -> set[Value]:
    """The activations: what depends on weights, unlike sizes, masks and position tables."""
    learned: set[Value] = set()
    for node in graph.nodes:
        if node.kind != "Dims" and (is_learned(node) or not learned.isdisjoint(node.reads)):
            learned.update(node.outputs)
    return learned


def weight_path(value: Value) -> Path:
    """A weight's key in the original ``state_dict``, if its name has that form."""
    # ONNX's inliner prefixes the names inside an If with the branch's.
    name = re.sub(r"^\w*?(then|else)_branch__Inline_\d+__", r"\1_branch.", value.name[:512])
    is_key = re.fullmatch(r"\w+(\.\w+)+", name, re.ASCII) and not _PADDLE_SLOT.search(name)
    return tuple(name.split(".")) if is_key else ()
