"""What the top of a Python file says about the model's inputs and outputs."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from graphwright.emitters.program.cache_inputs import optional_lists
from graphwright.emitters.program.classes import Program
from graphwright.emitters.program.naming import variable_name
from graphwright.emitters.program.records import record_lines
from graphwright.emitters.program.size_names import better_names, renamed
from graphwright.emitters.state import describe_state
from graphwright.emitters.structure.caches import PortList
from graphwright.ir.mapped import is_large
from graphwright.ir.ports import PortRecord, Ports

_MOST_ITEMS = 8
"""How many kinds of a list's items the docstring describes."""


def _label(size: str) -> str:
    terms = size.split(" + ")
    is_sum = len(terms) == 2 and all(term.isidentifier() for term in terms)
    return " + ".join(variable_name(term, "?") for term in (terms if is_sum else [size]))


def _described(name: str, port: PortRecord) -> str:
    """A line of the docstring, in which only identifiers stand for the model's own text."""
    _, kind, sizes = port
    words = (_label(n) if isinstance(n, str) else n for n in sizes or ())
    shape = "..." if sizes is None else ", ".join("?" if n is None else str(n) for n in words)
    return f"{name}: {kind}[{shape}]"


def _described_all(
    names: Sequence[str],
    ports: Sequence[PortRecord],
    lists: Sequence[PortList],
    optional: Sequence[PortList] = (),
) -> Iterator[str]:
    """The lines for all arguments or results, given a name for each tensor or list."""
    starts, index = {own.span.start: own for own in lists}, 0
    for name in names:
        if (own := starts.get(index)) is None:
            yield _described(name, ports[index])
        else:
            parts = [variable_name(part, "state") for entry in own.parts for part in entry]
            first = ", ".join(parts[: own.widths[0]])
            is_plain = len(set(own.parts)) == 1 and own.widths[0] > 1 and len(first) < 24
            entries = f"({first})" if is_plain else "an entry"
            start = ", or None at first" * (own in optional)
            yield f"{name}: {entries} for each of {len(own.entries)} layers{start}"
            lines = map(_described, parts, ports[own.span.start : own.span.stop])
            yield from (f"    {line}" for line in list(dict.fromkeys(lines))[:_MOST_ITEMS])
        index = index + 1 if own is None else own.span.stop


def _described_state(program: Program) -> list[str]:
    """A line for each list, if those are all the state and start as zeros."""
    graph, caches = program.graph, program.caches
    listed = sum(len(cache.past.span) for cache in caches if cache.starts_as_zeros)
    if listed < len(graph.state):
        return describe_state(graph)
    names = ([variable_name(x.name, "state") for x in (a, b)] for a, b, _ in caches)
    return [f"{present} is the next call's {past}." for past, present in names]


def _usage(inputs: list[str], outputs: list[str]) -> str:
    left, right = ", ".join(outputs), ", ".join(inputs)
    line = f"{left} = model({right})"
    return line if len(line) <= 84 else "outputs = model(*inputs)"


def template_variables(program: Program) -> dict[str, object]:
    """What the template of every target's ``model.py`` is given."""
    graph, model = program.graph, program.classes[-1]
    ports = Ports.of(graph)
    sizes = better_names(graph)
    inputs = [port.record(renamed(port, sizes)) for port in ports.inputs]
    outputs = [x.record(renamed(x, sizes, graph.output_dims.get(x.name))) for x in ports.outputs]
    parameters = [parameter.name for parameter in model.parameters]
    past, present = [x.past for x in program.caches], [x.present for x in program.caches]
    names = list(graph.output_names)
    for own in reversed(present):
        names[own.span.start : own.span.stop] = [own.name]
    results = [variable_name(name, "output") for name in names]
    optional = optional_lists(graph, program.caches)
    return {
        "state": _described_state(program),
        "described_inputs": _described_all(parameters, inputs, past, optional),
        "described_outputs": _described_all(results, outputs, present),
        "usage": _usage(parameters, results),
        "records": record_lines(inputs, outputs, program.caches),
        "ties": program.ties,
        "is_large": is_large(value.data for value in graph.constants),
    }
