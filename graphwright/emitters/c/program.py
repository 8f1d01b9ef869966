"""From a graph to one translation unit."""

from __future__ import annotations

from collections.abc import Sequence
from string import Template
from textwrap import wrap

from graphwright.emitters.c import ops  # noqa: F401 (importing it registers spellings)
from graphwright.emitters.c.host import receive, send
from graphwright.emitters.c.interface import Program, keeps_state
from graphwright.emitters.c.labels import name_layers
from graphwright.emitters.c.layers import lowering
from graphwright.emitters.c.layers.select_compressed import keep_weights_compressed
from graphwright.emitters.c.lowerings import expand_power, widening_halves
from graphwright.emitters.c.modules import place_in_modules
from graphwright.emitters.c.scalars import comment, is_native
from graphwright.emitters.c.spelling import SPELLINGS, find_spelling
from graphwright.emitters.c.state import find_caches, spread_caches, stream_source
from graphwright.emitters.c.steps import running
from graphwright.emitters.c.text import WIDTH, identifiers, indented
from graphwright.emitters.c.unit import Unit, read_template
from graphwright.emitters.c.writer import Writer
from graphwright.emitters.integer_form import to_integer_form
from graphwright.ir.graph import Graph
from graphwright.ir.passes.fold_constants import fold_constants
from graphwright.ir.passes.legalize import decompose_unsupported
from graphwright.ir.passes.raising import raise_layers
from graphwright.ir.passes.remove_dropout import remove_dropout
from graphwright.ir.passes.simplify import simplify
from graphwright.ir.passes.widen_narrow import widen_narrow
from graphwright.ir.rewrite import rewrite


def generate(graph: Graph, *, timed: bool = False, include: Sequence[str] = ()) -> Program:
    """The C for ``graph``, which is left as it is.

    ``timed`` adds a timer to each node. ``include`` names library files that the caller needs.
    """
    graph = _lower(graph)
    c = Writer()
    name_layers(c, graph)
    c.include("pool.c", "arena.c", *include)
    if keeps_state(graph):
        c.include("state.c")
        c.caches = find_caches(graph)
    if timed:
        c.unit.timed = []
        c.include("timers.c")
        c.call("gw_timers_start")
    for index, value in enumerate(graph.inputs):
        c.subject = f"input {value.name!r}"
        c.layer, c.shape = c.port_names[value], value.shape if is_native(value) else ()
        if view := receive(c, value, f"inputs[{index}]"):
            c.alias(value, view)
    spread_caches(c)
    cached = {len(graph.outputs) - len(graph.state) + pair for pair in c.caches.values()}
    c.lines.append("")
    with running(c, graph):
        c.lines.append("")
        for index, value in enumerate(graph.outputs):
            if is_native(value):
                c.layer, c.shape = c.port_names[value], value.shape
                send(c, value, f"outputs[{index}]", as_it_lies=index in cached)
    unit = c.unit
    indices = {symbol: index for index, symbol in unit.weight_indices.values()}
    return Program(
        _source(unit, c.lines) + stream_source(graph, c.caches),
        graph,
        unit.weights,
        lasting=_weights_in("\n".join(unit.steps + c.lines), indices),
        bytewise=frozenset(unit.bytewise),
        preparations=[_weights_in(state.create, indices) for state in unit.states],
        hosted=unit.hosted,
        timed=tuple(unit.timed or ()),
    )


def _weights_in(code: str, indices: dict[str, int]) -> frozenset[int]:
    """The weights that ``code`` reads. Each has an identifier that nothing else has."""
    return frozenset(indices[word] for word in identifiers(code) if word in indices)


def _lower(original: Graph) -> Graph:
    graph = original.copy()
    remove_dropout(graph)
    to_integer_form(graph)
    keep_weights_compressed(graph)
    simplify(graph, weights=True)
    raise_layers(graph)
    place_in_modules(graph)
    lowering.lower(graph)
    lowerings = [widen_narrow, widening_halves(SPELLINGS), *lowering.LOWERINGS]
    decompose_unsupported(graph, lambda node: find_spelling(node) is not None, lowerings)
    fold_constants(graph, weights=True)
    rewrite(graph, expand_power)
    return graph


def _enumerators(symbols: list[str]) -> str:
    return indented(wrap(", ".join(symbols), WIDTH - 4))


def _weight_line(weight: tuple[str, str]) -> str:
    symbol, description = weight
    line = f"    {symbol}, {comment(description)}"
    return f"{line}\n" if len(line) <= WIDTH else f"    {comment(description)}\n    {symbol},\n"


def _source(unit: Unit, forward: list[str]) -> str:
    base, *files = unit.files.values()
    functions = [Template(text).substitute(name=name) for text, name in unit.functions.items()]
    members, prepare, destroy = "", "", ""
    for step, (state, name) in enumerate(unit.states.items()):
        members += f"    {state.ctype} {name};\n"
        create = state.create.replace("$", f"&model->{name}")
        prepare += indented([f"case {step}: return {create};"]) + "\n"
        destroy += f"    {state.destroy.replace('$', f'&model->{name}')};\n"
    return Template(read_template("model.c.in")).substitute(
        library="\n".join([base, read_template("model.h"), *files]),
        sizes=_enumerators([*unit.symbols.sizes, "GW_SIZE_COUNT"]),
        tensors=_enumerators([*unit.symbols.tensors, "GW_TENSOR_COUNT"]),
        weights="".join(map(_weight_line, unit.symbols.weights.items())),
        members=members,
        functions="\n".join(functions + unit.steps),
        forward=indented(forward),
        prepare=prepare,
        destroy=destroy,
    )
