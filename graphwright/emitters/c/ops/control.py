"""If, Loop and Check as C's own control flow."""

from __future__ import annotations

from collections.abc import Iterable

from graphwright.emitters.c.scalars import is_native
from graphwright.emitters.c.spelling import spelling
from graphwright.emitters.c.steps import running
from graphwright.emitters.c.views import View
from graphwright.emitters.c.writer import Writer
from graphwright.ir.dims import Dim
from graphwright.ir.graph import Node, Value


@spelling("Check")
def emit_check(c: Writer, node: Node) -> None:
    c.require(c.item(node.inputs[0]), node.attrs["message"])


def _has_native_ends(node: Node) -> bool:
    viable = (graph for graph in node.subgraphs if graph.failure is None)
    return all(is_native(value) for graph in viable for value in graph.inputs + graph.outputs)


def _declare_fresh(c: Writer, values: Iterable[Value]) -> dict[Dim, str]:
    """Variables for the sizes of ``values`` that have none yet."""
    return {n: c.declare(n) for value in values for n in value.shape if not c.knows(n)}


def _hand_over(c: Writer, value: Value, target: View, fresh: dict[Dim, str]) -> None:
    """Put ``value`` in an empty slot, and give its sizes to those of the slot that are fresh."""
    c.share(target, c.dense_view(value))
    for size, actual in zip(target.shape, value.shape):
        if size in fresh:
            c.line(f"{fresh[size]} = {c.dim(actual)};")


@spelling("If", supports=_has_native_ends, halves=True)
def emit_if(c: Writer, node: Node) -> None:
    heads = {"then_branch": f"if ({c.item(node.inputs[0])})", "else_branch": "else"}
    fresh = _declare_fresh(c, node.outputs)
    results = [c.slot(y.dtype, y.shape, c.port_names.get(y, "")) for y in node.outputs]
    for name, head in heads.items():
        branch = node.attrs[name]
        with c.block(head):
            if branch.failure is not None:
                c.require("false", branch.failure)
                continue
            with running(c, branch, name.removesuffix("_branch")):
                for value, result in zip(branch.outputs, results):
                    _hand_over(c, value, result, fresh)
    c.views.update(zip(node.outputs, results))


@spelling("Loop", supports=_has_native_ends, halves=True)
def emit_loop(c: Writer, node: Node) -> None:
    """The results' slots hold the carried values between turns, and the rows scanned so far."""
    trips, going, *initial = node.inputs
    body, count = node.attrs["body"], len(initial)
    c.line(f"const int64_t trips = {'INT64_MAX' if trips is None else c.item(trips)};")
    c.line(f"bool going = {'true' if going is None else c.item(going)};")
    c.line("int64_t turn = 0;")
    fresh = _declare_fresh(c, node.outputs)
    results = [c.slot(y.dtype, y.shape, c.port_names.get(y, "")) for y in node.outputs]
    carried, stacks = results[:count], results[count:]
    for size in dict.fromkeys(n for stack in stacks for n in stack.shape if n in fresh):
        c.line(f"{fresh[size]} = 0;")
    for value, result in zip(initial, carried):
        _hand_over(c, value, result, fresh)
    for stack in stacks:
        c.attempt("GW_NEW", f"t[{stack.slot}]", 0)

    with c.block("for (; going && turn < trips; turn++)"):
        for value, item in zip(body.inputs, ("turn", "true")):
            c.line(f"*{c.output(value)} = {item};")
        for value, result in zip(body.inputs[2:], carried):
            for size, actual in zip(value.shape, result.shape):
                c.define(size, c.dim(actual))
            c.views[value] = c.slot(value.dtype, value.shape)
            c.share(c.views[value], result)
        c.release(carried)
        with running(c, body, "loop body"):
            c.line(f"going = {c.item(body.outputs[0])};")
            for value, result in zip(body.outputs[1:], carried):
                _hand_over(c, value, result, fresh)
            for value, stack in zip(body.outputs[1 + count :], stacks):
                _append(c, value, stack, fresh)

    for stack in stacks:
        if stack.shape[0] in fresh:
            c.line(f"{fresh[stack.shape[0]]} = turn;")
    c.views.update(zip(node.outputs, results))


def _append(c: Writer, value: Value, stack: View, fresh: dict[Dim, str]) -> None:
    for size, actual in zip(stack.shape[1:], value.shape):
        if size in fresh:
            now, before = c.dim(actual), fresh[size]
            message = "a scanned value changes its size from {} to {}"
            c.require(f"turn == 0 || {now} == {before}", message, before, now)
            c.line(f"{before} = {now};")
    row = c.dense_view(value)
    size = row.count * row.dtype.itemsize
    c.attempt("gw_append", "&m->arena", f"&t[{stack.slot}]", "turn", c.pointer(row), size)
