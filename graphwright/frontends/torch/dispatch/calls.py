"""Calling a function once for each path through it, and joining the paths into one result."""

from __future__ import annotations

import dis
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, cast

from torch.utils import _pytree as pytree

from graphwright.errors import GraphwrightError, UnsupportedError
from graphwright.frontends.torch.aten.numbers import require
from graphwright.frontends.torch.dispatch import joining
from graphwright.frontends.torch.dispatch.explorer import (
    Decision,
    Path,
    Refusal,
    Restart,
    active,
    explorer,
)
from graphwright.frontends.torch.dispatch.formulas import Formula
from graphwright.frontends.torch.dispatch.merging import RESULT, Failure, Merger, Side, condition
from graphwright.frontends.torch.dispatch.results import Part, Unjoinable
from graphwright.frontends.torch.dispatch.tensors import Traced
from graphwright.frontends.torch.snapshot import Snapshot
from graphwright.ir import Graph, UnknownRank, building, dims
from graphwright.ir.builder import current
from graphwright.runtime.tensors.core import tracing

_MOST_PATHS = 64
_MOST_REPEATS = 12
"""How deep the Ifs for the turns of one ``while`` are nested."""
_MOST_OPS = 40_000
"""Once the other sides of branches have taken so many ops, no more are traced."""


