"""A look over all that a graph runs, for its size and for the ops that we lack."""

from __future__ import annotations

from collections.abc import Container
from dataclasses import dataclass, field

from graphwright.errors import ModelError, UnsupportedError
from graphwright.frontends.common.refusals import list_missing
from graphwright.frontends.tensorflow.nodes import WRITES, Library, Node, Nodes, folder_of
from graphwright.frontends.tensorflow.structuring import check_nesting

MAX_NODES = 1_000_000
"""The most nodes that a graph may have once its functions are inlined."""


@dataclass
class Survey:
    """``ops`` has the names of the nodes of each op, and ``functions`` the size of each."""

    library: Library
    ops: dict[str, list[str]] = field(default_factory=dict)
    functions: dict[str, int] = field(default_factory=dict)
    _writing: set[str] = field(default_factory=set)

    def add(self, nodes: Nodes, prefix: str = "", calls: tuple[str, ...] = ()) -> int:
        """Take in these nodes and their functions, and give their number."""
        check_nesting(len(calls))
        total = len(nodes)
        for node in nodes.values():
            self.ops.setdefault(node.op, []).append(prefix + node.name)
            for name in node.functions:
                if name in calls:
                    raise UnsupportedError(f"the function {name!r} is recursive")
                if name not in self.functions:
                    inner, folder = self.library[name].nodes, folder_of(prefix + node.name)
                    self.functions[name] = self.add(inner, folder, (*calls, name))
                    if any(map(self.writes, inner.values())):
                        self._writing.add(name)
                total += self.functions[name]
        if total > MAX_NODES:
            raise ModelError(f"it has more than {MAX_NODES:,} nodes with its functions inlined")
        return total

    def writes(self, node: Node) -> bool:
        """Whether running a node can assign to a variable."""
        inner = (x for block in node.blocks for x in block.nodes)
        is_writer = node.op in WRITES or not self._writing.isdisjoint(node.functions)
        return is_writer or any(map(self.writes, inner))

    def refusal(self, known: Container[str], title: str) -> UnsupportedError | None:
        """The error that lists every op that is not ``known``, if there is one."""
        missing = {op: names for op, names in self.ops.items() if op not in known}
        if not missing:
            return None
        them = "them" if len(missing) > 1 else "it"
        return UnsupportedError(
            f"{list_missing(title, missing)}\n"
            f"Cut the graph before {them} with --output, or after {them} with --input."
        )


def survey(nodes: Nodes, library: Library) -> Survey:
    found = Survey(library)
    found.add(nodes)
    return found
