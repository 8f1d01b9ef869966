"""The program of a graph, generated once.

The key covers the whole graph and every byte of its constants, since any of them may have been
folded or written into the source. An entry names its library, and holds no code itself.
"""

from __future__ import annotations

from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from graphwright.emitters.c import generate
from graphwright.emitters.c.interface import Program
from graphwright.emitters.c.scalars import is_native
from graphwright.errors import UnsupportedError
from graphwright.ir import dims
from graphwright.ir.flat import flatten, unflatten
from graphwright.ir.graph import Graph
from graphwright.ir.ports import Ports
from graphwright.ir.types import Array
from graphwright.runtime.engines.native.labels import Labels, split_labels
from graphwright.runtime.store import entries, keys
from graphwright.runtime.store.libraries import build_library, find_library
from graphwright.runtime.toolchain import find_toolchain


class Prepared(NamedTuple):
    """A program, its library, and the key of its entry if it has one."""

    program: Program
    library: Path
    key: str | None = None
    labels: Labels | None = None


def prepare(graph: Graph) -> Prepared:
    """The program for ``graph`` and its library. One that was stored comes without its source."""
    key, owners = None, list[Array]()
    # However small a file's graph is, its entry spares the next process the emitter's import.
    is_worth_storing = graph.files or sum(1 for _ in graph.walk()) >= entries.MIN_NODES
    if is_worth_storing and keys.running_code() is not None:
        with suppress(UnsupportedError), entries.collector_paused():
            key, owners = _identify(graph)
            if found := read(key, owners):
                return found
    indexed, labels = split_labels(graph)
    program = generate(indexed)
    library = build_library(program.source)
    if key is not None:
        with suppress(UnsupportedError):
            _write(key, owners, program, library, labels)
    return Prepared(program, library, key, labels)


def _identify(graph: Graph) -> tuple[str, list[Array]]:
    """The key of the graph's program, and the graph's arrays."""
    tables, arrays = flatten(graph)
    # The serial of a fresh symbol is an accident of the process. Its row tells it from the others.
    tables["sizes"] = [
        ["fresh"] if row[0] == "symbol" and dims.is_fresh(row[1]) else row
        for row in tables["sizes"]
    ]
    items = [(entries.dtype_text(x), x.shape, keys.digest_array(x)) for x in arrays]
    return keys.digest("program", find_toolchain().fingerprint(), tables, items), arrays


def read(key: str, owners: list[Array]) -> Prepared | None:
    """The stored program, given the arrays of its graph in the order of ``flatten``."""
    entry = entries.read(key)
    if entry is None or (library := find_library(entry.content["library"])) is None:
        return None
    content, arrays = entry.content, entry.arrays(owners)
    count = content["weights"]
    graph = unflatten(content["graph"], arrays[count:])
    nodes = list(graph.walk())
    program = Program(
        source="",
        graph=graph,
        weights=arrays[:count],
        lasting=frozenset(content["lasting"]),
        bytewise=frozenset(content["bytewise"]),
        preparations=list(map(frozenset, content["preparations"])),
        hosted=[nodes[index] for index in content["hosted"]],
    )
    return Prepared(program, library, key, dict(content["labels"]))


def _write(key: str, owners: list[Array], program: Program, library: Path, labels: Labels) -> None:
    graph = program.graph
    if not program.hosted and all(map(is_native, graph.inputs + graph.outputs)):
        graph = Ports.of(graph).as_graph()  # Nothing else counts where C does everything.
    places = {node: index for index, node in enumerate(graph.walk())}
    if not all(node in places for node in program.hosted):
        return
    tables, arrays = flatten(graph)
    content = {
        "library": library.name,
        "graph": tables,
        "labels": list(labels.items()),
        "weights": len(program.weights),
        "lasting": sorted(program.lasting),
        "bytewise": sorted(program.bytewise),
        "preparations": list(map(sorted, program.preparations)),
        "hosted": [places[node] for node in program.hosted],
    }
    entries.write(key, content, [*program.weights, *arrays], owners)
