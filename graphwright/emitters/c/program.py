"""From a graph to one translation unit."""

from __future__ import annotations

import re
from collections.abc import Sequence
from string import Template
from textwrap import indent

from graphwright.emitters.c import ops  # noqa: F401 (importing it registers spellings)
from graphwright.emitters.c.host import receive, send
from graphwright.emitters.c.interface import Program, keeps_state
from graphwright.emitters.c.layers import lowering
from graphwright.emitters.c.layers.select_compressed import keep_weights_compressed
from graphwright.emitters.c.lowerings import expand_power, widen_spelled_halves
from graphwright.emitters.c.scalars import is_native
from graphwright.emitters.c.spelling import find_spelling
from graphwright.emitters.c.state import find_caches, spread_caches, stream_source
from graphwright.emitters.c.steps import running
from graphwright.emitters.c.unit import Unit, read_template
from graphwright.emitters.c.writer import Writer
from graphwright.emitters.integer_form import to_integer_form
from graphwright.ir.graph import Graph
from graphwright.ir.passes.fold_constants import fold_constants
from graphwright.ir.passes.legalize import decompose_unsupported
from graphwright.ir.passes.raising import raise_layers
from graphwright.ir.passes.simplify import simplify
from graphwright.ir.passes.widen_narrow import widen_narrow
from graphwright.ir.rewrite import rewrite

_WEIGHT = re.compile(r"\bw\[(\d+)\]")


def generate(graph: Graph, *, timed: bool = False, include: Sequence[str] = ()) -> Program:
    """The C for ``graph``, which is left as it is.

    ``timed`` adds a timer to each node. ``include`` names library files that the caller needs.
    """
    graph = _lower(graph)
    c = Writer()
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
        if view := receive(c, value, f"inputs[{index}]"):
            c.alias(value, view)
    spread_caches(c)
    cached = {len(graph.outputs) - len(graph.state) + pair for pair in c.caches.values()}
    with running(c, graph, release=False):
        for index, value in enumerate(graph.outputs):
            if is_native(value):
                send(c, value, f"outputs[{index}]", as_it_lies=index in cached)
    unit = c.unit
    return Program(
        _source(unit, c.lines) + stream_source(graph, c.caches),
        graph,
        unit.weights,
        lasting=_weights_in("\n".join(unit.steps + c.lines), unit),
        bytewise=frozenset(unit.bytewise),
        preparations=[_weights_in(state.create, unit) for state in unit.states],
        hosted=unit.hosted,
        timed=tuple(unit.timed or ()),
    )


def _weights_in(code: str, unit: Unit) -> frozenset[int]:
    return frozenset(i for i in map(int, _WEIGHT.findall(code)) if i < len(unit.weights))


def _lower(original: Graph) -> Graph:
    graph = original.copy()
    to_integer_form(graph)
    keep_weights_compressed(graph)
    simplify(graph, weights=True)
    raise_layers(graph)
    lowering.lower(graph)
    lowerings = [widen_narrow, widen_spelled_halves, *lowering.LOWERINGS]
    decompose_unsupported(graph, lambda node: find_spelling(node) is not None, lowerings)
    fold_constants(graph, weights=True)
    rewrite(graph, expand_power)
    return graph


def _source(unit: Unit, forward: list[str]) -> str:
    base, *files = unit.files.values()
    functions = [Template(text).substitute(name=name) for text, name in unit.functions.items()]
    members, prepare, destroy = "", "", ""
    for step, (state, name) in enumerate(unit.states.items()):
        members += f"    {state.ctype} {name};\n"
        prepare += f"    case {step}: return {state.create.replace('$', f'&model->{name}')};\n"
        destroy += f"    {state.destroy.replace('$', f'&model->{name}')};\n"
    return Template(read_template("model.c.in")).substitute(
        library="\n".join([base, read_template("model.h"), *files]),
        size_count=unit.size_count or 1,
        slot_count=unit.slot_count or 1,
        weight_count=len(unit.weights),
        members=members,
        functions="\n".join(functions + unit.steps),
        forward=indent("\n".join(forward), "    "),
        prepare=prepare,
        destroy=destroy,
    )
