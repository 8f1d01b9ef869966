"""A graph whose vertices are groups of nodes, which merge into larger groups."""

from __future__ import annotations

import heapq
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from graphwright.emitters.structure.weights import Path, is_learned
from graphwright.ir import Node, Value

CONVOLUTIONS = ("Conv", "QuantConv", "QLinearConv")
TRANSPOSED = ("ConvTranspose", "QuantConvTranspose")
POOLS = ("MaxPool", "AveragePool")
SEQUENTIAL = "Sequential"
"""The kind of a plain chain, which needs no class of its own."""


@dataclass(eq=False)
class Part:
    """Nodes that are called as one: a module of some ``kind``, or else a single step.

    A step is its last node, after those that only prepare an operand of it. Modules that were
    found by other means have no ``children``, and give the place of each node in ``inner``.
    Parts that would be written alike, but for their sizes and activations, have one ``signature``.
    """

    nodes: list[Node]
    inputs: list[Value]
    outputs: list[Value]
    position: int
    signature: int
    kind: str = ""
    children: list[Part] = field(default_factory=list)
    inner: dict[Node, Path] = field(default_factory=dict)
    name: str = ""
    shares_weights: bool = False
    is_pinned: bool = False
    """It shares a layer with other parts, and so stays beside them."""

    @property
    def op(self) -> str:
        """The kind of a step's node."""
        return "" if self.kind else self.nodes[-1].kind

    @cached_property
    def layers(self) -> list[Node]:
        """The nodes that apply weights to an activation."""
        if self.children:
            return [node for child in self.children for node in child.layers]
        if self.kind:
            return list(filter(is_learned, self.nodes))
        return self.nodes[-1:] if any(map(is_learned, self.nodes)) else []

    @cached_property
    def convolutions(self) -> list[Node]:
        return [node for node in self.layers if node.kind in CONVOLUTIONS + TRANSPOSED]

    @cached_property
    def downsamples(self) -> bool:
        return any(map(is_strided, self.nodes))

    @cached_property
    def upsamples(self) -> bool:
        return self.has("Resize", "DepthToSpace", *TRANSPOSED)

    def has(self, *kinds: str) -> bool:
        return any(node.kind in kinds for node in self.nodes)

    def walk(self) -> Iterator[Part]:
        """This part and all inside it, each before its children."""
        yield self
        for child in self.children:
            yield from child.walk()


def is_strided(node: Node) -> bool:
    return node.kind in CONVOLUTIONS + POOLS and max(node.attrs.get("strides") or [1]) > 1


