"""Decompose nodes until a target takes them all."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import Any

from graphwright.errors import UnsupportedError
from graphwright.ir.graph import Graph, Node, UnknownRank
from graphwright.ir.rewrite import Rewrite, rewrite
from graphwright.text import one_line

Supports = Callable[[Node], bool]


def decompose_unsupported(
    graph: Graph, supports: Supports, lowerings: Iterable[Rewrite] = ()
) -> dict[Node, str]:
    """Replace every node that ``supports`` refuses, and return those left, with the reason if any.

    The target's own ``lowerings`` are tried first, then the op's decomposition. ``supports`` may
    let ``UnknownRank`` escape, which counts as a refusal.
    """
    rules = [*lowerings, _decompose]
    refused: dict[Node, str] = {}

    def lower(node: Node) -> Any:
        reason = ""
        try:
            if supports(node):
                return None
        except UnknownRank:
            reason = _UNKNOWN_RANK
        for rule in rules:
            try:
                if (results := rule(node)) is not None:
                    return results
            except UnknownRank:
                reason = _UNKNOWN_RANK
            except UnsupportedError as error:
                reason = str(error)
        refused[node] = reason
        return None

    rewrite(graph, lower)
    return {node: refused[node] for node in graph.walk() if node in refused}


_UNKNOWN_RANK = "the rank of an operand is known only at run time"


def _decompose(node: Node) -> Any:
    return node.op.decompose(*node.inputs, **node.attrs) if node.op.decompose else None


def legalize(
    graph: Graph, supports: Supports, target: str, lowerings: Iterable[Rewrite] = ()
) -> None:
    """As ``decompose_unsupported``, but raise one error that lists whatever is left."""
    if refused := decompose_unsupported(graph, supports, lowerings):
        raise UnsupportedError(f"{target} cannot express these operators\n{describe(refused)}")


def describe(refused: dict[Node, str]) -> str:
    """A table of the refused nodes by op."""
    by_kind: dict[str, list[Node]] = defaultdict(list)
    for node in refused:
        by_kind[node.kind].append(node)
    width = max(map(len, by_kind))
    lines = []
    for kind, (first, *others) in by_kind.items():
        count = f"{len(others) + 1} nodes, first" if others else "1 node,"
        reason = refused[first] or "on " + ", ".join(str(v.type) for v in first.operands[:3])
        lines.append(f"  {kind:<{width}}  {count} {first.origin.name or 'unnamed'}: {reason}")
    return "\n".join(map(one_line, lines))
