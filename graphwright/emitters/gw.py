"""The ir target: the graph itself, as a ``.gw`` file."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

from graphwright.emitters import Lowered, WriteOptions
from graphwright.emitters.half import stored
from graphwright.ir import Graph, saved
from graphwright.outputs.seals import BLANK_SEAL


@dataclass(frozen=True)
class SavedGraph(Lowered):
    graph: Graph


def lower(graph: Graph, options: WriteOptions) -> SavedGraph:
    graph = graph.copy()
    for value in graph.constants:
        value.data = stored(value, options.half)
    return SavedGraph(graph)


def write(lowered: SavedGraph, path: Path) -> None:
    saved.write(lowered.graph, path)
    with path.open("ab") as file:
        file.write(BLANK_SEAL)


def spells(kind: str, options: WriteOptions) -> bool:
    return True
