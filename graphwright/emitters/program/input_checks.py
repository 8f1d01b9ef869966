"""The tests that open ``forward``, for sizes which the code after them takes for granted."""

from __future__ import annotations

import itertools
from collections.abc import Collection, Iterator

from graphwright.emitters.program import tree as t
from graphwright.emitters.program.context import Context
from graphwright.ir import Graph, TensorType, Value
from graphwright.ir.ports import needs_fixed_sizes, repeated_sizes


def check_inputs(graph: Graph, lowering: Context, among: Collection[Value]) -> None:
    """Check the inputs in ``among``."""

    def shape_of(value: Value) -> t.Expr:
        return lowering.tensor(value).attribute("shape")

    for value in graph.inputs if needs_fixed_sizes(graph) else ():
        if value in among and isinstance(value.type, TensorType) and value.has_rank:
            message = f"{value.name} was traced with the shape [{', '.join(map(str, value.shape))}]"
            for differs in _fixed_size_tests(value, shape_of(value)):
                lowering.refuse_if(differs, message)
    # The code reads a symbol from only one of its axes.
    tests: dict[str, t.Expr] = {}
    for repeat in repeated_sizes(graph):
        value, first = repeat.value, repeat.first
        if value not in among:
            continue
        own, other = shape_of(value), shape_of(first)
        if value is not first and value.shape == first.shape:
            tests[f"{value.name} must have the shape of {first.name}"] = t.binary(own, "!=", other)
        else:
            tests[repeat.message] = t.binary(own[repeat.axis], "!=", other[repeat.first_axis])
    for message, differs in tests.items():
        lowering.refuse_if(differs, message)


def _fixed_size_tests(value: Value, actual: t.Expr) -> Iterator[t.Expr]:
    """One test for each run of axes whose sizes are fixed."""
    shape = value.shape
    for is_fixed, run in itertools.groupby(range(len(shape)), lambda a: type(shape[a]) is int):
        first, *rest = run
        if is_fixed and not rest:
            yield t.binary(actual[first], "!=", shape[first])
        elif is_fixed:
            end = None if rest[-1] == len(shape) - 1 else rest[-1] + 1
            sizes = actual[first or None : end] if first or end else actual
            yield t.binary(sizes, "!=", shape[first:end])
