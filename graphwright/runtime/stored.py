"""A compiled model in the store: enough to check inputs and run, with no graph built.

An entry holds the ports and guards, names the entry of the native engine's program, and keeps the
graph as unparsed text for what needs it later, such as batches or a pickle.
"""

from __future__ import annotations

import json
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from graphwright.ir.flat import flatten, flatten_item, unflatten, unflatten_item
from graphwright.ir.graph import Graph
from graphwright.ir.ports import Ports
from graphwright.ir.types import Array
from graphwright.runtime.engines.native import programs
from graphwright.runtime.inputs import Signature, input_guards, relevant_inputs
from graphwright.runtime.runner import Inputs
from graphwright.runtime.store import entries, files


@dataclass(eq=False, repr=False)
class StoredModel:
    """What a file was compiled to. ``notes``, ``dropped`` and ``relevant`` are its source's."""

    ports: Graph
    """It has no nodes."""
    signature: Signature
    prepared: programs.Prepared
    notes: Sequence[str]
    dropped: Collection[str]
    _text: Array
    _arrays: list[Array]

    @cached_property
    def graph(self) -> Graph:
        """The graph that was compiled, whatever has become of its files since."""
        with entries.collector_paused():
            graph = unflatten(json.loads(self._text.tobytes()), self._arrays)
        graph.files = self.ports.files
        return graph

    def relevant(self, data: Inputs | None) -> Inputs | None:
        return relevant_inputs(data, self.dropped)


def read(key: str) -> StoredModel | None:
    """The model under ``key``, if its files are the same and its program is still there."""
    entry = entries.read(key)
    if entry is None or (contents := files.reopen(entry.content["files"])) is None:
        return None
    content, (text, *arrays) = entry.content, entry.arrays(contents)
    count = content["arrays"]
    if (prepared := programs.read(content["program"], arrays[:count])) is None:
        return None
    ports, guards = unflatten_item(content["interface"], arrays[count:])
    ports.files = list(map(Path, content["files"]))
    signature = Signature(ports, dict(guards))
    notes, dropped = content["notes"], content["dropped"]
    return StoredModel(ports, signature, prepared, notes, dropped, text, arrays[:count])


def write(
    key: str,
    graph: Graph,
    program_key: str,
    notes: Sequence[str],
    dropped: Collection[str],
    start_ns: int,
) -> None:
    """Store the graph of that program, unless its files may have changed since ``start_ns``."""
    if not (files.are_settled(graph.files, start_ns) and entries.exists(program_key)):
        return
    tables, arrays = flatten(graph)
    if (found := files.describe(graph.files, arrays, start_ns)) is None:
        return
    described, contents = found
    ports = Ports.of(graph).as_graph()
    ports.name = graph.name
    interface, first_values = flatten_item([ports, list(input_guards(graph).items())])
    content = {
        "files": described,
        "program": program_key,
        "arrays": len(arrays),
        "interface": interface,
        "notes": list(notes),
        "dropped": sorted(dropped),
    }
    text = np.frombuffer(json.dumps(tables).encode(), np.uint8)
    entries.write(key, content, [text, *arrays, *first_values], contents)
