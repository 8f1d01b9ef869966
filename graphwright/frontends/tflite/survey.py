"""A look over all the operators before any is converted, to refuse them in one list."""

from __future__ import annotations

from collections.abc import Iterable

from graphwright.errors import UnsupportedError
from graphwright.frontends.tflite.calls import CALLS
from graphwright.frontends.tflite.model import Operator
from graphwright.frontends.tflite.operators.registry import CONVERTERS
from graphwright.frontends.tflite.variables import ACCESSES
from graphwright.text import aligned, count_of

_MOST_LISTED = 50


def missing(operators: Iterable[Operator]) -> dict[str, list[Operator]]:
    """The operators that nothing converts, by kind."""
    found: dict[str, list[Operator]] = {}
    for operator in operators:
        if operator.kind not in CONVERTERS and operator.kind not in (*CALLS, *ACCESSES, "DENSIFY"):
            found.setdefault(operator.kind, []).append(operator)
    return found


def survey(operators: Iterable[Operator], title: str) -> None:
    if not (kinds := missing(operators)):
        return
    rows = [
        [f"  {kind:.80}", count_of(len(found), "node") + ",", _place(found)]
        for kind, found in sorted(kinds.items(), key=lambda item: -len(item[1]))
    ]
    them = "them" if len(kinds) > 1 else "it"
    lines = [
        f"{title} uses {count_of(len(kinds), 'operator')} that graphwright does not have",
        *aligned(rows[:_MOST_LISTED]),
        f"Cut the graph before {them} with --output, or after {them} with --input.",
    ]
    raise UnsupportedError("\n".join(lines))


def _place(operators: list[Operator]) -> str:
    """The tensors on either side of the first one, by the names that a cut takes."""
    first = operators[0]
    read = (x.name.partition(";")[0] for x in first.inputs if x is not None and x.data is None)
    origin = f"from {source:.200} " if (source := next(read, "")) else ""
    return f"{'first ' * (len(operators) > 1)}{origin}to {first.name.partition(';')[0]:.200}"
