"""Recovering a model's modules from its flat graph, for the targets that write classes."""

from __future__ import annotations

from collections.abc import Sequence

from graphwright.emitters.structure import sharing
from graphwright.emitters.structure.blocks import Block, arrange
from graphwright.emitters.structure.caches import Cache
from graphwright.emitters.structure.paths import find_modules
from graphwright.emitters.structure.shortcuts import pad_all_shortcuts
from graphwright.emitters.structure.stacks import hand_down
from graphwright.emitters.structure.ties import split_ties
from graphwright.ir import Graph

__all__ = ["Block", "recover"]


def recover(graph: Graph, caches: Sequence[Cache] = (), *, flat: bool = False) -> Block:
    """The tree of blocks whose leaves are the nodes of ``graph``, which may gain a few."""
    whole = Block((), list(graph.nodes), list(graph.inputs), list(graph.outputs))
    root = whole if flat else _modules(graph)
    hand_down(root, caches)
    return root


def _modules(graph: Graph) -> Block:
    modules = find_modules(graph)
    paths = modules.paths
    pad_all_shortcuts(graph, paths, modules.mined)
    homes, ties = dict(paths), split_ties(graph, paths)
    sharing.hoist_shared_work(graph, homes)
    sharing.pass_shared_weights(graph, homes, modules.mined)
    sharing.hoist_tied_weights(graph, homes)
    root = arrange(graph, homes, modules)
    root.ties = ties
    return root
