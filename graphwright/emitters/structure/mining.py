"""Finding nested blocks in a graph that has no modules, by its wiring alone."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass, field

from graphwright.emitters.names import Namespace
from graphwright.emitters.structure import roles, sections, twins
from graphwright.emitters.structure.layer_names import shared_layer_names
from graphwright.emitters.structure.motifs import ACTIVATIONS, LAYER, merge_motifs
from graphwright.emitters.structure.parts import SEQUENTIAL, Part, Wiring, is_padded_unevenly
from graphwright.emitters.structure.shortcuts import pads_channels
from graphwright.emitters.structure.weights import Path, is_learned, shared_weights, stored_by
from graphwright.ir import Graph, Node, Value

_LARGE_MODEL = 12
"""The number of layers from which a model is worth dividing."""


@dataclass
class Modules:
    """Where each node belongs, and the class name of each module that has one.

    The modules that were ``mined`` all deserve a class, and the ``chains`` of them none.
    ``order`` ranks the nodes so that twins have theirs in the same order.
    """

    paths: dict[Node, Path]
    class_names: dict[Path, str] = field(default_factory=dict)
    mined: set[Path] = field(default_factory=set)
    chains: set[Path] = field(default_factory=set)
    order: dict[Node, int] = field(default_factory=dict)


def mine(graph: Graph, known: dict[Node, Path]) -> Modules:
    """Find the blocks of ``graph``. The modules in ``known`` stay whole, and keep their names."""
    wiring = Wiring(_first_parts(graph, known), graph.outputs)
    is_large = sum(map(is_learned, graph.nodes)) >= _LARGE_MODEL
    merge_motifs(wiring)
    twins.merge_heads(wiring)
    twins.merge_twins(wiring)
    root = Part([], list(graph.inputs), list(graph.outputs), 0, 0, children=wiring.in_order())
    twins.dissolve_unworthy(root, is_large)
    for part in list(root.walk()):
        if part.children:
            _divide(part, part is root)
    sections.list_lone_blocks(root)
    modules = Modules(dict.fromkeys(graph.nodes, ()))
    _place(root, (), modules, _last_parts(root), _own_layer_names(root))
    return modules


def _divide(part: Part, is_model: bool) -> None:
    wiring = Wiring(part.children, part.outputs)
    is_crowded = sections.is_crowded(part.children)
    sections.merge_chains(wiring, twins_only=not (is_model or is_crowded or part.kind == "Head"))
    if is_crowded:
        sections.split_sections(wiring, is_model=is_model)
    rank = {node: index for index, node in enumerate(part.nodes)}
    by_rank = sorted(wiring, key=lambda child: rank.get(child.nodes[-1], 0))
    part.children = wiring.in_order() if is_model or is_crowded else by_rank


def _first_parts(graph: Graph, known: dict[Node, Path]) -> list[Part]:
    """A part for each known module, and one for each other step."""
    varying = set(graph.inputs)
    for node in graph.nodes:
        if node.kind != "Dims" and not varying.isdisjoint(node.reads):
            varying.update(node.outputs)
    readers: dict[Value, dict[Node, None]] = defaultdict(dict)
    for node in graph.nodes:
        for value in node.reads if node.kind != "Dims" else ():
            readers[value][node] = None
    exits = set(graph.outputs)
    owners: dict[Node, Node | str] = {}
    for node in reversed(graph.nodes):
        users = {owners[user] for value in node.outputs for user in readers[value]}
        prepares = varying.isdisjoint(node.outputs) or pads_channels(node)
        if known.get(node):
            owners[node] = known[node][0]
        elif prepares and len(users) == 1 and exits.isdisjoint(node.outputs):
            owners[node] = users.pop()
        else:
            owners[node] = node
    groups: dict[Node | str, list[Node]] = defaultdict(list)
    for node in graph.nodes:
        if node.kind != "Dims":
            groups[owners[node]].append(node)
    positions = {node: index for index, node in enumerate(graph.nodes)}
    shared = shared_weights(graph)
    sharing, pinned = {node for nodes in shared.values() for node in nodes}, _pinned(shared)
    parts = []
    for owner, nodes in groups.items():
        made = dict.fromkeys(value for node in nodes for value in node.outputs)
        read = (x for node in nodes for x in node.reads if x.data is None and x not in made)
        inputs = list(dict.fromkeys(value for value in read if not value.made_by("Dims")))
        outputs = [x for x in made if x in exits or any(owners[y] != owner for y in readers[x])]
        part = Part(nodes, inputs, outputs, positions[nodes[-1]], _signature(nodes))
        part.shares_weights = not sharing.isdisjoint(nodes)
        part.is_pinned = not pinned.isdisjoint(nodes)
        if isinstance(owner, str):
            part.kind, part.name, part.signature = "known", owner, hash(owner)
            part.inner = {node: known.get(node, (owner,))[1:] for node in nodes}
        parts.append(part)
    return parts


def _signature(nodes: list[Node]) -> int:
    steps = [node for node in nodes if not pads_channels(node)]
    kinds = ("activation" if node.kind in ACTIVATIONS else node.kind for node in steps)
    ranks = (value.has_rank and value.rank for value in nodes[-1].outputs)
    return hash((*kinds, *ranks, is_padded_unevenly(nodes[-1])))


def _pinned(users: dict[Value, list[Node]]) -> set[Node]:
    """The nodes that call one layer again, or that share only some of their weights.

    Any other node that shares its weights can be given them as arguments.
    """
    pinned = set()
    for nodes in users.values():
        is_one_layer = len({(node.kind, repr(node.attrs)) for node in nodes}) == 1
        for node in nodes:
            if is_one_layer or node.subgraphs or any(x not in users for x in stored_by(node)):
                pinned.add(node)
    return pinned


def _last_parts(root: Part) -> set[Part]:
    """The parts after which no convolution comes."""
    last: set[Part] = set()
    for owner in root.walk():
        if owner is root or owner in last:
            wiring = Wiring(owner.children, owner.outputs)
            for part in reversed(owner.children):
                if all(x in last and not x.convolutions for x in wiring.readers(part)):
                    last.add(part)
    return last


def _own_layer_names(root: Part) -> dict[Node, str]:
    blocks = (x for x in root.walk() if x.children and x.kind not in ("", LAYER, SEQUENTIAL))
    steps = [[x.nodes[-1] for x in block.children if not x.kind] for block in blocks]
    return shared_layer_names(steps)


def _place(
    owner: Part, path: Path, modules: Modules, last: set[Part], layer_names: dict[Node, str]
) -> None:
    names = roles.member_names(owner, last)
    taken = Namespace(child.name for child in owner.children if child.name)
    for child in owner.children:
        name = names.get(child, "")
        name = child.name or (taken.claim(name) if name and not name.isdecimal() else name)
        if child.children:
            inner = (*path, name)
            if child.kind == SEQUENTIAL:
                modules.chains.add(inner)
            else:
                modules.mined.add(inner)
                modules.class_names[inner] = roles.class_name(child, child in last)
            _place(child, inner, modules, last, layer_names)
            continue
        name = name or layer_names.get(child.nodes[-1], "")
        for node in child.nodes:
            own = (name, *child.inner.get(node, ())) if name else ()
            modules.paths[node] = (*path, *own)
            modules.order[node] = len(modules.order)
