"""Outputs that are looked up in a list of strings, as a classifier's labels are.

C gives the indices, and the lookup follows the run. That is several times quicker than a callback.
"""

from __future__ import annotations

from graphwright.ir.graph import Graph, Value
from graphwright.ir.types import STRING

Labels = dict[int, list[str]]
"""The strings that an output's indices stand for, by its place among the outputs."""


def split_labels(graph: Graph) -> tuple[Graph, Labels]:
    """A graph that gives indices in place of such strings, and the strings."""
    if graph.state or not any(map(_lookup, graph.outputs)):
        return graph, {}
    graph, labels = graph.copy(), {}
    outputs = list(graph.outputs)
    for place, found in enumerate(map(_lookup, graph.outputs)):
        if found:
            labels[place], outputs[place] = found
    graph.set_outputs(outputs, graph.output_names)
    return graph, labels


def _lookup(value: Value) -> tuple[list[str], Value] | None:
    if value.dtype != STRING or (node := value.made_by("Gather")) is None:
        return None
    table, indices = node.inputs
    if table.data is None or table.rank != 1 or not (indices.has_rank and indices.rank):
        return None
    return table.data.tolist(), indices
