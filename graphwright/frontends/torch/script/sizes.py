"""Choosing the inputs' shapes from the example that a file was traced with."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from contextlib import suppress

from graphwright.errors import GraphwrightError
from graphwright.frontends.common.shapes import ShapeSpec
from graphwright.frontends.torch.script.tracing import Traced
from graphwright.ir import Graph, dims
from graphwright.ir.names import size_name
from graphwright.ir.types import Ints

_MOST_ROUNDS = 4


def trace_freely(
    examples: Mapping[str, Ints], trace: Callable[[Mapping[str, ShapeSpec]], Traced]
) -> Traced:
    """Trace with every size free that the code does not tie down. Equal shapes stay equal."""
    names: dict[Ints, list[str]] = {}
    for name, shape in examples.items():
        taken = {size for axes in names.values() for size in axes}
        names.setdefault(shape, [size_name(name, axis, taken) for axis in range(len(shape))])
    sizes = {name: size for shape, axes in names.items() for name, size in zip(axes, shape)}
    leading = {axes[0] for axes in names.values() if axes}
    free = set(sizes)

    def attempt() -> Traced:
        spelled = {name: name if name in free else size for name, size in sizes.items()}
        shapes = {name: map(spelled.__getitem__, names[x]) for name, x in examples.items()}
        return trace({name: ShapeSpec(tuple(shape)) for name, shape in shapes.items()})

    for _ in range(_MOST_ROUNDS):
        tied = free - leading or free
        with suppress(GraphwrightError):
            traced = attempt()
            if not (tied := _tied(traced.graph, leading) & free):
                return traced
        if not (free := free - tied):
            break
    free = set()
    return attempt()


def _tied(graph: Graph, leading: set[str]) -> set[str]:
    """The sizes that must give some fixed number. A first axis is the last to be blamed."""
    tied: set[str] = set()
    for guard in (guard for node in graph.nodes for guard in node.guards):
        sides = [dims.symbols(guard.left), dims.symbols(guard.right)]
        is_plain = all(str(x).isidentifier() for x in (guard.left, guard.right))
        if guard.relation != ">=" and (not all(sides) or (guard.relation == "==" and not is_plain)):
            named = {*sides[0], *sides[1]}
            tied |= named - leading or named
    return tied - leading or tied
