"""The names by which reports show values, and by which ``--input`` and ``--output`` find them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

from graphwright.ir.graph import Graph, Scope, Value


def module_path(scope: Sequence[Scope]) -> str:
    """The dotted path of a module, as in ``encoder.layer.0``."""
    return ".".join(level.name for level in scope)


def value_names(graph: Graph) -> dict[Value, str]:
    """A unique name for each input and result, those in subgraphs too.

    A value keeps the name that its source gave it. One with none is called after its module and
    its op, as in ``encoder.layer.0/Add``. A repeat gets a number, as in ``encoder.layer.0/Add_1``.
    """
    wanted = {value: value.name for value in graph.inputs}
    for value, name in zip(graph.outputs, graph.output_names):
        if value.producer is not None:
            wanted.setdefault(value, name)
    made_up = {}
    for node in graph.walk():
        path = module_path(node.origin.scope)
        stem = f"{path}/{node.kind}" if path else node.kind
        for value in [*node.outputs, *(v for inner in node.subgraphs for v in inner.inputs)]:
            if value.name:
                wanted.setdefault(value, value.name)
            elif value not in wanted:
                made_up[value] = stem

    names: dict[Value, str] = {}
    taken: set[str] = set()
    repeats: Counter[str] = Counter()
    reserved = set(wanted.values())
    for value, stem in (wanted | made_up).items():
        name = stem
        while name in taken or (name in reserved and name != wanted.get(value)):
            repeats[stem] += 1
            name = f"{stem}_{repeats[stem]}"
        taken.add(name)
        names[value] = name
    return names
