"""A readable dump of a graph, for people and for snapshots. Nothing parses it."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from graphwright.ir.graph import Graph, Node, Role, Value

_INLINE_ITEMS = 8


def dump(graph: Graph) -> str:
    """One line for each node, with small literals in place and default attributes left out."""
    return "\n".join(_Printer().graph(f"graph {graph.name}".strip(), graph, ""))


class _Printer:
    def __init__(self) -> None:
        self.names: dict[Value, str] = {}
        self.taken: set[str] = set()

    def graph(self, title: str, graph: Graph, indent: str) -> Iterator[str]:
        yield f"{indent}{title}({', '.join(map(self.declare, graph.inputs))}):"
        indent += "  "
        if graph.parent is None:
            for value in graph.constants:
                if value.role is not None and not _is_inline(value):
                    yield f"{indent}{value.role.value} {self.declare(value)}"
        for node in graph.nodes:
            yield indent + self.node(node)
            for key, attr in node.attrs.items():
                if isinstance(attr, Graph):
                    yield from self.graph(key, attr, indent + "  ")
        yield f"{indent}return {', '.join(map(self.mention, graph.outputs))}"
        for pair in graph.state:
            yield f"{indent}state {pair.output} -> {pair.input}"

    def node(self, node: Node) -> str:
        arguments = [self.mention(value) for value in node.inputs]
        while arguments and arguments[-1] == "_":
            arguments.pop()
        if node.kind == "Dims" and node.output.contents is not None:
            arguments = [*dict.fromkeys(arguments), str(node.output.contents.tolist())]
        else:
            arguments += [
                f"{key}={attr}"
                for key, attr in node.attrs.items()
                if not isinstance(attr, Graph) and repr(attr) != repr(node.op.attrs[key])
            ]
        results = ", ".join(map(self.declare, node.outputs))
        return f"{results}{' = ' if results else ''}{node.kind}({', '.join(arguments)})"

    def declare(self, value: Value) -> str:
        return f"{self.mention(value)}: {value.type}"

    def mention(self, value: Value | None) -> str:
        if value is None:
            return "_"
        if value.data is not None and _is_inline(value):
            return " ".join(np.array2string(value.data, separator=", ").split())
        if value not in self.names:
            name = value.name if value.name.isprintable() else repr(value.name)
            if not name or name in self.taken:
                name = f"{name}#{len(self.names)}" if name else str(len(self.names))
            self.taken.add(name)
            self.names[value] = f"%{name}"
        return self.names[value]


def _is_inline(value: Value) -> bool:
    return (
        value.role is Role.LITERAL and value.data is not None and value.data.size <= _INLINE_ITEMS
    )
