"""What a graph's Check nodes demand of sizes, as guards that the search can meet."""

from __future__ import annotations

from collections.abc import Set

from graphwright.ir import Graph, Node, Value
from graphwright.ir.guards import Guard
from graphwright.runtime.sizes import guard_symbols

_ORDERINGS = {"Greater": (1, 1), "GreaterOrEqual": (1, 0), "Less": (-1, 1), "LessOrEqual": (-1, 0)}
"""Each holds if the gap between its operands, times the first number, is at least the second."""


def checked_guards(graph: Graph, symbols: Set[str]) -> dict[Guard, Node]:
    """A guard for each Check that compares two sizes which ``symbols`` decide."""
    found = ((_guard(node.operands[0], True), node) for node in graph.nodes if node.kind == "Check")
    return {guard: node for guard, node in found if guard and guard_symbols(guard) <= symbols}


def _guard(condition: Value, wanted: bool) -> Guard | None:
    if negation := condition.made_by("Not"):
        return _guard(negation.operands[0], not wanted)
    if (test := condition.made_by("Equal", *_ORDERINGS)) is None:
        return None
    left, right = (operand.dims or () for operand in test.operands)
    if len(left) != 1 or len(right) != 1:
        return None
    gap, subject = left[0] - right[0], "a size that the model checks"
    if test.kind == "Equal":
        return Guard("==", gap, 0, subject) if wanted else Guard(">=", gap * gap, 1, subject)
    sign, least = _ORDERINGS[test.kind]
    if not wanted:
        sign, least = -sign, 1 - least
    return Guard(">=", gap * sign, least, subject)
