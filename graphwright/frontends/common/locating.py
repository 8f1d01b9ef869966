"""From the names that ``--input`` and ``--output`` are given to the values of a graph."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property

from graphwright.errors import InputError
from graphwright.ir import Graph, Node, Scope, Value
from graphwright.ir.marks import MARK
from graphwright.ir.modules import Request, Work, module_calls, module_paths
from graphwright.ir.names import unknown_name, value_names

_Scopes = dict[Node, tuple[Scope, ...]]


class Locator:
    """Looks for an output, a value, a module and a weight of a name, in that order."""

    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self.notes: list[str] = []
        self._values = {name: value for value, name in value_names(graph).items()}
        self._values |= zip(graph.output_names, graph.outputs)

    def find(self, name: str) -> dict[str, Value]:
        """The values that ``name`` stands for, by what each is to be called."""
        found = self._find(name)
        for value in found.values():
            if owner := self._owner(value):
                raise InputError(
                    f"{name!r} lies inside the {owner.label}, so it is not computed exactly once "
                    "in every run. Cut before or after that node"
                )
        return found

    def _find(self, name: str) -> dict[str, Value]:
        if name in self._values:
            return {name: self._values[name]}
        request = Request.parse(name)
        for calls in self._calls(request.path):
            if calls:
                return request.choose(calls, self.notes)
        weights = {value.name: value for value in self._graph.constants if value.name}
        if name in weights:
            return {name: weights[name]}
        modules = module_paths(scope for tree in self._trees() for scope in tree.values())
        raise unknown_name(name, [*self._values, *modules])

    def _calls(self, path: str) -> Iterator[list[list[Value]]]:
        """The results of each call of a module, from marks, then from scopes, then in subgraphs."""
        marked: dict[int, list[Value]] = {}
        for node in self._graph.walk():
            if node.op is MARK and node.attrs["path"] == path:
                marked.setdefault(node.attrs["call"], []).append(node.output)
        yield list(marked.values())
        graph = self._graph
        for tree in self._trees():
            works = [
                Work(scope, () if node.kind in ("Dims", "Shape") else node.reads, node.outputs)
                for node, scope in tree.items()
            ]
            yield module_calls(path, works, graph.inputs, graph.outputs)
        inner = (node for node in graph.walk() if node.graph is not graph and node.outputs)
        yield [node.outputs for node in inner if path in module_paths([node.origin.scope])][:1]

    def _trees(self) -> Iterator[_Scopes]:
        """The modules that the source recorded, and then those that emitted source would have."""
        yield {node: node.origin.scope for node in self._graph.nodes}
        yield self._recovered

    @cached_property
    def _recovered(self) -> _Scopes:
        # These are slow to import.
        from graphwright.emitters.pytorch.origins import as_emitted
        from graphwright.emitters.structure.paths import find_modules

        paths = as_emitted(self._graph, find_modules(self._graph)).paths
        return {node: tuple(map(Scope, paths[node])) for node in self._graph.nodes}

    def _owner(self, value: Value) -> Node | None:
        """The node of the main graph in whose branch or body ``value`` is defined."""
        for node in self._graph.nodes:
            inner = [node, *(other for graph in node.subgraphs for other in graph.walk())]
            graphs = [graph for other in inner for graph in other.subgraphs]
            if value.producer in inner[1:] or any(value in graph.inputs for graph in graphs):
                return node
        return None
