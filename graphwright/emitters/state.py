"""What the top of emitted source says about a model's state, in any language."""

from __future__ import annotations

import textwrap

from graphwright.emitters.program.naming import variable_name
from graphwright.ir import Graph, dims
from graphwright.ir.ports import Ports
from graphwright.ir.state import State
from graphwright.ir.types import tensor_of
from graphwright.outputs.metadata import STATE_NAME

_MOST_LISTED = 8
_WIDTH = 80


def describe_state(graph: Graph) -> list[str]:
    """Lines for a comment, in which only identifiers stand for the model's own text."""
    if not graph.state:
        return []
    ports, count = Ports.of(graph), len(graph.state)
    text = "The last output is the next call's last input."
    if count > 1:
        text = f"The last {count} outputs are the next call's last {count} inputs, in order."
    listed = list(map(_pair, graph.state)) if count <= _MOST_LISTED else []
    if not listed:
        are_zeros = all(pair.first is None for pair in graph.state)
        text += " They start as zeros." if are_zeros else f" {STATE_NAME} has their first values."
    if _symbols(ports) - _symbols(ports.without_state()):
        text += " Zeros start empty along an axis whose size no other input has."
    return [*textwrap.wrap(text, _WIDTH), *listed]


def _symbols(ports: Ports) -> set[str]:
    shapes = (tensor_of(port.type).shape or () for port in ports.inputs)
    return {name for shape in shapes for size in shape for name in dims.symbols(size)}


def _pair(pair: State) -> str:
    first = "zeros" if pair.first is None else f"in {STATE_NAME}"
    if pair.first is not None and pair.first.size and (pair.first == pair.first.flat[0]).all():
        first = f"all {pair.first.flat[0]!s}" if pair.first.ndim else str(pair.first[()])
    output, name = variable_name(pair.output, "output"), variable_name(pair.input, "input")
    return f"{output} -> {name}, which starts as {first}"
