"""What a graph's Check nodes demand of sizes, as guards that the search can meet."""

from __future__ import annotations

from collections.abc import Set

from graphwright.ir import Dim, Graph, Node, Value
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
    if (test := condition.producer) is None or (gap := size_gap(test)) is None:
        return None
    subject = "a size that the model checks"
    if test.kind == "Equal":
        return Guard("==", gap, 0, subject) if wanted else Guard(">=", gap * gap, 1, subject)
    sign, least = _ORDERINGS[test.kind]
    if not wanted:
        sign, least = -sign, 1 - least
    return Guard(">=", gap * sign, least, subject)


def size_gap(test: Node) -> Dim | None:
    """If ``test`` compares two sizes, the first less the second."""
    if test.kind not in ("Equal", *_ORDERINGS):
        return None
    left, right = map(_size, test.operands)
    return None if left is None or right is None else left - right


def _size(value: Value) -> Dim | None:
    while cast := value.made_by("Cast"):
        value = cast.inputs[0]
    if value.dtype.kind == "f":
        is_whole = value.scalar is not None and float(value.scalar).is_integer()
        return int(value.scalar) if is_whole else None
    items = (value.dims or ()) if value.dtype.kind in "iu" else ()
    return items[0] if len(items) == 1 else None
