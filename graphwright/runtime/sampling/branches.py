"""Finding sizes that take given branches, by following a graph's shapes without running it."""

from __future__ import annotations

import random
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from functools import cache
from typing import Any

import numpy as np

from graphwright.errors import GraphwrightError
from graphwright.ir import Dim, Graph, Node, Value, dims
from graphwright.ir.evaluate import run_kernel
from graphwright.ir.infer import is_small

Sizes = dict[str, int]

_NEAR, _FAR, _DRAWS = 40, 600, 200
_MOST_TESTS = 20_000
"""How many conditions are evaluated before the search gives up."""


def sizes_taking(
    graph: Graph,
    branches: Collection[Graph],
    base: Mapping[str, int],
    lengths: Sequence[str],
    fits: Callable[[Sizes], bool],
) -> list[Sizes]:
    """Sizes near ``base`` that take some of the branches. Only the ``lengths`` change together."""
    walker, found = _Walker(), []
    wanted = {x for x in branches if x.owner is not None and walker.is_about_sizes(x.owner)}
    for change in _changes(base, lengths):
        if not wanted or walker.tests > _MOST_TESTS:
            break
        sizes = {**base, **change}
        try:
            taken = wanted.intersection(walker.taken(graph, dict(sizes)))
        except (GraphwrightError, ArithmeticError):
            continue
        if taken and fits(sizes):
            wanted -= taken
            found.append(sizes)
    return found


def _changes(base: Mapping[str, int], lengths: Sequence[str]) -> Iterator[Sizes]:
    draws = random.Random(0)
    for step in range(_NEAR):
        yield from ({name: size + step} for name, size in base.items())
    for _ in range(_DRAWS if len(lengths) > 1 else 0):
        yield {name: base[name] + draws.randrange(_NEAR + base[name]) for name in lengths}
    for size in range(1, _FAR if lengths else 0):
        yield dict.fromkeys(lengths, size)


class _Walker:
    def __init__(self) -> None:
        self.tests = 0
        self._ifs = cache(lambda graph: [node for node in graph.nodes if node.kind == "If"])

    def is_about_sizes(self, node: Node) -> bool:
        return node.kind == "If" and self._follows_sizes(node.inputs[0])

    def _follows_sizes(self, value: Value) -> bool:
        if value.known is not None or (value.is_symbolic and value.dims is not None):
            return True
        node = value.producer
        if node is None or node.op.random or node.subgraphs or not is_small(value):
            return False
        return all(map(self._follows_sizes, node.operands))

    def taken(self, graph: Graph, sizes: Sizes) -> Iterator[Graph]:
        """The branches that run. ``sizes`` gains the symbols of their results."""
        for node in self._ifs(graph):
            self.tests += 1
            test = self._items(node.inputs[0], sizes) if self.is_about_sizes(node) else None
            if test is None:
                continue
            yield (branch := node.attrs["then_branch" if test.item() else "else_branch"])
            yield from self.taken(branch, sizes)
            for outer, inner in zip(node.outputs, branch.outputs):
                shapes = zip(outer.shape, inner.shape) if outer.has_rank else ()
                for size, given in shapes:
                    name = None if isinstance(size, int) else size.name
                    if name is not None and isinstance(
                        number := dims.substitute(given, sizes), int
                    ):
                        sizes.setdefault(name, number)

    def _items(self, value: Value, sizes: Sizes) -> Any:
        if value.known is not None:
            return value.known
        if value.is_symbolic and value.dims is not None:
            numbers: list[Dim] = [dims.substitute(size, sizes) for size in value.dims]
            if not all(isinstance(number, int) for number in numbers):
                return None
            return np.array(numbers, value.dtype).reshape(np.asarray(value.contents).shape)
        node = value.producer
        assert node is not None
        operands = {x: self._items(x, sizes) for x in node.operands}
        if any(x is None for x in operands.values()):
            return None
        return run_kernel(node, [operands.get(x) for x in node.inputs])[node.outputs.index(value)]
