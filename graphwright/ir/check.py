"""The invariants of a graph. A failure here is a fault in graphwright, not in the model."""

from __future__ import annotations

from graphwright.ir.graph import Graph, Node, Value
from graphwright.ir.types import fixed_sizes


class BrokenGraph(AssertionError):
    """A pass or a frontend left the graph inconsistent."""


def check(graph: Graph) -> None:
    """Check the structure, and that the types are what inference gives."""
    from graphwright.ir.infer import infer  # The package imports this module at every start.

    check_structure(graph)
    again = graph.copy()
    infer(again)
    _check_types(graph, again)


def check_structure(graph: Graph) -> None:
    """Check order, scoping, uses and attributes."""
    users: dict[Value, set[Node | Graph]] = {}
    _check_scope(graph, set(), users)
    for value, found in users.items():
        _expect(set(value.uses) == found, f"the uses of {value} are out of date")


def _expect(condition: bool, message: str) -> None:
    if not condition:
        raise BrokenGraph(message)


def _check_scope(graph: Graph, outer: set[Value], users: dict[Value, set[Node | Graph]]) -> None:
    visible = set(outer)

    def define(value: Value, producer: Node | None) -> None:
        _expect(value not in users, f"{value} is defined twice")
        _expect(value.producer is producer and value.data is None, f"{value} has a wrong producer")
        visible.add(value)
        users[value] = set()

    def use(value: Value, user: Node | Graph) -> None:
        _expect(value.data is not None or value in visible, f"{user!r} reads {value} out of reach")
        users.setdefault(value, set()).add(user)

    for value in graph.inputs:
        define(value, None)
    for node in graph.nodes:
        _expect(node.graph is graph, f"{node} belongs to another graph")
        _expect(node.attrs.keys() == node.op.attrs.keys(), f"{node} has the wrong attributes")
        for value in node.operands:
            use(value, node)
        for subgraph in node.subgraphs:
            _expect(subgraph.owner is node and subgraph.parent is graph, f"{node} lost a subgraph")
            _check_scope(subgraph, visible, users)
        for value in node.outputs:
            define(value, node)
    for value in graph.outputs:
        use(value, graph)
    _expect(len(graph.output_names) == len(graph.outputs), "the outputs and their names differ")


def _check_types(graph: Graph, again: Graph) -> None:
    for node, twin in zip(graph.nodes, again.nodes):
        for value, inferred in zip(node.outputs, twin.outputs):
            _expect(_outline(value) == _outline(inferred), f"{value} should be {inferred.type}")
        for subgraph, other in zip(node.subgraphs, twin.subgraphs):
            if other.failure is None:
                _check_types(subgraph, other)


def _outline(value: Value) -> object:
    """A type without its symbols, whose fresh ones differ from one inference to the next."""
    return type(value.type), value.dtype, fixed_sizes(value.type)
