"""``if``, conditional expressions, ``and``, ``or`` and ``not``.

A block of statements is a function that returns an ``Exit``, or None if it ran to its end.
"""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

from graphwright.errors import GraphwrightError, ShapeError, UnsupportedError
from graphwright.frontends.torch.tracer import lists
from graphwright.frontends.torch.tracer.forms import UNUSED, Form, Mismatch, form_of
from graphwright.frontends.torch.tracer.state import UNBOUND, Changes, Place, Snapshot, overwrite
from graphwright.ir import Graph, building, op
from graphwright.ir.builder import current
from graphwright.ir.ops.rules import cast
from graphwright.ir.types import BOOL
from graphwright.runtime.tensors.core import tracing
from graphwright.runtime.tensors.core.errors import TorchError, TorchIndexError, unsupported
from graphwright.runtime.tensors.core.numbers import Symbolic, number
from graphwright.runtime.tensors.core.tensor import Tensor

Block = Callable[[], Any]
_FOLDER = re.compile(r"\n  [^\n]*?[/\\](?=[^/\\\n]+:\d+: )")
"""The folder of the line that an error names, which has no place in a converted model."""


class Exit(NamedTuple):
    """How a block ended. Each flag is a bool or a ``Symbolic`` one, and implies those before it."""

    jumped: Any = False
    left_loop: Any = False
    returned: Any = False
    value: Any = UNUSED


CONTINUE, BREAK = Exit(True), Exit(True, True)


def returning(value: Any) -> Exit:
    return Exit(True, True, True, value)


def truth(x: Any) -> Any:
    """``bool(x)``, which is ``Symbolic`` if only a run can tell."""
    if isinstance(x, Tensor) and x.is_traced:
        if any(isinstance(size, int) and size != 1 for size in x.dims):
            raise TorchError("the truth of a tensor is ambiguous unless it has one item")
        return number(cast(x.value, BOOL))
    if isinstance(x, Symbolic):
        return x if x.dtype == BOOL else x != 0
    return truth(lists.length(x)) if lists.is_open(x) else bool(x)


def not_(x: Any) -> Any:
    test = truth(x)
    return number(~test.value) if isinstance(test, Symbolic) else not test


def and_(x: Any, other: Block) -> Any:
    return choose(x, other, lambda: x)


def or_(x: Any, other: Block) -> Any:
    return choose(x, lambda: x, other)


def both(x: Any, other: Block) -> Any:
    """``and`` where only the truth of the result matters."""
    return choose(x, other, lambda: False, truth)


def either(x: Any, other: Block) -> Any:
    return choose(x, lambda: True, other, truth)


def choose(condition: Any, then: Block, otherwise: Block, convert: Any = lambda x: x) -> Any:
    """``then() if condition else otherwise()``. An If gives its results after ``convert``."""
    test = truth(condition)
    if not isinstance(test, Symbolic):
        return then() if test else otherwise()
    return _traced(test, lambda: convert(then()), lambda: convert(otherwise()))


def if_(condition: Any, then: Block, otherwise: Block = lambda: None) -> Any:
    return choose(condition, then, otherwise, lambda ending: ending or Exit())


def after(ending: Exit | None, rest: Block) -> Any:
    """Run the ``rest`` of a block unless the statement before it jumped."""
    if ending is None:
        return rest()
    jumped = ending._replace(jumped=True)
    return if_(ending.jumped, lambda: jumped, rest)


def raised(error: Any) -> Any:
    """Mark what a ``raise`` statement raises."""
    error = error() if isinstance(error, type) else error
    if isinstance(error, BaseException):
        vars(error)["is_deliberate"] = True
    return error


def failure_message(error: Exception) -> str | None:
    """What a run says on reaching ``error``; None if the fault is not that of the run."""
    if isinstance(error, ShapeError | TorchError | TorchIndexError):
        return _FOLDER.sub("\n  ", str(error))
    if "is_deliberate" in vars(error) and not isinstance(error, GraphwrightError):
        return str(error) or type(error).__name__
    return None


@dataclass
class _Side:
    graph: Graph
    result: Any
    changes: Changes

    def final(self, place: Place, snapshot: Snapshot) -> Any:
        value = self.changes.places.get(place, snapshot.before(place))
        has_returned = isinstance(self.result, Exit) and self.result.returned is True
        return UNUSED if has_returned and value is UNBOUND else value


def _traced(test: Symbolic, then: Block, otherwise: Block) -> Any:
    """An If; or a Check and one side, if the other can only fail."""
    outer, snapshot = current(), Snapshot(then, otherwise)
    sides: list[_Side] = []
    for block in (then, otherwise):
        graph = Graph(parent=outer.graph)
        try:
            with building(graph, outer.origin), snapshot.watching():
                result = block()
        except Exception as error:
            if (message := failure_message(error)) is None:
                raise
            snapshot.undo()
            for discarded in (graph, *(side.graph for side in sides)):
                discarded.detach()
            op.Check(~test.value if block is then else test.value, message=message)
            break
        sides.append(_Side(graph, result, snapshot.undo()))
    else:
        return _join(test, sides, snapshot)
    return otherwise() if block is then else then()


def _join(test: Symbolic, sides: list[_Side], snapshot: Snapshot) -> Any:
    try:
        result = form_of([side.result for side in sides])
    except Mismatch as reason:
        raise unsupported(f"this result cannot be traced: {reason}") from None
    forms: dict[Place, Form] = {}
    for place in dict.fromkeys(place for side in sides for place in side.changes.places):
        try:
            forms[place] = form_of([side.final(place, snapshot) for side in sides])
        except Mismatch as reason:
            place.drop(str(reason))
    storages = list(dict.fromkeys(storage for side in sides for storage in side.changes.storages))
    initial = [storage.value for storage in storages]
    for side in sides:
        for storage, value in side.changes.storages.items():
            storage.value = value
        with building(side.graph, current().origin):
            outputs = [storage.value for storage in storages] + result.take(side.result)
            for place, form in forms.items():
                outputs += form.take(side.final(place, snapshot))
        side.graph.set_outputs(outputs)
        for storage, value in zip(storages, initial):
            storage.value = value
    values = iter(op.If(test.value, then_branch=sides[0].graph, else_branch=sides[1].graph))
    for storage in storages:
        overwrite(storage, next(values))
    returned = result.build(values)
    for place, form in forms.items():
        place.set(form.build(values))
    return returned


def keep_refusal(error: BaseException | None) -> None:
    """Stop an ``except`` clause from swallowing the tracer's refusal, and so freezing a path."""
    is_refusal = isinstance(error, UnsupportedError) and not isinstance(error, AttributeError)
    if error is not None and is_refusal and tracing.active() is not None:
        raise error
