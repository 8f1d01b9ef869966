"""A ``for`` over a symbolic number of items, as a Loop.

Python runs the body twice, with unknown indices. If both turns make the same nodes, the first is
the body of a Loop over all items but the last, and what the second reads of it is carried. The
second stays as the last turn, so every variable is right afterwards.
"""

from __future__ import annotations

import dis
import operator
import sys
from collections.abc import Callable, Iterator, Sequence
from types import FrameType
from typing import Any, NoReturn

import torch

from graphwright.frontends.torch.dispatch import frames, joining
from graphwright.frontends.torch.dispatch.explorer import explorer
from graphwright.frontends.torch.dispatch.formulas import Formula, apply
from graphwright.frontends.torch.dispatch.lists import is_only_joined
from graphwright.frontends.torch.dispatch.numbers import for_torch, formula_of, is_symbolic
from graphwright.frontends.torch.dispatch.tensors import Rows, Traced, inner_of
from graphwright.frontends.torch.snapshot import Snapshot
from graphwright.ir import Graph, Node, Value, building, dims, op
from graphwright.ir.builder import current
from graphwright.ir.ops.control import COUNTER_TYPES, with_row_shape
from graphwright.ir.types import INT64
from graphwright.runtime.containers import leaves
from graphwright.runtime.tensors.core.numbers import Symbolic, scalar
from graphwright.runtime.torch import Tensor

_MOST_PEELED = 1
"""So many first turns may differ from the rest, as when a sum starts from 0."""


def counting(start: Any, count: Any, step: Any) -> Iterator[Any]:
    """``count`` integers from ``start``, any of which may be symbolic."""
    frame, tracer = sys._getframe(1), explorer()
    while frames.is_library(frame) and frame.f_back is not None:
        frame = frame.f_back
    place = frames.place_of(frame)
    peeled = tracer.plan.failed_loops[place]
    if peeled > _MOST_PEELED or not (_is_in_for(frame) and tracer.varies(formula_of(count))):
        yield from (start + index * step for index in range(count))
        return
    tracer.loops.add(place)
    for index in range(peeled + 1):
        if count <= index:
            return
        if index < peeled:
            yield start + index * step
    loop = _Loop(frame, start + peeled * step, count - peeled - 1, step)
    yield from loop.turns(start if peeled else None)


def _is_in_for(frame: FrameType) -> bool:
    """Whether a ``for`` statement asks. The list of a comprehension would be out of our sight."""
    code = frame.f_code
    instructions = list(dis.get_instructions(code))
    later = [x for x in instructions if x.offset >= frame.f_lasti]
    if not later or later[0].opname != "FOR_ITER" or code.co_name.startswith("<"):
        return False
    since = (x for x in instructions if x.positions and (x.positions.lineno or 0) >= frame.f_lineno)
    if any(x.argval in ("zip", "islice") for x in since if x.offset < frame.f_lasti):
        return False  # These may end the loop early.
    body = (x.opname for x in later if x.offset < later[0].argval)
    return {"LIST_APPEND", "SET_ADD", "MAP_ADD", "YIELD_VALUE"}.isdisjoint(body)


