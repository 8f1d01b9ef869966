"""If, Case and While, and what ``structuring`` makes of TensorFlow 1's control flow.

Besides tensors, a block takes and gives lists, which travel as their items, and variables, whose
values travel as further operands if the block assigns to any.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any

from graphwright.errors import ModelError, UnsupportedError
from graphwright.frontends.tensorflow.counting import Body, count_trips
from graphwright.frontends.tensorflow.nodes import Block, Node, folder_of
from graphwright.frontends.tensorflow.operators.lists import TensorList
from graphwright.frontends.tensorflow.operators.resources import Variable
from graphwright.frontends.tensorflow.structuring import BRANCH, LOOP, check_nesting
from graphwright.ir import Value, dims, op
from graphwright.ir.builder import as_value
from graphwright.ir.ops.control import branch, loop, with_row_shape
from graphwright.ir.ops.positions import as_scalar
from graphwright.ir.ops.rules import cast
from graphwright.ir.types import BOOL, Shape

if TYPE_CHECKING:
    from graphwright.frontends.tensorflow.importer import Importer, Scope


@dataclass
class Site:
    """A node that holds blocks, and where it stands."""

    importer: Importer
    node: Node
    scope: Scope
    prefix: str

    @property
    def blocks(self) -> Sequence[Block]:
        return self.node.blocks or [self.importer.body(name) for name in self.node.functions]

    @property
    def state(self) -> list[Variable]:
        return self.importer.state if self.importer.survey.writes(self.node) else []

    def run(self, block: Block, arguments: Sequence[Any], state: Sequence[Value]) -> list[Any]:
        """The results, and after them what has become of ``state``. No variable changes."""
        variables = self.importer.variables
        before, held = {name: x.value for name, x in variables.items()}, self.state
        _assign(held, state)
        try:
            if self.node.blocks:
                results = self.importer.run(block, arguments, self.scope, self.prefix)
            else:
                # The nodes of a body are named from the same root as the node that holds it.
                is_rooted = any(x.name.startswith(folder_of(self.node.name)) for x in block.nodes)
                prefix = self.prefix if is_rooted else folder_of(self.prefix + self.node.name)
                results = self.importer.run(block, arguments, {}, prefix)
            return [*results, *(variable.value for variable in held)]
        finally:
            for name, value in before.items():
                variables[name].value = value

    def finish(self, results: list[Any]) -> list[Any]:
        count = len(results) - len(self.state)
        _assign(self.state, results[count:])
        return results[:count]


def _assign(variables: Sequence[Variable], values: Sequence[Value]) -> None:
    for variable, value in zip(variables, values):
        variable.value = value


class _Retrace(Exception):
    """A list's items turned out to have a shape, which it must have been given beforehand."""


class _ItemShapes:
    """The shapes that lists get inside one node's blocks, by their places among its results."""

    def __init__(self) -> None:
        self._shapes: dict[int, Shape] = {}
        self._since = dims.watermark()

    def applied(self, items: Sequence[Any]) -> list[Any]:
        return [
            x.shaped(self._shapes[i]) if i in self._shapes and isinstance(x, TensorList) else x
            for i, x in enumerate(items)
        ]

    def learn(self, items: Sequence[Any], earlier: Sequence[Any]) -> None:
        """Raise ``_Retrace`` if a list has a shape that its ``earlier`` counterpart lacked."""
        is_new = False
        for i, x in enumerate(items):
            if isinstance(x, TensorList) and x.has_shape and i not in self._shapes:
                sizes = x.items.shape[1:]
                self._shapes[i] = tuple(0 if self._is_inner(n) else n for n in sizes)
                is_new |= any(
                    isinstance(y, TensorList) and not y.has_shape for y in earlier[i:][:1]
                )
        if is_new:
            raise _Retrace

    def _is_inner(self, size: dims.Dim) -> bool:
        return dims.depends_on_data(size, self._since)


def _flat(items: Sequence[Any]) -> list[Value]:
    values = (x.items if isinstance(x, TensorList) else x for x in items)
    return [x for x in values if isinstance(x, Value)]


def _rebuilt(like: Sequence[Any], values: Sequence[Value]) -> list[Any]:
    """The inverse of ``_flat``."""
    rest = iter(values)

    def rebuilt(item: Any) -> Any:
        if isinstance(item, TensorList):
            return replace(item, items=next(rest))
        return next(rest) if isinstance(item, Value) else item

    return list(map(rebuilt, like))


def _check_alike(a: Sequence[Any], b: Sequence[Any]) -> None:
    if len(a) != len(b):
        raise ModelError("its blocks give different numbers of results")
    for x, y in zip(a, b):
        if type(x) is not type(y) or (isinstance(x, Variable) and x is not y):
            raise UnsupportedError("which variable or kind of value it gives depends on the data")


