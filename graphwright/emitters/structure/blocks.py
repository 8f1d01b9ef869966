"""The tree of blocks: the modules that deserve a class, with their nodes in a runnable order."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

import networkx as nx

from graphwright.emitters.structure import sharing
from graphwright.emitters.structure.caches import PortList
from graphwright.emitters.structure.mining import Modules
from graphwright.emitters.structure.paths import Paths
from graphwright.emitters.structure.ties import Tie
from graphwright.emitters.structure.weights import (
    Path,
    is_learned,
    learned_values,
    stored_by,
    weight_path,
)
from graphwright.ir import Graph, Node, Value

_SMALLEST_CLASS = 4
"""A module that is not repeated needs this many steps of its own to become a class."""
_MANY_REPEATS = 8
"""A module of just two steps becomes a class if it is repeated this often."""


@dataclass(eq=False)
class Block:
    """One instance of a module. ``paths`` says where each of its nodes stood in the model.

    It ``takes`` and ``gives`` some of its inputs and outputs as whole lists. A layer in one of
    the mined ``chains`` goes by its place there, whatever its weights are called.
    """

    path: Path
    items: list[Node | Block]
    inputs: list[Value] = field(default_factory=list)
    outputs: list[Value] = field(default_factory=list)
    class_name: str = ""
    is_mined: bool = False
    is_numbered: bool = False
    """Its members may have numbers for names, as those of a Sequential have."""
    chains: set[Path] = field(default_factory=set)
    paths: Paths = field(default_factory=dict)
    ties: list[Tie] = field(default_factory=list)
    takes: list[PortList] = field(default_factory=list)
    gives: list[PortList] = field(default_factory=list)

    @property
    def arguments(self) -> list[Value | PortList]:
        return self._grouped(self.inputs, self.takes)

    @property
    def results(self) -> list[Value | PortList]:
        return self._grouped(self.outputs, self.gives)

    def _grouped(self, values: list[Value], lists: list[PortList]) -> list[Value | PortList]:
        """The model's own lists stand where their ports do, and those of other blocks last."""
        if self.path:
            return [*(x for x in values if not any(x in own.places for own in lists)), *lists]
        grouped: list[Value | PortList] = list(values)
        for ports in reversed(lists):
            grouped[ports.span.start : ports.span.stop] = [ports]
        return grouped

    @property
    def children(self) -> list[Block]:
        return [item for item in self.items if isinstance(item, Block)]

    @property
    def height(self) -> int:
        return 1 + max((child.height for child in self.children), default=-1)

    def walk(self) -> Iterator[Block]:
        """Every block, each after those inside it."""
        for child in self.children:
            yield from child.walk()
        yield self

    def nodes(self) -> list[Node]:
        return [item for block in self.walk() for item in block.items if isinstance(item, Node)]


def arrange(graph: Graph, homes: Paths, modules: Modules) -> Block:
    """Build the tree. A module that cannot or need not be a class dissolves into its parent."""
    kept = (_worth_a_class(graph, homes) - modules.chains) | modules.mined
    while True:
        for node in graph.nodes:
            while homes[node] and homes[node] not in kept:
                homes[node] = homes[node][:-1]
        sharing.localize_sizes(graph, homes)
        root = _nest(_twins_alike(graph.nodes, modules.order), homes, kept)
        _connect(graph, root)
        broken = {path for block in root.walk() for path in _put_in_order(block)}
        broken |= {b.path for b in root.walk() if b.path and not (b.inputs and b.outputs)}
        if not broken:
            break
        kept -= broken
    _connect(graph, root)
    for block in root.walk():
        block.class_name, block.paths = modules.class_names.get(block.path, ""), modules.paths
        block.is_mined, block.chains = block.path in modules.mined, modules.chains
    return root


def _worth_a_class(graph: Graph, homes: Paths) -> set[Path]:
    inside: dict[Path, list[Node]] = defaultdict(list)
    steps: dict[Path, set[Node | str]] = defaultdict(set)
    for node in graph.nodes:
        home = homes[node]
        for depth in range(1, len(home) + 1) if node.kind != "Dims" else ():
            inside[home[:depth]].append(node)
            steps[home[:depth]].add(home[depth] if depth < len(home) else node)
    outlines = {path: tuple(node.kind for node in nodes) for path, nodes in inside.items()}
    repeats = Counter(outlines[path] for path in inside if len(steps[path]) > 1)
    layers = {
        path[:-1]
        for node in graph.nodes
        for value in stored_by(node)
        if (path := weight_path(value))[-1:] in (("weight",), ("bias",), ("weight_hh_l0",))
    }
    kept: set[Path] = set()
    for path in sorted(inside, key=len, reverse=True):
        nodes, names = inside[path], [step for step in steps[path] if isinstance(step, str)]
        is_list = bool(names) and all(name.isdecimal() for name in names)
        is_list &= len(names) == len(steps[path]) or len(names) > 1
        if is_list or path in layers or len(nodes) < 2:
            continue
        own = len({_step(path, node, homes[node], kept) for node in nodes})
        if not any(map(is_learned, nodes)):
            worthy = own >= 2 * _SMALLEST_CLASS
        elif path[-1].isdecimal():
            worthy = own >= 2
        else:
            repeated = repeats[outlines[path]] >= (2 if own > 2 else _MANY_REPEATS)
            worthy = own >= _SMALLEST_CLASS or (repeated and own >= 2)
        if worthy:
            kept.add(path)
    return kept


