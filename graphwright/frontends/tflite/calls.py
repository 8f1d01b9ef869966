"""The operators that run other subgraphs, and the limits on them."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from graphwright.errors import ModelError
from graphwright.frontends.tflite.model import Model, Operator, Subgraph

MAX_NESTING = 16
MAX_OPERATORS = 200_000
"""The most operators once each call is inlined. Those of a WHILE count twice."""

CALLS = {
    "IF": ("then_subgraph_index", "else_subgraph_index"),
    "WHILE": ("cond_subgraph_index", "body_subgraph_index"),
    "CALL_ONCE": ("init_subgraph_index",),
    "STABLEHLO_COMPOSITE": ("decomposition_subgraph_index",),
}


def called(model: Model, operator: Operator) -> list[Subgraph]:
    """The subgraphs that an operator runs, in the order of ``CALLS``."""
    indices = [operator.options.get(key, -1) for key in CALLS.get(operator.kind, ())]
    if not all(0 <= index < len(model.subgraphs) for index in indices):
        raise ModelError(f"{model.title} is damaged: a {operator.kind} runs no subgraph of it")
    return [model.subgraphs[index] for index in indices]


def check_calls(model: Model, entry: Subgraph) -> None:
    """Refuse calls that are recursive, too deep, or too many to inline."""
    sizes: dict[tuple[Subgraph, int], int] = {}

    def size(subgraph: Subgraph, depth: int) -> int:
        if depth > MAX_NESTING:
            raise ModelError(
                f"the subgraphs of {model.title} are recursive, or nested more than "
                f"{MAX_NESTING} deep"
            )
        if (subgraph, depth) not in sizes:
            sizes[subgraph, depth] = len(subgraph.operators) + sum(
                size(inner, depth + 1) * (2 if operator.kind == "WHILE" else 1)
                for operator in subgraph.operators
                for inner in called(model, operator)
            )
        return sizes[subgraph, depth]

    if size(entry, 0) > MAX_OPERATORS:
        raise ModelError(
            f"{model.title} has more than {MAX_OPERATORS:,} operators with its subgraphs inlined"
        )


def walk(model: Model, operators: Sequence[Operator]) -> Iterator[Operator]:
    """These operators, and those of each subgraph that they reach, once."""
    seen: set[Subgraph] = set()
    lists = [operators]
    for listed in lists:
        for operator in listed:
            yield operator
            for subgraph in called(model, operator):
                if subgraph not in seen:
                    seen.add(subgraph)
                    lists.append(subgraph.operators)