def _read(items: Sequence[Any]) -> list[Any]:
    """TensorFlow 1's variables pass for their values, unlike the handles of resources."""
    return [x.value if isinstance(x, Variable) and x.is_reference else x for x in items]


def _truth(x: Value) -> Value:
    """A scalar is true unless it is zero, and any other tensor unless it is empty."""
    return cast(x, BOOL) if x.rank == 0 else op.Size(x) > 0


def _choose(condition: Value, *sides: Callable[[], list[Any]]) -> list[Any]:
    if condition.scalar is not None:
        return sides[0 if condition.scalar else 1]()
    shapes = _ItemShapes()
    given: list[list[Any]] = []

    def traced(side: Callable[[], list[Any]]) -> list[Value]:
        given.append(shapes.applied(_read(side())))
        shapes.learn(given[-1], given[0])
        _check_alike(given[0], given[-1])
        return _flat(given[-1])

    while True:
        given.clear()
        with suppress(_Retrace):
            values = branch(condition, *(partial(traced, side) for side in sides))
            return _rebuilt(given[-1], values)


def _sides(site: Site, arguments: Sequence[Any]) -> list[Callable[[], list[Any]]]:
    state = [variable.value for variable in site.state]
    return [partial(site.run, block, arguments, state) for block in site.blocks]


def _if(site: Site, condition: Any, *arguments: Any) -> list[Any]:
    (condition,) = _read([condition])
    return site.finish(_choose(_truth(condition), *_sides(site, arguments)))


def _case(site: Site, index: Value, *arguments: Any) -> list[Any]:
    """An index out of range takes the last branch."""
    sides = _sides(site, arguments)

    def among(low: int, high: int, depth: int) -> list[Any]:
        check_nesting(depth)
        if high - low == 1:
            return sides[low]()
        middle = (low + high) // 2
        halves = (partial(among, a, b, depth + 1) for a, b in ((low, middle), (middle, high)))
        return _choose((index >= 0) & (index < middle), *halves)

    return site.finish(among(0, len(sides), 0))


def _while(site: Site, *operands: Any) -> list[Any]:
    """A counter becomes the Loop's own, and a list that is filled in order a stacked result."""
    (test, block), count = site.blocks, len(operands)
    if not count == len(block.arguments) == len(block.results):
        raise ModelError("its body does not take and give every operand")
    if site.state and any(map(site.importer.survey.writes, test.nodes)):
        raise UnsupportedError("its condition assigns to a variable")
    body = Body(block)
    first: list[Any] = [*_read(operands), *(variable.value for variable in site.state)]

    def goes_on(items: Sequence[Any]) -> Value:
        return as_scalar(_truth(site.run(test, items[:count], items[count:])[0]))

    varying = [i for i in range(len(first)) if i >= count or not body.keeps(i)]
    counters = [i for i in range(count) if body.counts(i, first[i])]
    trips = count_trips(goes_on, first, varying, counters)
    counters = [] if trips is None else counters
    filled = [
        i for i in range(count) if trips is not None and body.fills(i, first[i], counters, trips)
    ]
    carried = [i for i in varying if i not in counters and i not in filled]
    block, shapes, rows = body.giving_items(filled), _ItemShapes(), list[Value]()

    def chosen(items: Sequence[Any]) -> list[Any]:
        return [items[i] for i in carried]

    def whole(turn: Value, values: Sequence[Value]) -> list[Any]:
        changed = dict(zip(carried, _rebuilt(start, values)))
        changed |= {i: cast(turn, first[i].dtype) for i in counters}
        return [changed.get(i, x) for i, x in enumerate(first)]

    def turn(index: Value, going: Value, *values: Value) -> list[Value]:
        before = whole(index, values)
        after = _read(site.run(block, before[:count], before[count:]))
        _check_alike(start, chosen(after))
        shapes.learn(chosen(after), start)
        results, rows[:] = _flat(shapes.applied(chosen(after))), [after[i] for i in filled]
        return [goes_on(whole(index, results)) if trips is None else going, *results, *rows]

    while True:
        start = shapes.applied(chosen(first))
        with suppress(_Retrace):
            values = loop(trips, goes_on(first) if trips is None else None, _flat(start), turn)
            break
    results = whole(as_value(0 if trips is None else trips), values)
    for i, stack, row in zip(filled, values[len(values) - len(filled) :], rows):
        results[i] = first[i].holding(with_row_shape(stack, row))
    return site.finish(results)


OPS: dict[str, Callable[..., list[Any]]] = {
    **dict.fromkeys(("If", "StatelessIf", BRANCH), _if),
    **dict.fromkeys(("Case", "StatelessCase"), _case),
    **dict.fromkeys(("While", "StatelessWhile", LOOP), _while),
}
