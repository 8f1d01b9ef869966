"""``for`` and ``while``: unrolled where Python knows the turns, and a Loop where it does not."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from operator import getitem
from typing import Any, NoReturn

from graphwright.frontends.torch.tracer import lists
from graphwright.frontends.torch.tracer.branches import Block, Exit, both, if_, not_, truth
from graphwright.frontends.torch.tracer.forms import Form, Mismatch, form_of
from graphwright.frontends.torch.tracer.state import (
    Changes,
    Place,
    Snapshot,
    check_advance,
    overwrite,
)
from graphwright.ir import Value
from graphwright.ir.ops.control import loop
from graphwright.ir.types import BOOL, INT64
from graphwright.runtime.tensors.core.errors import unsupported
from graphwright.runtime.tensors.core.numbers import Symbolic, number, scalar
from graphwright.runtime.tensors.core.tensor import Tensor
from graphwright.runtime.tensors.core.tracing import TracedStorage

_MOST_TURNS_AFTER_BREAK = 1000


@dataclass(frozen=True)
class Counted:
    """An iterable whose length only a run decides."""

    count: Any
    item: Callable[[Any], Any]

    def __iter__(self) -> NoReturn:
        raise unsupported("only a for loop can go through items whose number is not fixed")


def counted(items: Any) -> Counted | None:
    """``items`` as a ``Counted``, unless Python can go through them."""
    if isinstance(items, Tensor) and items.ndim and isinstance(items.shape[0], Symbolic):
        return Counted(items.shape[0], partial(getitem, items))
    if lists.is_open(items):
        return Counted(lists.length(items), partial(lists.item_at, list(items)))
    return items if isinstance(items, Counted) else None


def for_(items: Any, body: Callable[[Any], Any], otherwise: Block | None = None) -> Any:
    check_advance(items)
    if (source := counted(items)) is None:
        return _finish(_unroll(items, body), otherwise)
    turns = _Loop(lambda index: body(source.item(index)), lambda: True)
    return _finish(turns.trace(scalar(source.count, INT64), True), otherwise)


def collect(items: Any, function: Callable[[Any], Any]) -> list[Any]:
    """A list comprehension."""
    results: list[Any] = []
    for_(items, lambda item: results.append(function(item)))
    return results


def while_(condition: Block, body: Block, otherwise: Block | None = None) -> Any:
    ending = Exit()
    while ending.left_loop is not True:
        test = both(not_(ending.left_loop), condition)
        if isinstance(test, Symbolic) or (isinstance(test, Tensor) and test.is_traced):
            _refuse_return(ending)
            ending = _Loop(lambda _: body(), condition).trace(None, truth(test), ending.left_loop)
            break
        if not test:
            break
        ending = body() or Exit()
    return _finish(ending, otherwise)


def _unroll(items: Iterable[Any], body: Callable[[Any], Any]) -> Exit:
    """After a break that depends on the data, each further turn stands in an If."""
    ending, guarded = Exit(), 0
    for item in items:
        guarded += isinstance(ending.left_loop, Symbolic)
        if guarded > _MOST_TURNS_AFTER_BREAK:
            raise unsupported(
                f"over {_MOST_TURNS_AFTER_BREAK} turns follow an exit that depends on the data: "
                "write this as a while loop"
            )
        left = partial(ending._replace, jumped=True, left_loop=True)
        ending = if_(ending.left_loop, left, partial(body, item)) or Exit()
        if ending.left_loop is True:
            break
    return ending


def _finish(ending: Exit, otherwise: Block | None) -> Any:
    """Run the loop's else clause unless it was left, and pass on only a return."""
    passed = Exit(ending.returned, ending.returned, ending.returned, ending.value)
    if otherwise is None:
        return passed
    return if_(ending.left_loop, lambda: passed, otherwise)


def _refuse_return(ending: Exit) -> None:
    if ending.returned is not False:
        raise unsupported("a loop whose turns depend on the data cannot return: use break")


class _Grown(Exception):
    """The body changes more than the loop carries so far."""


class _Loop:
    """Traces a body again and again, until the loop carries all that it changes."""

    def __init__(self, body: Callable[[Any], Any], condition: Block) -> None:
        self._body, self._condition = body, condition
        self._outside = Snapshot(body, condition)
        self._options: dict[Place, list[Any]] = {}
        self._forms: dict[Place, Form] = {}
        self._initial: dict[Place, list[Value]] = {}
        self._dropped: dict[Place, str] = {}
        self._storages: dict[TracedStorage, None] = {}

    def trace(self, trips: Value | None, going: Any, left: Any = False) -> Exit:
        while True:
            initial = [scalar(left, BOOL), *(storage.value for storage in self._storages)]
            initial += [value for place in self._forms for value in self._initial[place]]
            try:
                has_left, *values = loop(trips, scalar(going, BOOL), initial, self._turn)
            except _Grown:
                for place, form in self._forms.items():
                    if place not in self._initial:
                        self._initial[place] = form.take(self._outside.before(place))
            else:
                self._enter(iter(values))
                return Exit(left_loop=number(has_left))

    def _enter(self, values: Iterator[Value]) -> None:
        for storage in self._storages:
            overwrite(storage, next(values))
        for place, form in self._forms.items():
            place.set(form.build(values))
        for place, reason in self._dropped.items():
            place.drop(reason)

    def _turn(self, index: Value, _going: Value, _left: Value, *carried: Value) -> list[Value]:
        try:
            self._enter(iter(carried))
            with self._outside.watching():
                ending = self._body(number(index)) or Exit()
            _refuse_return(ending)
            going = truth(both(not_(ending.left_loop), self._condition))
            results = [scalar(going, BOOL), scalar(ending.left_loop, BOOL)]
            results += [storage.value for storage in self._storages]
            finals = {place: place.get() for place in self._forms}
            if self._holds(finals):
                results += [x for p, form in self._forms.items() for x in form.take(finals[p])]
        finally:
            changes = self._outside.undo()
        if self._grow(Changes(finals | changes.places, changes.storages)):
            raise _Grown
        return results

    def _holds(self, finals: dict[Place, Any]) -> bool:
        try:
            return all(form_of([*self._options[p], x]) == self._forms[p] for p, x in finals.items())
        except Mismatch:
            return False

    def _grow(self, changes: Changes) -> bool:
        """Take in what a turn left behind, and say whether the loop must carry something new."""
        grown = not changes.storages.keys() <= self._storages.keys()
        self._storages |= dict.fromkeys(changes.storages)
        for place, final in changes.places.items():
            if place in self._dropped:
                continue
            options = self._options.setdefault(place, [self._outside.before(place)])
            options.append(final)
            previous = self._forms.get(place)
            try:
                self._forms[place] = form_of(options)
            except Mismatch as reason:
                self._forms.pop(place, None)
                self._dropped[place] = str(reason)
            if place in self._dropped or self._forms[place] != previous:
                self._initial.pop(place, None)
                grown = True
        return grown
