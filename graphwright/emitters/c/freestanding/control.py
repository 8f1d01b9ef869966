"""If, Loop and Check as C's own control flow."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from graphwright.emitters.c.freestanding.indexing import part
from graphwright.emitters.c.freestanding.spelling import is_fixed, spelling
from graphwright.emitters.c.freestanding.steps import add_fences, next_step, write_steps
from graphwright.emitters.c.freestanding.writer import Writer, count, scaled
from graphwright.emitters.c.scalars import comment
from graphwright.ir.graph import Graph, Node
from graphwright.ir.ops.control import is_counted


@spelling("Check", strided=True)
def emit_check(c: Writer, node: Node) -> None:
    c.line(comment(node.attrs["message"]))
    c.require(c.item(node.inputs[0]), "CHECK_FAILED")


def _has_fixed_ends(node: Node) -> bool:
    viable = (graph for graph in node.subgraphs if graph.failure is None)
    return all(is_fixed(value) for graph in viable for value in graph.inputs + graph.outputs)


@contextmanager
def _inside(c: Writer, graph: Graph) -> Iterator[None]:
    """Write a subgraph's nodes. The block is the step that takes its results."""
    outer = c.first_own, c.subject
    c.first_own = len(c.buffers)
    for _ in write_steps(c, graph):
        pass
    c.first_own, c.subject = outer
    next_step(c)
    start = len(c.lines)
    yield
    add_fences(c, start)


@spelling("If", supports=_has_fixed_ends, halves=True, strided=True)
def emit_if(c: Writer, node: Node) -> None:
    heads = {"then_branch": f"if ({c.item(node.inputs[0])})", "else_branch": "else"}
    results = [c.allocate(y) for y in node.outputs]
    c.line("GW_FENCE();")
    for name, head in heads.items():
        branch = node.attrs[name]
        with c.block(head):
            c.line("GW_FENCE();")
            if branch.failure is not None:
                c.line(comment(branch.failure))
                c.require("0", "CHECK_FAILED")
                continue
            with _inside(c, branch):
                for value, result in zip(branch.outputs, results):
                    c.copy(c.view(value), result)


def _has_fixed_stacks(node: Node) -> bool:
    body = node.attrs["body"]
    has_stacks = len(node.outputs) > len(node.inputs) - 2
    return _has_fixed_ends(node) and (not has_stacks or is_counted(node.inputs[1], body))


@spelling("Loop", supports=_has_fixed_stacks, halves=True, strided=True)
def emit_loop(c: Writer, node: Node) -> None:
    """The results hold the carried values between turns, and the rows scanned so far."""
    trips, going, *initial = node.inputs
    body = node.attrs["body"]
    results = [c.allocate(y) for y in node.outputs]
    carried, stacks = results[: len(initial)], results[len(initial) :]
    turn, proceeds = (c.allocate(value) for value in body.inputs[:2])
    for value, first, result in zip(body.inputs[2:], initial, carried):
        c.copy(c.view(first), result)
        c.alias(value, result)
    c.line(f"{c.at(proceeds)} = {1 if going is None else c.item(going)};\nGW_FENCE();")
    outer, began = len(c.buffers), c.step
    next_step(c)
    counter = c.at(turn)
    tests = [c.at(proceeds)] + ([] if trips is None else [f"{counter} < {c.item(trips)}"])
    with c.block(f"for ({counter} = 0; {' && '.join(tests)}; {counter}++)"):
        c.line("GW_FENCE();")
        with _inside(c, body):
            for value, stack in zip(body.outputs[1 + len(initial) :], stacks):
                row, source = part(stack, 1), c.view(value)
                with c.offsets(row, source) as (write, read):
                    write += scaled(f"(int){counter}", count(row.shape))
                    c.line(f"{c.at(row, write)} = {c.at(source, read)};")
            targets = [proceeds, *carried]
            views = [
                c.view(x).reshaped(y.shape) or c.view(x) for x, y in zip(body.outputs, targets)
            ]
            slots = {target.slot for target in targets}
            moves = [(view, target) for view, target in zip(views, targets) if view != target]
            # What one carried value hands to another is set aside before either is overwritten.
            for view, target in [(c.copied(x) if x.slot in slots else x, y) for x, y in moves]:
                c.copy(view, target)
        c.line("GW_FENCE();")
    for slot, buffer in enumerate(c.buffers[:outer]):
        if buffer.last > began or buffer.name in {result.slot for result in results}:
            c.touch(slot)  # The next turn reads it again.
