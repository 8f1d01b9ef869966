"""Finding the While loops that are really for loops, and the lists that they fill in order."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from typing import Any

from graphwright.frontends.tensorflow.nodes import COPIES, Block, Node, Ref, source_of
from graphwright.frontends.tensorflow.operators.lists import TensorList
from graphwright.ir import Dim, Graph, Value, dims
from graphwright.ir.builder import subgraph

_WRITES = {"TensorListSetItem": (0, 1, 2), "TensorArrayWriteV3": (3, 1, 2)}
"""Which operands are the list, the index and the item."""


class Body:
    """A loop's body, whose arguments and results go by their places."""

    def __init__(self, block: Block) -> None:
        self.block = block
        self._nodes = {node.name: node for node in block.nodes}
        self._arguments = list(map(Ref, block.arguments))
        self._results = list(map(self._source, block.results))

    def _source(self, ref: Ref) -> Ref:
        return source_of(self._nodes, ref)

    def _maker(self, place: int) -> tuple[Node, list[Ref]]:
        node = self._nodes.get(self._results[place].node, Node("", ""))
        return node, list(map(self._source, node.inputs))

    def keeps(self, place: int) -> bool:
        return self._results[place] == self._arguments[place]

    def counts(self, place: int, first: Any) -> bool:
        """Whether the value is the number of the turn."""
        node, operands = self._maker(place)
        if node.op not in ("Add", "AddV2") or operands[:1] != [self._arguments[place]]:
            return False
        step = self._nodes.get(operands[-1].node, node)
        is_zero = isinstance(first, Value) and first.dtype.kind == "i" and first.scalar == 0
        return (
            is_zero and not first.rank and step.op == "Const" and step.attr("value").tolist() == 1
        )

    def fills(self, place: int, first: Any, counters: Collection[int], trips: Dim) -> bool:
        """Whether each turn writes the list's item of that number, and nothing else uses it."""
        node, operands = self._maker(place)
        if node.op not in _WRITES or not isinstance(first, TensorList) or first.length != trips:
            return False
        items, index, _ = (operands[i] for i in _WRITES[node.op])
        others = [x for x in self._nodes.values() if x is not node and x.op not in COPIES]
        read = {*self._results[:place], *self._results[place + 1 :]}
        read.update(self._source(ref) for x in others for ref in x.inputs)
        read.update(self._source(Ref(name)) for x in others if x.blocks for name in x.after)
        is_counter = any(index == self._arguments[i] for i in counters)
        return items == self._arguments[place] and is_counter and not read & {items, Ref(node.name)}

    def giving_items(self, places: Collection[int]) -> Block:
        """The block, which gives each turn's item in the place of these lists."""
        writes = {self._results[place].node for place in places}

        def without_write(node: Node) -> Node:
            return replace(node, op="Identity", inputs=[node.inputs[_WRITES[node.op][2]]])

        nodes = [without_write(x) if x.name in writes else x for x in self.block.nodes]
        return replace(self.block, nodes=nodes)


def count_trips(
    test: Callable[[Sequence[Any]], Value],
    operands: Sequence[Any],
    varying: Collection[int],
    counters: Collection[int],
) -> Dim | None:
    """The number of turns, if ``test`` only asks whether counters are below known limits."""
    places = [i for i in varying if isinstance(operands[i], Value)]
    if not counters:
        return None

    def traced(*values: Value) -> list[Value]:
        given = dict(zip(places, values))
        return [test([given.get(i, x) for i, x in enumerate(operands)])]

    graph = subgraph([operands[i].type for i in places], traced)
    graph.detach()
    turns = [value for i, value in zip(places, graph.inputs) if i in counters]
    is_plain = all(node.kind in ("Less", "And") for node in graph.nodes)
    limit = _limit(graph.outputs[0], graph, turns) if is_plain else None
    return None if limit is None else dims.maximum(limit, 0)


def _limit(condition: Value, graph: Graph, turns: Sequence[Value]) -> Dim | None:
    node = condition.producer
    if node is None or node.graph is not graph:
        return None
    if node.kind == "And":
        a, b = (_limit(side, graph, turns) for side in node.inputs)
        return None if a is None or b is None else dims.minimum(a, b)
    counter, limit = node.inputs
    return limit.dims[0] if counter in turns and limit.dims and not limit.rank else None