def is_padded_unevenly(node: Node) -> bool:
    """Whether a convolution needs a step before it to pad its input."""
    if node.kind not in CONVOLUTIONS:
        return False
    pads = node.attrs.get("pads") or ()
    is_same = str(node.attrs.get("auto_pad")).startswith("SAME") and is_strided(node)
    return is_same or pads[: len(pads) // 2] != pads[len(pads) // 2 :]


def convolution_form(node: Node) -> str:
    """``depthwise``, ``pointwise`` or ``spatial``, and nothing for other ops."""
    if node.kind not in CONVOLUTIONS:
        return ""
    weight = node.inputs[3 if node.kind == "QLinearConv" else 1]
    if not weight.has_rank:
        return "spatial"
    if node.attrs.get("group", 1) > 1 and weight.shape[1] == 1:
        return "depthwise"
    return "pointwise" if all(size == 1 for size in weight.shape[2:]) else "spatial"


class Wiring:
    """Parts that stand side by side. ``exits`` are the values that are needed outside them."""

    def __init__(self, parts: Iterable[Part], exits: Iterable[Value]) -> None:
        self.exits = set(exits)
        self.maker: dict[Value, Part] = {}
        self.users: dict[Value, dict[Part, None]] = defaultdict(dict)
        self._parts: dict[Part, None] = {}
        for part in parts:
            self._add(part)

    def __contains__(self, part: Part) -> bool:
        return part in self._parts

    def __iter__(self) -> Iterator[Part]:
        """The parts in the source's order, less those that are merged on the way."""
        return (x for x in sorted(self._parts, key=lambda x: x.position) if x in self._parts)

    def _add(self, part: Part) -> None:
        self._parts[part] = None
        self.maker.update(dict.fromkeys(part.outputs, part))
        for value in part.inputs:
            self.users[value][part] = None

    def _remove(self, part: Part) -> None:
        del self._parts[part]
        for value in part.outputs:
            del self.maker[value]
        for value in part.inputs:
            del self.users[value][part]

    def readers(self, part: Part) -> list[Part]:
        return list({user: None for value in part.outputs for user in self.users[value]})

    def sources(self, part: Part) -> list[Part]:
        return list({self.maker[value]: None for value in part.inputs if value in self.maker})

    def only_reader(self, part: Part) -> Part | None:
        """The part that takes all that ``part`` makes, if the two may be merged."""
        if part.is_pinned or any(len(self.users[value]) > 1 for value in part.outputs):
            return None
        readers = self.readers(part)
        is_private = len(readers) == 1 and self.exits.isdisjoint(part.outputs)
        return readers[0] if is_private and not readers[0].is_pinned else None

    def after(self, part: Part) -> Part | None:
        """The next link of a chain: the only reader, if it reads nothing else."""
        reader = self.only_reader(part)
        return reader if reader and len(reader.inputs) == len(part.outputs) == 1 else None

    def before(self, part: Part) -> Part | None:
        source = self.maker.get(part.inputs[0]) if part.inputs else None
        return source if source and self.after(source) is part else None

    def merge(self, parts: Sequence[Part], kind: str, signature: int | None = None) -> Part:
        """Make one module of ``parts``, between which no path leads through other parts."""
        children = _depth_first(parts)
        for part in parts:
            self._remove(part)
        made = [value for part in children for value in part.outputs]
        places = {value: index for index, value in enumerate(made)}
        inputs = list({x: None for part in children for x in part.inputs if x not in places})
        places |= {value: -1 - index for index, value in enumerate(inputs)}
        outputs = [value for value in made if self.users[value] or value in self.exits]
        if signature is None:
            steps = (
                (part.signature, *_forms(part), *map(places.get, part.inputs)) for part in children
            )
            signature = hash((*steps, *map(places.get, outputs)))
        nodes = [node for part in children for node in part.nodes]
        position = max(part.position for part in parts)
        merged = Part(nodes, inputs, outputs, position, signature, kind, children)
        merged.shares_weights = any(part.shares_weights for part in parts)
        self._add(merged)
        return merged

    def dissolve(self, part: Part) -> list[Part]:
        """Put the children of ``part`` in its place, and return them."""
        self._remove(part)
        for child in part.children:
            self._add(child)
        return part.children

    def in_order(self) -> list[Part]:
        """The parts in an order in which they can run, as near to the source's as can be."""
        parts = list(self)
        index = {part: number for number, part in enumerate(parts)}
        waiting = {part: len(self.sources(part)) for part in parts}
        ready = [index[part] for part in parts if not waiting[part]]
        ordered = []
        while ready:
            ordered.append(parts[heapq.heappop(ready)])
            for reader in self.readers(ordered[-1]):
                waiting[reader] -= 1
                if not waiting[reader]:
                    heapq.heappush(ready, index[reader])
        return ordered + [part for part in parts if waiting[part]]


def _forms(part: Part) -> list[bool]:
    return [convolution_form(node) == "depthwise" for node in part.convolutions[:1]]


def _depth_first(parts: Sequence[Part]) -> list[Part]:
    """An order that depends on the wiring alone, so that twins have the same one."""
    maker = {value: part for part in parts for value in part.outputs}
    read = {maker[value] for part in parts for value in part.inputs if value in maker}
    ends = sorted((part for part in parts if part not in read), key=lambda part: part.position)
    stack = [(part, False) for part in reversed([*ends, *parts])]
    seen, ordered = set(), []
    while stack:
        part, is_ready = stack.pop()
        if is_ready:
            ordered.append(part)
        elif part not in seen:
            seen.add(part)
            stack.append((part, True))
            stack += [(maker[value], False) for value in reversed(part.inputs) if value in maker]
    return ordered
