"""If and Loop as IF and WHILE, whose subgraphs are handed every outer tensor that they read."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from graphwright.emitters.tflite.model import Tensor
from graphwright.emitters.tflite.writer import Writer, spelling
from graphwright.errors import UnsupportedError
from graphwright.ir import Graph, Node, Value, dims
from graphwright.ir.ops.control import failure_cause, is_counted
from graphwright.ir.types import BOOL, INT32, INT64


def set_outputs(w: Writer, results: Sequence[Tensor]) -> None:
    """Each output gets a computed tensor of its own."""
    for y in results:
        is_own = y in w.producers and y not in w.subgraph.outputs
        w.subgraph.outputs.append(y if is_own else w.copy(y))


def _defer_preparation(w: Writer, flag: Tensor) -> None:
    """LiteRT prepares a subgraph that may never run, up to its first result of unknown size.

    With such a result at the start, sizes that suit only the other branch do no harm.
    """
    result = w.add("WHERE", [w.reshaped(flag, [1])], Tensor(INT64, (1, 1), (0,)))
    w.producers[result].effect = True


def _has_effect(inner: Writer) -> bool:
    return any(operator.effect for operator in inner.subgraph.operators)


def _write_branch(w: Writer, graph: Graph, node: Node) -> None:
    shapes = (x.shape for inner in graph.walk() for x in inner.operands if x.has_rank)
    if graph.failure or not all(isinstance(size, int) for shape in shapes for size in shape):
        assert w.outer is not None
        _defer_preparation(w, w.capture(w.outer.tensor(node.inputs[0])))
    if graph.failure is None:
        w.write_nodes(graph)
        set_outputs(w, [w.tensor(y) for y in graph.outputs])
    else:
        w.require(w.tensor(np.False_), failure_cause(graph.failure))
        set_outputs(w, [w.tensor(np.zeros(1, y.dtype)) for y in node.outputs])


@spelling("If")
def branch(w: Writer, node: Node) -> None:
    sides = w.nested("then"), w.nested("else")
    for side, key in zip(sides, ("then_branch", "else_branch")):
        _write_branch(side, node.attrs[key], node)
    outer = list(sides[0].captured | sides[1].captured)
    for side in sides:
        side.subgraph.inputs = list(map(side.capture, outer))
    indices = {"ThenSubgraphIndex": sides[0].subgraph, "ElseSubgraphIndex": sides[1].subgraph}
    w.add("IF", [node.inputs[0], *outer], *node.outputs, **indices)
    w.subgraph.operators[-1].effect = any(map(_has_effect, sides))


@spelling("Loop", supports=lambda node: all(y.has_rank for y in node.outputs))
def loop(w: Writer, node: Node) -> None:
    """The WHILE carries the index, the condition, the values, the stacks and the outer tensors.

    A stack is made whole at the start if the number of trips is known, and otherwise grows from
    one spare row, since WHILE cannot carry an empty tensor.
    """
    (trips, going, *initial), graph = node.inputs, node.attrs["body"]
    rows = graph.outputs[1 + len(initial) :]
    count = dims.maximum(trips.dims[0], 0) if trips and trips.dims else None
    count = count if is_counted(going, graph) else None
    stacks = [_first_stack(w, row, 1 if count is None else count) for row in rows]
    limit = w.reshaped(trips, []) if trips else None
    first = [np.int64(0), w.reshaped(going, []) if going else np.True_, *initial, *stacks]

    body = w.nested("body")
    inputs = [body.define(x) for x in graph.inputs]
    index = inputs[0]
    old = [body.blank(x.dtype, [dims.fresh() if count is None else count, *x.shape]) for x in rows]
    body.write_nodes(graph)
    results = [body.same("ADD", index, np.int64(1)), body.reshaped(graph.outputs[0], [])]
    results += map(body.tensor, graph.outputs[1 : 1 + len(initial)])
    for stack, row in zip(old, rows):
        layer = body.reshaped(row, [1, *row.shape])
        if count is None:
            results.append(body.add("CONCATENATION", [stack, layer], stack.like(row.dtype), Axis=0))
        else:
            place = [body.reshaped(body.cast(index, INT32), [1]), *[body.size(0)] * row.rank]
            results.append(body.same("DYNAMIC_UPDATE_SLICE", stack, layer, body.joined(place)))
    set_outputs(body, results)
    if limit:
        body.capture(limit)
    outer, passed = list(body.captured), list(body.captured.values())
    body.subgraph.inputs = [*inputs, *old, *passed]
    body.subgraph.outputs += passed

    test = w.nested("condition")
    test.subgraph.inputs = given = [x.like(x.dtype, x.quantization) for x in body.subgraph.inputs]
    goes_on = given[1]
    if limit:
        bound = given[len(first) + outer.index(limit)] if limit in outer else limit
        goes_on = test.same(
            "LOGICAL_AND", test.add("LESS", [given[0], bound], Tensor(BOOL, ())), goes_on
        )
    set_outputs(test, [goes_on])

    starts = [w.tensor(x) for x in first]
    starts = [
        x if x.data is None and x not in starts[:i] + outer else w.copy(x)
        for i, x in enumerate(starts)
    ]
    grown = [stack.like(stack.dtype) for stack in old] if count is None else []
    whole = node.outputs[: len(node.outputs) - len(grown)]
    outputs: list[Value | Tensor] = [
        Tensor(INT64, ()),
        Tensor(BOOL, ()),
        *whole,
        *grown,
        *(x.like(x.dtype) for x in outer),
    ]
    indices = {"CondSubgraphIndex": test.subgraph, "BodySubgraphIndex": body.subgraph}
    w.add("WHILE", [*starts, *outer], *outputs, **indices)
    w.subgraph.operators[-1].effect = _has_effect(body)
    for stack, y in zip(grown, node.outputs[len(whole) :]):
        bounds = w.vector([1] + [0] * (y.rank - 1)), w.vector([-1] * y.rank)
        w.add("SLICE", [stack, *bounds], y)


def _first_stack(w: Writer, row: Value, length: dims.Dim) -> Tensor:
    if not all(map(w.knows, row.shape)):
        raise UnsupportedError(
            f"TFLite cannot stack the results of a loop whose sizes are found inside it: {row.type}"
        )
    shape = [length, *row.shape]
    return w.cast(
        w.add("FILL", [w.vector(shape), np.float32(0)], w.blank(np.dtype("f4"), shape)), row.dtype
    )
