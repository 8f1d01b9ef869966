"""If and Loop, and the functions that build them from Python callables."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from graphwright.errors import ShapeError
from graphwright.ir import dims
from graphwright.ir.builder import as_value, op, subgraph
from graphwright.ir.graph import Graph, Value
from graphwright.ir.infer import infer
from graphwright.ir.registry import primitive
from graphwright.ir.types import (
    BOOL,
    INT64,
    Array,
    TensorType,
    Type,
    hide_inner_sizes,
    join,
    map_dims,
    tensor_of,
)

COUNTER_TYPES = (TensorType(INT64, ()), TensorType(BOOL, ()))


@primitive("Check", types=lambda *_, **__: [], outputs=0, effect=True, axes=())
def check_condition(condition: Array, *, message: str) -> tuple[()]:
    """Stops the run unless the one-item ``condition`` holds."""
    if not condition.item():
        raise ValueError(message)
    return ()


def failure_cause(error: str) -> str:
    """The message for a branch whose shapes cannot fit, without the types of the operands."""
    return error.rpartition(": ")[2]


def _if_types(_: Value, *, then_branch: Graph, else_branch: Graph) -> list[Type]:
    since = dims.watermark()
    for graph in (then_branch, else_branch):
        try:
            graph.failure = None
            infer(graph)
        except ShapeError as error:
            graph.failure = str(error)
    viable = [graph.outputs for graph in (then_branch, else_branch) if graph.failure is None]
    if not viable:
        raise ShapeError(f"neither branch can run: {then_branch.failure}")
    if len(then_branch.outputs) != len(else_branch.outputs):
        raise ShapeError("the branches give different numbers of results")
    return hide_inner_sizes([join(a.type, b.type) for a, b in zip(viable[0], viable[-1])], since)


@primitive(
    "If", types=_if_types, outputs=lambda _, then_branch, **__: len(then_branch.outputs), exact=True
)
def run_if(condition: Array, *, then_branch: Any, else_branch: Any) -> list[Any]:
    return then_branch() if condition.item() else else_branch()


def branch(
    condition: Value, then: Callable[[], Sequence[Any]], otherwise: Callable[[], Sequence[Any]]
) -> list[Value]:
    """The results of one of two callables.

    No If is built when the condition is known, or when one side's shapes cannot fit.
    """
    if condition.scalar is not None:
        return [as_value(result) for result in (then if condition.scalar else otherwise)()]
    graphs: list[Graph] = []
    for side, other in ((then, otherwise), (otherwise, then)):
        try:
            graphs.append(subgraph([], side))
        except ShapeError as error:
            for graph in graphs:
                graph.detach()
            op.Check(~condition if side is then else condition, message=failure_cause(str(error)))
            return [as_value(result) for result in other()]
    return op.If(condition, then_branch=graphs[0], else_branch=graphs[1])


def _widen(carried: list[Type], body: Graph, since: int) -> list[Type] | None:
    """Types that also hold what ``body`` passes on to the next turn; None if these do."""
    if len(body.outputs) <= len(carried):
        raise ShapeError("the body does not return every carried value")

    def outline(type_: Type) -> Type:
        return map_dims(type_, lambda d: -1 if dims.depends_on_data(d, since) else d)

    wider = [join(old, new.type) for old, new in zip(carried, body.outputs[1:])]
    return None if list(map(outline, wider)) == list(map(outline, carried)) else wider


def _loop_types(
    trips: Value | None, going: Value | None, *initial: Value, body: Graph
) -> list[Type]:
    if len(body.inputs) != len(initial) + 2:
        raise ShapeError("the body does not take every carried value")
    since = dims.watermark()
    wider: list[Type] | None = [value.type for value in initial]
    while wider is not None:
        carried = wider
        for value, type_ in zip(body.inputs[2:], carried):
            value.type = type_
        infer(body)
        wider = _widen(carried, body, since)
    count: dims.Dim = dims.fresh()
    if trips is not None and trips.dims and is_counted(going, body):
        count = dims.maximum(trips.dims[0], 0)

    def row_size(size: dims.Dim) -> dims.Dim:
        """After no trips, a size that is not fixed is 0, whatever it would have been."""
        return size if isinstance(size, int) or dims.at_least(count, 1) else dims.fresh()

    stacked: list[Type] = [
        TensorType(value.dtype, (count, *map(row_size, value.shape)) if value.has_rank else None)
        for value in body.outputs[1 + len(initial) :]
    ]
    return hide_inner_sizes(carried + stacked, since)


def is_counted(going: Value | None, body: Graph) -> bool:
    """Whether only its number of trips ends a Loop."""
    passed_on = body.outputs[0]
    never_stops = passed_on is body.inputs[1] or bool(passed_on.scalar)
    return never_stops and (going is None or bool(going.scalar))


def _empty_shapes(*operands: Any, body: Graph, **_: Any) -> dict[str, Any]:
    shapes = (tensor_of(value.type).shape or () for value in body.outputs[len(operands) - 1 :])
    return {"empty_shapes": tuple(tuple(n if isinstance(n, int) else 0 for n in s) for s in shapes)}


@primitive(
    "Loop",
    types=lambda *operands, body, **_: _loop_types(*operands, body=body),
    outputs=lambda *_, body, **__: len(body.outputs) - 1,
    normalize=_empty_shapes,
    exact=True,
)
def run_loop(
    trips: Array | None = None,
    going: Array | None = None,
    *carried: Any,
    body: Any,
    empty_shapes: tuple[tuple[int, ...], ...] = (),
) -> list[Any]:
    """ONNX's Loop: ``body(index, going, *carried)`` gives ``(going, *carried, *scanned)``.

    The body's condition is always obeyed. Each scanned value is stacked along a new first axis;
    after no trips at all, the rest of its shape comes from ``empty_shapes``.
    """
    going = np.array(True) if going is None else going.reshape(())
    rows = []
    for index in itertools.count() if trips is None else range(trips.item()):
        if not going:
            break
        going, *results = body(np.array(index, np.int64), going, *carried)
        going, carried = going.reshape(()), tuple(results[: len(carried)])
        rows.append(results[len(carried) :])
    if not rows:
        return [*carried, *(np.zeros((0, *shape)) for shape in empty_shapes)]
    return [*carried, *map(np.stack, zip(*rows))]


def loop(
    trips: Any, going: Any, initial: Sequence[Any], body: Callable[..., Sequence[Any]]
) -> list[Value]:
    """A Loop over ``body``, which is traced again with wider types until they hold every turn."""
    values = [as_value(value) for value in initial]
    since = dims.watermark()
    carried = [value.type for value in values]
    while True:
        graph = subgraph([*COUNTER_TYPES, *carried], body)
        wider = _widen(carried, graph, since)
        if wider is None:
            return op.Loop(trips, going, *values, body=graph)
        graph.detach()
        carried = wider


def with_row_shape(stack: Value, row: Value) -> Value:
    """What a Loop stacked, with the sizes of ``row`` even after no trips, if those are known."""
    if not row.has_rank or any(map(dims.depends_on_data, row.shape)):
        return stack
    return op.Reshape(stack, [stack.shape[0], *row.shape])
