"""How to cut the strings off a model, for a target that has none."""

from __future__ import annotations

import shlex
from collections.abc import Iterator
from contextlib import contextmanager

from graphwright.errors import UnsupportedError
from graphwright.ir import Graph, Value
from graphwright.ir.labels import label_notes
from graphwright.ir.names import value_names
from graphwright.ir.types import STRING


@contextmanager
def advising_on_strings(graph: Graph) -> Iterator[None]:
    """If a target refuses ``graph`` for its strings, say how to leave them out."""
    try:
        yield
    except UnsupportedError as error:
        if "string" not in str(error) or not (advice := _advice(graph)):
            raise
        raise UnsupportedError(f"{error}\n{advice}") from None


def _advice(graph: Graph) -> str:
    """The options that leave only numbers at the ports, or nothing if there are none to give."""
    numeric = [name for name, y in zip(graph.output_names, graph.outputs) if y.dtype != STRING]
    names, options = value_names(graph), []
    for value in _encoded_inputs(graph):
        options += ["--input", names[value]]
    if len(numeric) < len(graph.outputs):
        options += [word for name in numeric for word in ("--output", name)]
    if not (options and numeric):
        return ""
    lines = [f"To leave out the model's strings, add: {shlex.join(options)}"]
    return "\n".join(lines + [f"Then {note}." for note in label_notes(graph)])


def _encoded_inputs(graph: Graph) -> list[Value]:
    """The first numbers that are made from inputs of strings, as the model's file names them."""
    texts, encoded = {x for x in graph.inputs if x.dtype == STRING}, []
    for node in graph.nodes:
        for value in node.outputs if texts.intersection(node.operands) else ():
            if value.dtype == STRING:
                texts.add(value)
            elif node.kind not in ("Dims", "Shape", "Size"):
                while not value.name and (user := value.only_consumer) and user.outputs:
                    value = user.output
                if value.dtype == STRING:
                    texts.add(value)
                else:
                    encoded.append(value)
    return encoded
