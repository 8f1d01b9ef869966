"""The class labels of an output's columns, which a graph keeps in its metadata."""

from __future__ import annotations

import json
from collections.abc import Sequence
from contextlib import suppress

from graphwright.ir.graph import Graph

Label = int | str

_PREFIX = "graphwright.labels."
_MOST_SHOWN = 12


def record_labels(graph: Graph, output: str, labels: Sequence[Label]) -> None:
    """Keep ``labels`` for an output, unless it is known to have another number of columns."""
    value = graph.outputs[graph.output_names.index(output)]
    width = value.shape[-1] if value.has_rank and value.rank else None
    if not isinstance(width, int) or width == len(labels):
        graph.metadata[_PREFIX + output] = json.dumps(list(labels), ensure_ascii=False)


def column_labels(graph: Graph) -> dict[str, list[Label]]:
    """The labels of each output that has any. A record that is not a list is passed over."""
    found = {}
    for name in graph.output_names:
        with suppress(KeyError, ValueError, RecursionError):
            if isinstance(labels := json.loads(graph.metadata[_PREFIX + name]), list):
                found[name] = labels
    return found


def label_notes(graph: Graph) -> list[str]:
    """For each output with labels, a clause that says which column is which."""
    notes = []
    for name, labels in column_labels(graph).items():
        shown = ", ".join(f"{label!r:.40}" for label in labels[:_MOST_SHOWN])
        if len(labels) > _MOST_SHOWN:
            shown += f" and {len(labels) - _MOST_SHOWN} more, all listed in the metadata"
        notes.append(f"the columns of {name!r} are the classes {shown}")
    return notes