def call_each_way(function: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    """What the function returns. Other threads, which are not being traced, just call it."""
    if active.get() is None:
        return function(*args, **kwargs)
    return Call(function, args, kwargs).result()


class Call:
    """One call by the model, or with ``is_root`` the call of the model, which returns values."""

    def __init__(
        self,
        function: Callable[..., Any],
        args: Sequence[Any],
        kwargs: Mapping[str, Any],
        is_root: bool = False,
    ) -> None:
        self._call = lambda: function(*args, **kwargs)
        self._code = None if is_root else function.__code__
        self._explorer, self._outer, self._since = explorer(), current(), dims.watermark()
        self._trace = cast("tracing.Trace", tracing.active())
        self._snapshot = Snapshot((function, args, kwargs), tensors=False)
        self._sizes, self._calls = self._explorer.sizes, self._trace.calls
        given = (x for x in pytree.tree_leaves((args, kwargs)) if isinstance(x, Traced))
        self._near = [x.last_value for x in given if x.last_value is not None]
        self._count = 0

    def result(self) -> Any:
        side = self._explore([])
        self._explorer.sizes = side.sizes
        if side.failure is not None and side.path.decisions:
            raise Refusal(side.failure.error, side.failure.is_models)
        joining.move(side.graph.nodes, self._outer.graph)
        self._outer.notice(value for node in side.graph.nodes for value in node.outputs)
        self._trace.calls = side.calls
        if side.failure is not None:
            error, is_models, is_raised = side.failure
            raise error if is_raised else Refusal(error, is_models)  # The model may catch its own.
        if self._code is not None:
            self._explorer.paths[-1].facts += side.path.facts
            self._explorer.settle()
        for storage, value in side.writes.items():
            self._trace.writes.append((storage, storage.value))
            storage.value = value
        trees = {key: part.rebuilt() for key, part in side.parts.items()}
        returned = trees.pop(RESULT)
        for where, tree in trees.items():
            self._snapshot.edit(where, tree)  # type: ignore[arg-type]
        return returned

    def _explore(self, forced: list[Decision]) -> Side:
        """Every path that starts with these decisions."""
        side = self._run(forced)
        decisions = side.path.decisions
        if decisions and side.failure is not None and not (forced or side.failure.is_models):
            raise Refusal(side.failure.error)
        if decisions and self._code is not None and not self._snapshot.is_complete:
            self._explorer.plan.passed.update((self._code, x.place) for x in decisions)
            raise Restart
        for depth in reversed(range(len(forced), len(decisions))):
            flipped = replace(decisions[depth], outcome=not decisions[depth].outcome)
            repeats = sum(x.place == flipped.place for x in decisions[:depth])
            has_room = self._count < _MOST_PATHS and self._explorer.further_ops < _MOST_OPS
            if has_room and repeats < _MOST_REPEATS:
                other = self._explore([*decisions[:depth], flipped])
            else:
                cause = "the model has too many paths to trace them all"
                other = Side(Graph(), side.path, side.sizes, Failure(UnsupportedError(cause)))
            side = self._joined(side, other, depth, is_main=not forced)
        return side

    def _run(self, forced: list[Decision]) -> Side:
        explorer, trace = self._explorer, self._trace
        self._count += 1
        explorer.sizes, trace.calls = self._sizes.copy(), self._calls.copy()
        side = Side(Graph(parent=self._outer.graph), Path(self._code, forced), explorer.sizes)
        start, loops = len(trace.writes), len(explorer.open_loops)
        with self._on(side):
            try:
                try:
                    side.parts[RESULT] = Part(self._call())
                finally:
                    if explorer.signal is not None:
                        raise explorer.signal
                if len(explorer.open_loops) > loops:
                    raise explorer.refusal("a loop over a symbolic size is left before its end")
                if side.path.decisions:
                    self._record(side)
            except Refusal as refusal:
                side.failure, explorer.signal = Failure(refusal.error, refusal.is_models), None
            except Exception as error:
                side.failure = Failure(error, _is_raised_on_purpose(error), is_raised=True)
        del explorer.open_loops[loops:]
        side.sizes, side.calls = explorer.sizes, trace.calls
        if side.path.decisions:
            while len(trace.writes) > start:
                storage, before = trace.writes.pop()
                if storage.born < self._since:
                    if self._code is not None:
                        side.writes.setdefault(storage, storage.value)
                    storage.value = before
            self._snapshot.restore()
        return side

    @contextmanager
    def _on(self, side: Side) -> Iterator[None]:
        top = self._trace.graph
        self._trace.graph = side.graph if self._code is None else top
        self._explorer.paths.append(side.path)
        try:
            with building(side.graph, self._outer.origin, self._near):
                yield
        finally:
            self._explorer.paths.pop()
            self._trace.graph = top

    def _record(self, side: Side) -> None:
        """Take what the path leaves. After the model's own call, only its result matters."""
        for where, (old, new) in self._snapshot.edits().items() if self._code else ():
            side.parts[where] = Part(new, old)
        for part in side.parts.values():
            part.flatten(self._snapshot.reached)

    def _joined(self, first: Side, second: Side, depth: int, is_main: bool) -> Side:
        """The two sides of the decision at ``depth``, as one."""
        if first.failure is not None and second.failure is not None:
            return second if first.failure.is_models and not second.failure.is_models else first
        if first.failure is not None or second.failure is not None:
            kept, lost = (second, first) if first.failure else (first, second)
            return self._checked(kept, lost, depth, is_main)
        decision = first.path.decisions[depth]
        try:
            return self._merged(first, second, depth)
        except (Unjoinable, GraphwrightError, UnknownRank) as error:
            if self._code is not None:
                self._explorer.plan.passed.add((self._code, decision.place))
            elif decision.truth.reads_data:
                raise Refusal(UnsupportedError(f"{error}{decision.place.quoted}")) from None
            else:
                self._explorer.plan.abandoned[decision.key] = str(error)
            raise Restart from None

    def _checked(self, kept: Side, lost: Side, depth: int, is_main: bool) -> Side:
        """The side that can be had, with a check that a run takes it."""
        assert lost.failure is not None
        lost.graph.detach()
        decision, failure = kept.path.decisions[depth], lost.failure
        truth, cause = decision.truth, str(failure.error).strip().partition("\n")[0][:300]
        if truth.reads_data and not failure.is_models:
            raise Refusal(UnsupportedError(f"{cause}{decision.place.quoted}"))
        facts, self._explorer.sizes = self._facts(kept, depth), self._sizes
        if failure.is_models and self._explorer.excludes_only_empty(truth, facts):
            return kept  # torch has no result for these empty inputs, so none can be wrong.
        if is_main and failure.is_models:
            self._explorer.refuse_pinned(truth, facts, decision.place)
        message = str(decision.place)
        if not failure.is_models:
            message = self._explorer.lost(truth, facts, decision.place)
        message += f" needs {truth}" * (not truth.reads_data) + f": {cause}" * bool(cause)
        nodes, count = kept.graph.nodes, len(kept.graph.nodes)
        with building(kept.graph, self._outer.origin):
            require(condition(truth, self._near), message)
            self._explorer.note_check(truth)
        # The check goes as early as it can, ahead of the work that relies on it.
        added = nodes[count:]
        del nodes[count:]
        makers = {value.producer for node in added for value in node.operands}
        place = max((index + 1 for index, node in enumerate(nodes) if node in makers), default=0)
        nodes[place:place] = added
        return kept

    def _facts(self, side: Side, depth: int) -> list[Formula]:
        """What is known before the decision at ``depth``."""
        return self._explorer.facts + [x.truth for x in side.path.decisions[:depth]]

    def _merged(self, first: Side, second: Side, depth: int) -> Side:
        for key in first.parts.keys() ^ second.parts.keys():
            has, lacks = (first, second) if key in first.parts else (second, first)
            lacks.parts[key] = has.parts[key].unassigned(self._snapshot.reached)
        if any(part.outline != second.parts[key].outline for key, part in first.parts.items()):
            raise Unjoinable("the two sides of the branch give different kinds of result")
        merged = Graph(parent=self._outer.graph)
        first.graph.parent = second.graph.parent = merged
        with building(merged, self._outer.origin, self._near):
            Merger(first, second, depth, self._facts(first, depth), self._near, self._since).merge()
        first.graph, first.calls = merged, first.calls | second.calls
        first.path.facts = [fact for fact in first.path.facts if fact in second.path.facts]
        return first


def _is_raised_on_purpose(error: Exception) -> bool:
    """Whether a ``raise`` or an ``assert`` of the model or of torch's Python made the error."""
    last = error.__traceback__
    while last is not None and last.tb_next is not None:
        last = last.tb_next
    if last is None or isinstance(error, GraphwrightError | TypeError | AttributeError):
        return False
    is_raised = dis.opname[last.tb_frame.f_code.co_code[last.tb_lasti]] == "RAISE_VARARGS"
    return is_raised or isinstance(error, ZeroDivisionError)
