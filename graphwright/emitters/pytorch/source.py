"""The whole of ``model.py``: docstring, imports, signature, helpers, classes and ``load``."""

from __future__ import annotations

from collections.abc import Sequence

from graphwright.emitters.program import printer
from graphwright.emitters.program import tree as t
from graphwright.emitters.program.naming import variable_name
from graphwright.emitters.templates import render
from graphwright.ir import Graph
from graphwright.ir.mapped import is_large
from graphwright.ir.ports import Port, PortRecord


def _record(name: str, ports: list[PortRecord]) -> str:
    return "\n".join(printer.wrapped(f"{name} = ", t.lift(ports), "", 0))


def _described(name: str, port: PortRecord) -> str:
    """A line of the docstring, in which only identifiers stand for the model's own text."""
    _, kind, sizes = port
    words = (variable_name(n, "?") if isinstance(n, str) else n for n in sizes or ())
    shape = "..." if sizes is None else ", ".join("?" if n is None else str(n) for n in words)
    return f"{name}: {kind}[{shape}]"


def _usage(inputs: list[str], outputs: list[str]) -> str:
    left, right = ", ".join(outputs), ", ".join(inputs)
    line = f"{left} = model({right})"
    return line if len(line) <= 80 else "outputs = model(*inputs)"


def interface(graph: Graph, model: t.Class) -> dict[str, object]:
    """What the top of a file says about its inputs and outputs, as a template's variables."""
    inputs = [Port(value.name, value.type).record() for value in graph.inputs]
    outputs = [
        Port(name, value.type).record(graph.output_dims.get(name))
        for name, value in zip(graph.output_names, graph.outputs)
    ]
    parameters = [parameter.name for parameter in model.parameters]
    results = [variable_name(name, "output") for name in graph.output_names]
    return {
        "described_inputs": map(_described, parameters, inputs),
        "described_outputs": map(_described, results, outputs),
        "usage": _usage(parameters, results),
        "records": [_record("INPUTS", inputs), _record("OUTPUTS", outputs)],
    }


def model_source(
    graph: Graph, classes: Sequence[t.Class], ties: dict[str, str], widened: dict[str, bool]
) -> str:
    """The file for ``graph``. The last of ``classes`` is the model itself.

    ``ties`` maps the key of each weight that is not stored to that of the one which it is.
    ``widened`` tells, for each that is stored as float16, whether the model has it as float32.
    """
    kept = [key for key, is_widened in widened.items() if not is_widened]
    roots = [
        statement.value for module in classes for statement in t.walk(module.setup + module.body)
    ]
    used = {part for root in roots for part in root.walk() if isinstance(part, t.Global)}
    modules = {name.module for name in used}
    return render(
        "pytorch/model.py.jinja",
        **interface(graph, classes[-1]),
        uses_math="math" in modules,
        uses_functional="F" in modules,
        helpers=sorted(name.name for name in used if name.module == "helpers"),
        ties=ties,
        is_large=is_large(value.data for value in graph.constants),
        widens=any(widened.values()),
        kept=kept and "\n".join(printer.wrapped("kept = ", t.lift(kept), "", 1)),
        classes=map(printer.class_source, classes),
    )