def _step(parent: Path, node: Node, home: Path, kept: set[Path]) -> Node | Path:
    """What ``node`` is part of in the ``forward`` of ``parent``: itself, or the call of a class."""
    inner = (home[:depth] for depth in range(len(parent) + 1, len(home) + 1))
    return next((path for path in inner if path in kept), node)


def _twins_alike(nodes: list[Node], order: dict[Node, int]) -> list[Node]:
    """``nodes`` in that ``order``. One that has no place in it stands before its first user."""
    ranks: dict[Node, int] = {}
    for node in reversed(nodes) if order else ():
        users = (ranks.get(x, 0) for value in node.outputs for x in value.consumers)
        ranks[node] = order[node] if node in order else min(users, default=len(order))
    return sorted(nodes, key=lambda node: ranks.get(node, 0))


def _nest(nodes: list[Node], homes: Paths, kept: set[Path]) -> Block:
    blocks: dict[Path, Block] = {(): Block((), [])}

    def block_at(path: Path) -> Block:
        if path not in blocks:
            if path not in kept:
                return block_at(path[:-1])
            blocks[path] = Block(path, [])
            block_at(path[:-1]).items.append(blocks[path])
        return blocks[path]

    for node in nodes:
        block_at(homes[node]).items.append(node)
    return blocks[()]


def reads(item: Node | Block) -> list[Value]:
    """The computed values that a node or a block needs."""
    return [v for v in (item.reads if isinstance(item, Node) else item.inputs) if v.data is None]


def _connect(graph: Graph, root: Block) -> None:
    """Find each block's inputs, activations first and weights last, and its outputs."""
    learned = learned_values(graph)
    uses = Counter(value for node in graph.nodes for value in node.reads) + Counter(graph.outputs)
    for block in root.walk():
        made = dict.fromkeys(value for item in block.items for value in item.outputs)
        needed = dict.fromkeys(value for item in block.items for value in reads(item))
        inner = Counter(value for node in block.nodes() for value in node.reads)
        taken = (value for value in needed if value not in made)
        block.inputs = sorted(taken, key=lambda v: (bool(v.made_by("Identity")), v not in learned))
        block.outputs = [value for value in made if uses[value] > inner[value]]
    root.inputs, root.outputs = list(graph.inputs), list(graph.outputs)


def _priorities(block: Block, maker: dict[Value, int]) -> list[tuple[int, int]]:
    """The source's order, but a tensor is rearranged as soon as it is made.

    A chain of blocks in one list stays together.
    """
    priorities: list[tuple[int, int]] = []
    for index, item in enumerate(block.items):
        rank = index
        if isinstance(item, Node) and item.kind == "Dims":
            rank = -1
        elif isinstance(item, Node) and item.op.rearranges:
            source = maker.get(item.inputs[0], index)
            rank = (
                priorities[source][0] if source < index and item.inputs[0].only_consumer else rank
            )
        elif isinstance(item, Block) and len(item.inputs) == 1 and item.path[-1].isdecimal():
            source = maker.get(item.inputs[0], index)
            before = block.items[source]
            if source < index and isinstance(before, Block) and before.path[:-1] == item.path[:-1]:
                rank = priorities[source][0]
        priorities.append((rank, index))
    return priorities


def _put_in_order(block: Block) -> set[Path]:
    """Sort the items, or return the children that both feed and need their surroundings."""
    maker = {value: index for index, item in enumerate(block.items) for value in item.outputs}
    needs = nx.DiGraph()
    needs.add_nodes_from(range(len(block.items)))
    for index, item in enumerate(block.items):
        needs.add_edges_from((maker[value], index) for value in reads(item) if value in maker)
    cycles = [part for part in nx.strongly_connected_components(needs) if len(part) > 1]
    if not cycles:
        order = nx.lexicographical_topological_sort(needs, _priorities(block, maker).__getitem__)
        block.items = [block.items[index] for index in order]
    tangled = (block.items[index] for cycle in cycles for index in cycle)
    return {item.path for item in tangled if isinstance(item, Block)}
