"""If, Case and While, and what ``structuring`` makes of TensorFlow 1's control flow.

Besides tensors, a block takes and gives lists, which travel as their items, and variables, whose
values travel as further operands if the block assigns to any.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any

from graphwright.errors import ModelError, UnsupportedError
from graphwright.frontends.tensorflow.nodes import Block, Node, Ref, folder_of, source_of
from graphwright.frontends.tensorflow.operators.lists import TensorList
from graphwright.frontends.tensorflow.operators.resources import Variable
from graphwright.frontends.tensorflow.registry import Opaque
from graphwright.frontends.tensorflow.structuring import BRANCH, LOOP, check_nesting
from graphwright.ir import Value, dims, op
from graphwright.ir.ops.control import branch, loop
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
        try:
            values = branch(condition, *(partial(traced, side) for side in sides))
        except _Retrace:
            continue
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
    test, body = site.blocks
    count, nodes = len(operands), {node.name: node for node in body.nodes}
    if not count == len(body.arguments) == len(body.results):
        raise ModelError("its body does not take and give every operand")
    passed_on = zip(body.arguments, (source_of(nodes, ref) for ref in body.results))
    is_kept = [Ref(name) == result for name, result in passed_on] + [False] * len(site.state)
    first = [*_read(operands), *(variable.value for variable in site.state)]
    if site.state and any(map(site.importer.survey.writes, test.nodes)):
        raise UnsupportedError("its condition assigns to a variable")

    def varying(items: Sequence[Any]) -> list[Any]:
        return [Opaque("") if kept else x for x, kept in zip(items, is_kept)]

    def whole(values: Sequence[Value]) -> list[Any]:
        changed = _rebuilt(varying(first), values)
        return [old if kept else new for old, new, kept in zip(first, changed, is_kept)]

    def goes_on(items: Sequence[Any]) -> Value:
        return as_scalar(_truth(site.run(test, items[:count], items[count:])[0]))

    def turn(_: Value, __: Value, *carried: Value) -> list[Value]:
        before = whole(carried)
        after = _read(site.run(body, before[:count], before[count:]))
        _check_alike(varying(before), varying(after))
        shapes.learn(varying(after), before)
        values = _flat(shapes.applied(varying(after)))
        return [goes_on(whole(values)), *values]

    shapes = _ItemShapes()
    while True:
        first = shapes.applied(first)
        try:
            return site.finish(whole(loop(None, goes_on(first), _flat(varying(first)), turn)))
        except _Retrace:
            continue


OPS: dict[str, Callable[..., list[Any]]] = {
    **dict.fromkeys(("If", "StatelessIf", BRANCH), _if),
    **dict.fromkeys(("Case", "StatelessCase"), _case),
    **dict.fromkeys(("While", "StatelessWhile", LOOP), _while),
}
