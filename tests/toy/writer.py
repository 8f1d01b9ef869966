"""Writes ``.chain`` files."""

from dataclasses import dataclass

from graphwright.emitters import Lowered
from graphwright.ir.passes.legalize import legalize
from graphwright.outputs.seals import BLANK_SEAL


@dataclass(frozen=True)
class Chain(Lowered):
    lines: list[str]


def spells(kind, options):
    return kind in ("Neg", "Tanh", "Abs")


def lower(graph, options):
    graph = graph.copy()
    legalize(graph, lambda node: spells(node.kind, options), "a chain", [])
    return Chain([str(graph.inputs[0].shape[0]), *(node.kind for node in graph.nodes)])


def write(lowered, path):
    path.write_bytes("\n".join([*lowered.lines, BLANK_SEAL.decode()]).encode())
