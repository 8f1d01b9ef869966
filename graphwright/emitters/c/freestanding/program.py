"""From a lowered graph to its statements, its constants and the plan of its arena.

Ordinary ports lie in the arena. State lies with the caller: it is read where it is, and each
new value is stored as soon as nothing reads the old one.
"""

from __future__ import annotations

from dataclasses import dataclass

from graphwright.emitters.c.freestanding import arena
from graphwright.emitters.c.freestanding.functions import Step, arrange
from graphwright.emitters.c.freestanding.steps import add_fences, next_step, write_steps
from graphwright.emitters.c.freestanding.writer import Writer
from graphwright.emitters.c.naming import Naming
from graphwright.emitters.c.scalars import comment
from graphwright.emitters.c.views import View, dense_strides
from graphwright.emitters.names import identifier
from graphwright.ir.graph import Graph


@dataclass(frozen=True)
class Program:
    graph: Graph
    writer: Writer
    inputs: list[View]
    outputs: list[View]
    """A view of each port. The base of one that is state is a pointer which the run sets."""
    buffers: list[arena.Buffer]
    arena_bytes: int
    functions: list[str]
    body: list[str]


def generate(graph: Graph, naming: Naming, *, half: bool) -> Program:
    """Transposing in place is slow, so it is done only where a copy would enlarge the arena."""
    program = _written(graph, Writer(naming, half))
    copies, sums = program.writer.copied_transposes, arena.live_sums(program.buffers)
    steps = set(copies.values())
    enough = 1.1 * max(size for step, size in enumerate(sums) if step not in steps) + 1024
    c = Writer(naming, half)
    c.transposes_in_place = {node for node, step in copies.items() if sums[step] > enough}
    return _written(graph, c) if c.transposes_in_place else program


def _written(graph: Graph, c: Writer) -> Program:
    naming, kept = c.naming, len(graph.state)
    c.names.taken |= {f"{naming.prefix}_{word}" for word in ("run", "step", "reset", "state")}
    ordinary = len(graph.inputs) - kept
    for value in graph.inputs[ordinary:]:
        c.allocate(value)
    c.first_own = kept
    for value in graph.inputs[:ordinary]:
        c.allocate(value)
    inputs = [c.views[value] for value in graph.inputs]
    state = _State(c, graph)

    steps: list[Step] = []

    def finish_step(path: tuple[str, ...]) -> None:
        steps.extend([Step(path, c.lines, c.may_fail)] if c.lines else [])
        c.lines, c.may_fail = [], False

    for node in write_steps(c, graph):
        state.store_ready()
        finish_step(tuple(level.name for level in node.origin.scope))
    next_step(c)
    outputs = []
    for name, value in zip(graph.output_names, graph.outputs[: len(graph.outputs) - kept]):
        view = c.view(value)
        is_placed = view.slot is not None and c.numbers[view.slot] >= kept and view.is_dense
        outputs.append(view if is_placed else c.copied(view, name))
    state.store_rest()
    for view in outputs:
        c.pointer(view)
    add_fences(c, 0)
    finish_step(())

    functions: list[str] = []
    body, buffers = arrange(c, steps, functions), c.buffers[kept:]
    size = arena.plan(buffers)
    return Program(graph, c, inputs, outputs + state.targets, buffers, size, functions, body)


class _State:
    """Stores the new state. Pair ``i`` reads buffer ``i``, which its target may overlap."""

    def __init__(self, c: Writer, graph: Graph) -> None:
        self.c = c
        values = graph.outputs[len(graph.outputs) - len(graph.state) :]
        self.pending = dict(enumerate(values))
        self.targets = [
            View(
                c.names.claim(f"t_next_{identifier(pair.input, 'state')}"),
                None,
                value.dtype,
                value.shape,
                dense_strides(value.shape),
            )
            for pair, value in zip(graph.state, values)
        ]

    def _is_old(self, view: View) -> bool:
        return view.slot is not None and self.c.numbers[view.slot] < len(self.targets)

    def store_ready(self) -> None:
        c = self.c
        for index, value in list(self.pending.items()):
            if value in c.views and not self._is_old(c.views[value]) and not c.holders(index):
                start = len(c.lines)
                c.line(comment("Keep the new state."))
                c.copy(c.views[value], self.targets[index])
                add_fences(c, start)
                c.unread[value] -= 1
                del self.pending[index]

    def store_rest(self) -> None:
        views = {index: self.c.view(value) for index, value in self.pending.items()}
        apart = {
            i: self.c.copied(view) if self._is_old(view) else view for i, view in views.items()
        }
        for index, view in apart.items():
            self.c.copy(view, self.targets[index])