class _Loop:
    def __init__(self, frame: FrameType, start: Any, trips: Any, step: Any) -> None:
        self._frame, self._builder = frame, current()
        self._start, self._trips, self._step = start, trips, step

    def _refuse(self, cause: str) -> NoReturn:
        raise explorer().refusal(f"this loop over a symbolic size cannot be traced: {cause}")

    def turns(self, passed: Any) -> Iterator[Any]:
        """The two indices. ``passed`` is one that they cannot be."""
        tracer, nodes = explorer(), self._builder.graph.nodes
        indices = [self._unknown(self._start + self._trips * self._step) for _ in range(2)]
        numbers = [Formula.of(Symbolic(index)) for index in indices]
        if passed is not None:
            tracer.paths[-1].facts += [apply(operator.ne, x, formula_of(passed)) for x in numbers]
        mark = dims.watermark(), len(tracer.paths)
        tracer.open_loops.append(mark)
        begin = len(nodes)
        yield for_torch(numbers[0])
        middle = len(nodes)
        self._builder.forget(value for node in nodes[begin:] for value in node.outputs)
        variables = dict(self._frame.f_locals)
        snapshot = Snapshot(variables, tensors=False)
        if not snapshot.is_complete:
            self._refuse("it may read an iterator")
        tracer.measured.clear()
        yield for_torch(numbers[1])
        if tracer.open_loops.pop() != mark or current() is not self._builder:
            self._refuse("it runs side by side with another")
        first, second = nodes[begin:middle], nodes[middle:]
        variables.update(self._frame.f_locals)
        lists = self._grown_lists(snapshot, first, second)
        self._replace(begin, first, second, indices, lists)

    def _unknown(self, number: Any) -> Value:
        value = op.Identity(scalar(formula_of(number).traced(), INT64))
        value.contents = None
        return value

    def _grown_lists(self, snapshot: Snapshot, first: list[Node], second: list[Node]) -> list[Any]:
        """The lists that gain a tensor in each turn. Nothing else may differ but for tensors."""
        twins = {a: b for pair in zip(first, second) for a, b in zip(*(x.outputs for x in pair))}

        def follows(old: Any, new: Any) -> bool:
            if isinstance(old, Traced) and isinstance(new, Traced):
                return twins.get(old.made_as) is new.made_as
            if isinstance(old, slice) and isinstance(new, slice):
                return all(
                    follows(getattr(old, x), getattr(new, x)) for x in ("start", "stop", "step")
                )
            if is_symbolic(old) and is_symbolic(new):
                return formula_of(old) == formula_of(new) or formula_of(new).reads_data
            return old is new or (type(old) is type(new) in (int, float, str) and old == new)

        lists = []
        for where, (old, new) in snapshot.edits().items():
            holder, before, after = snapshot.holder(where), leaves(old), leaves(new)
            if isinstance(holder, list) and len(new) == len(old) + 1 > 1:
                are_tensors = all(isinstance(x, Traced) for x in new)
                if not are_tensors or id(holder) in explorer().measured or not follows(*new[-2:]):
                    self._refuse("a list gains something other than one tensor in each turn")
                if len({x.made_as for x in new}) < len(new) or any(map(operator.is_not, old, new)):
                    self._refuse("a list holds one tensor twice")
                if not is_only_joined(holder, self._frame):
                    self._refuse("a list that it fills is reordered, indexed or shared")
                lists.append(holder)
            elif len(before) != len(after) or not all(map(follows, before, after)):
                self._refuse("a Python value changes from turn to turn")
        return lists

    def _replace(
        self,
        begin: int,
        first: list[Node],
        second: list[Node],
        indices: Sequence[Value],
        lists: Sequence[list[Any]],
    ) -> None:
        """Put a Loop where the first turn is."""
        graph = self._builder.graph
        reads, carried = self._match(first, second, indices)
        body = Graph(parent=graph)
        counter, going = (body.add_input("", type_) for type_ in COUNTER_TYPES)
        inner = {later: body.add_input("", initial.type) for later, initial in carried.items()}
        del graph.nodes[begin:]
        with building(body, self._builder.origin):
            step, start = (formula_of(x).traced() for x in (self._step, self._start))
            inner[indices[1]] = (Symbolic(counter) * step + start).value
            for node, pairs in zip(first, reads):
                joining.redirect(node, [inner.get(b, a) for a, b in pairs])
            joining.move(first, body)
            rows = [inner_of(items[-2]).value for items in lists]
        if any(dims.depends_on_data(size) for row in rows for size in row.shape):
            self._refuse("the tensors in a list may differ in size")
        body.set_outputs([going, *carried, *rows])
        trips = scalar(formula_of(self._trips).traced(), INT64)
        results = op.Loop(trips, None, *carried.values(), body=body)
        finals = dict(zip(carried, results))
        for items, row, stack in zip(lists, rows, results[len(carried) :]):
            items[-2] = Rows.of_stack(Tensor.from_value(with_row_shape(stack, row)), items[-1])
        for node, pairs in zip(second, reads):
            joining.redirect(node, [finals.get(b, b) for _, b in pairs])
        graph.nodes += second

    def _match(
        self, first: list[Node], second: list[Node], indices: Sequence[Value]
    ) -> tuple[list[list[joining.Pair]], dict[Value, Value]]:
        """What each node reads in the two turns, and the first value of each that is carried."""
        forms = [(joining.form_of(a), joining.form_of(b)) for a, b in zip(first, second)]
        if len(first) != len(second) or any(a[0] != b[0] for a, b in forms):
            self._refuse("its turns do different work")
        twins = {a: b for pair in zip(first, second) for a, b in zip(*(x.outputs for x in pair))}
        reads = [list(zip(a[1], b[1])) for a, b in forms]
        carried: dict[Value, Value] = {}
        for a, b in (pair for pairs in reads for pair in pairs):
            if a in twins or a is indices[0] or b not in twins:
                fits = b is (indices[1] if a is indices[0] else twins.get(a, a))
            else:
                fits = carried.setdefault(b, a) is a and a.type == b.type
            if not fits:
                self._refuse("what one turn passes to the next changes its type or its place")
        return reads, carried


def joined_rows(name: str, tensors: Sequence[Any], dim: int = 0) -> Any:
    """``torch.stack`` or ``torch.cat`` of a list in which some items stand for a Loop's rows."""
    axis = dim % (tensors[-1].dim() + (name == "stack"))
    part: Callable[[Any], Any] = (lambda x: x.unsqueeze(axis)) if name == "stack" else (lambda x: x)

    def of_rows(rows: Rows) -> Any:
        stacked = rows.stack.movedim(0, axis)
        return stacked if name == "stack" else stacked.flatten(axis, axis + 1)

    return torch.cat([of_rows(x) if isinstance(x, Rows) else part(x) for x in tensors], axis)
