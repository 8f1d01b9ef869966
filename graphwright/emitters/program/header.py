"""What the top of a Python file says about the model's inputs and outputs."""

from __future__ import annotations

from graphwright.emitters.program.classes import Program
from graphwright.emitters.program.naming import variable_name
from graphwright.emitters.program.printer import source
from graphwright.emitters.state import describe_state
from graphwright.ir.mapped import is_large
from graphwright.ir.ports import PortRecord, Ports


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


def template_variables(program: Program) -> dict[str, object]:
    """What the template of every target's ``model.py`` is given."""
    graph, model = program.graph, program.classes[-1]
    ports = Ports.of(graph)
    inputs = [port.record() for port in ports.inputs]
    outputs = [port.record(graph.output_dims.get(port.name)) for port in ports.outputs]
    parameters = [parameter.name for parameter in model.parameters]
    results = [variable_name(name, "output") for name in graph.output_names]
    return {
        "described_inputs": map(_described, parameters, inputs),
        "described_outputs": map(_described, results, outputs),
        "state": describe_state(graph),
        "usage": _usage(parameters, results),
        "records": [source("INPUTS = ", inputs, 0), source("OUTPUTS = ", outputs, 0)],
        "ties": program.ties,
        "is_large": is_large(value.data for value in graph.constants),
    }
