"""Answering the model's tests of sizes and of data, on one path through its code at a time.

Where both answers are possible, the function that asks is called again for each (``calls``). The
trace starts over whenever it learns of such a function, which a ``Plan`` remembers.
"""

from __future__ import annotations

import operator
from collections import Counter
from collections.abc import Hashable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from types import CodeType, FrameType, FunctionType
from typing import Any

from graphwright.errors import UnsupportedError
from graphwright.frontends.torch.aten.numbers import require
from graphwright.frontends.torch.dispatch import frames
from graphwright.frontends.torch.dispatch.formulas import Formula, apply
from graphwright.frontends.torch.dispatch.frames import Place
from graphwright.frontends.torch.dispatch.solving import Example, holds, proved, solve
from graphwright.frontends.torch.limits import BRANCH, FIXED, FixedSizeError
from graphwright.ir import Node, dims
from graphwright.ir.builder import current

_FEW_VALUES = 4
"""A size with no more values than this, such as ``n % 2``, is a branch where Python needs it."""
_MOST_TESTS = 500
_EXTREMES = frozenset({"min", "max"})
_CONVERTERS = frozenset({"int", "float", "len", "math", "range"})


class Signal(BaseException):
    """It passes the model's ``except Exception``, and is kept in case of a bare ``except``."""

    def __init__(self) -> None:
        if (tracer := active.get()) is not None and tracer.signal is None:
            tracer.signal = self


class Restart(Signal):
    """The plan has changed."""


class Refusal(Signal):
    """A path cannot be traced. It ``is_models`` if torch fails there too."""

    def __init__(self, error: Exception, is_models: bool = False) -> None:
        super().__init__()
        self.error, self.is_models = error, is_models


@dataclass
class Plan:
    """What the attempts so far have learnt."""

    functions: dict[CodeType, FunctionType] = field(default_factory=dict)
    """Those that are called once for each path through them."""
    passed: set[tuple[CodeType, Place]] = field(default_factory=set)
    """A test whose sides cannot be joined when this function returns is left to its caller."""
    abandoned: dict[Hashable, str] = field(default_factory=dict)
    """The tests whose sides cannot be joined at all, and why."""
    namespaces: dict[int, dict[str, Any]] = field(default_factory=dict)
    """The globals of code that passes sizes to ``int``, ``max`` and their like."""
    failed_loops: Counter[Place] = field(default_factory=Counter)
    """How often each ``for`` has not become a Loop."""
    whole: set[CodeType] = field(default_factory=set)
    """The functions inside which the graph will be cut, and which are thus called only once."""


@dataclass(frozen=True)
class Decision:
    """A test that could have gone either way. ``truth`` holds on the side that was taken."""

    truth: Formula
    outcome: bool
    place: Place

    @property
    def test(self) -> Formula:
        return self.truth if self.outcome else self.truth.negated()

    @property
    def key(self) -> Hashable:
        """The same for this test in every attempt, in which fresh symbols have other names."""
        is_lasting = not (self.truth.reads_data or any(map(dims.is_fresh, self.truth.symbols)))
        return self.place, self.test if is_lasting else None


@dataclass
class Path:
    """One way through a call of ``code``, whose first tests get the ``forced`` outcomes."""

    code: CodeType | None
    forced: list[Decision]
    decisions: list[Decision] = field(default_factory=list)
    facts: list[Formula] = field(default_factory=list)


class Explorer:
    """The state of one attempt. ``axes`` describes each named size of the inputs."""

    def __init__(
        self, plan: Plan, sizes: Example, axes: Mapping[str, str], entry: CodeType, forward: Any
    ) -> None:
        self.plan, self.sizes, self.axes = plan, sizes, axes
        self._entry, self._forward = entry, forward
        self.paths: list[Path] = []
        self.signal: Signal | None = None
        self.further_ops = 0
        """How many ops have been traced on the other sides of branches."""
        self._decompositions = 0
        self.checks: dict[Node, Formula] = {}
        self.loops: set[Place] = set()
        self.open_loops: list[tuple[int, int]] = []
        """For each loop that is running, the watermark and the number of paths at its start."""
        self.measured: set[int] = set()
        """The ``id`` of each list whose length the model has asked for."""
        self._unpinned: set[Formula] = set()

    @property
    def facts(self) -> list[Formula]:
        return [fact for path in self.paths for fact in path.facts]

    def _frames(self) -> list[FrameType]:
        stack = frames.callers(self._entry)
        return [frame for frame in stack if not frames.is_library(frame) or frames.is_layer(frame)]

    @property
    def place(self) -> Place:
        """The innermost line of the model's own code, or failing that of torch's layers."""
        stack = self._frames() or list(frames.callers(self._entry))
        return frames.place_of(next((x for x in stack if not frames.is_library(x)), stack[0]))

    def refusal(self, cause: str) -> Refusal:
        return Refusal(UnsupportedError(cause + self.place.quoted))

    def decide(self, test: Formula) -> bool:
        """The outcome of a test on this path."""
        facts = self.facts
        if (known := proved(test, facts)) is not None:
            return known
        self.keep_symbolic(_EXTREMES)
        outcome = not test.reads_data and holds([test], self.sizes)
        truth, place = test if outcome else test.negated(), self.place
        is_moot = self._decompositions and self.excludes_only_empty(truth, facts)
        if is_moot or (not test.reads_data and solve(truth.negated(), facts, self.sizes) is None):
            self.require(truth, f"{place} needs {truth}")
        elif (cause := self.plan.abandoned.get(Decision(truth, outcome, place).key)) is not None:
            self.require(truth, f"{self.lost(truth, facts, place)} needs {truth}: {cause}")
        else:
            return self._take(self._owner(place), Decision(truth, outcome, place))
        return outcome

    @contextmanager
    def decomposing(self) -> Iterator[None]:
        """The block runs torch's decomposition of an op, whose empty cases become checks."""
        self._decompositions += 1
        try:
            yield
        finally:
            self._decompositions -= 1

    def lost(self, truth: Formula, facts: list[Formula], place: Place) -> str:
        """How the message for a lost side starts. One that only empty tensors take is no limit."""
        return str(place) if self.excludes_only_empty(truth, facts) else f"{BRANCH} {place}"

    def excludes_only_empty(self, truth: Formula, facts: list[Formula]) -> bool:
        """Whether ``truth`` seems to hold wherever no size is 0."""
        if truth.reads_data or not truth.symbols <= self.axes.keys():
            return False
        return solve(truth.negated(), facts, self.sizes, may_be_zero=()) is None

    def _owner(self, place: Place) -> Path:
        """The call that is repeated for the other side of the test at ``place``."""
        for frame in self._frames():
            code = frame.f_code
            if (
                code is self._forward
                or code in self.plan.whole
                or (code, place) in self.plan.passed
            ):
                continue
            if code in self.plan.functions:
                owners = (path for path in reversed(self.paths) if path.code is code)
                if (owner := next(owners, None)) is not None:
                    return owner
            elif (function := frames.function_of(frame)) is not None:
                self.plan.functions[code] = function
                raise Restart
        return self.paths[0]

    def _take(self, path: Path, decision: Decision) -> bool:
        for since, depth in self.open_loops:
            is_inner = any(dims.is_fresh(name, since) for name in decision.truth.symbols)
            if (is_inner or decision.truth.reads_data) and any(
                x is path for x in self.paths[:depth]
            ):
                raise self.refusal(
                    "a test in a loop over a symbolic size changes from turn to turn"
                )
        if len(path.decisions) > _MOST_TESTS:
            raise self.refusal(f"a function makes over {_MOST_TESTS} tests of sizes or data")
        if len(path.decisions) < len(path.forced):
            forced = path.forced[len(path.decisions)]
            if forced.place != decision.place:
                raise self.refusal("the model takes another path each time that it is called")
            if forced.outcome != decision.outcome:
                decision = Decision(decision.truth.negated(), forced.outcome, forced.place)
        path.decisions.append(decision)
        path.facts.append(decision.truth)
        self.settle(is_exact=not decision.truth.reads_data)
        return decision.outcome

    def leave_calls(self) -> None:
        """Have the model's own call answer the tests of the calls that are running."""
        if codes := {path.code for path in self.paths if path.code is not None}:
            self.plan.whole |= codes
            self.plan.functions = {k: x for k, x in self.plan.functions.items() if k not in codes}
            raise Restart

    def varies(self, count: Formula) -> bool:
        """Whether a number has more than a few values."""
        if count.reads_data or count.is_constant:
            return count.reads_data
        many = apply(operator.gt, count, Formula.of(_FEW_VALUES))
        other = apply(operator.ne, count, Formula.of(count.at(self.sizes)))
        return all(solve(x, self.facts, self.sizes) is not None for x in (many, other))

    def settle(self, is_exact: bool = True) -> None:
        """Move the example to sizes that take this path."""
        facts = self.facts
        for fact in facts:
            if not holds([fact], self.sizes):
                self.sizes, is_exact = solve(fact, facts, self.sizes) or self.sizes, False
        self.sizes.is_given &= is_exact

    def require(self, truth: Formula, message: str) -> None:
        """Have the graph refuse the runs in which ``truth`` is false."""
        require(truth.traced(), message)
        self.paths[-1].facts.append(truth)
        self.note_check(truth)

    def note_check(self, truth: Formula) -> None:
        """Remember the latest node, if it is a check that the inputs' sizes alone decide."""
        nodes = current().graph.nodes
        if nodes and nodes[-1].kind == "Check" and not truth.reads_data:
            self.checks |= {nodes[-1]: truth} if truth.symbols <= self.axes.keys() else {}

    def fix(self, number: Formula) -> Any:
        """A plain number for Python, which has to be the same in every run that the graph takes."""
        self.keep_symbolic()
        if number.reads_data or not number.symbols <= self.sizes.keys():
            raise self.refusal("Python needs a value from the data")
        low, high = (0, float("inf")) if number.dim is None else dims.bounds(number.dim)
        if high - low < _FEW_VALUES:
            values = range(int(low), int(high))
            tests = (n for n in values if self.decide(apply(operator.eq, number, Formula.of(n))))
            return next(tests, int(high))
        value, place = number.at(self.sizes), self.place
        truth = apply(operator.eq, number, Formula.of(value))
        if not proved(truth, self.facts):
            self.refuse_pinned(truth, self.facts, place)
            is_free = solve(truth.negated(), self.facts, self.sizes) is not None
            if is_free and self._decompositions:
                raise self.refusal(f"torch's definition of an op fixes the size {number}")
            self.require(
                truth, f"{FIXED} {place} needs {truth}" if is_free else f"{place} needs {truth}"
            )
        return value

    def refuse_pinned(
        self, truth: Formula, facts: list[Formula], place: Place | None = None
    ) -> None:
        """Refuse a demand on the example's path that leaves a named size only one value."""
        if not self.sizes.is_given or truth.reads_data or truth in self._unpinned:
            return
        fitting = solve(truth, facts, self.sizes)
        for name in sorted(truth.symbols & self.axes.keys()) if fitting else ():
            assert fitting is not None
            differs = apply(operator.ne, Formula.of(dims.symbol(name)), Formula.of(fitting[name]))
            is_pinned = solve(differs, [*facts, truth], fitting, may_be_zero=()) is None
            if is_pinned and solve(differs, facts, fitting, may_be_zero=()) is not None:
                cause = f"cannot be symbolic: the model fixes it at {fitting[name]}"
                raise Refusal(
                    FixedSizeError(f"{self.axes[name]} {cause}{(place or self.place).quoted}")
                )
        self._unpinned.add(truth)

    def keep_symbolic(self, names: frozenset[str] = _CONVERTERS) -> None:
        """Start over with stand-ins, if the code may have called one of these built-ins."""
        frame = next(iter(self._frames()), None)
        if frame is None or id(frame.f_globals) in self.plan.namespaces:
            return
        if frames.is_library(frame) and (
            names is not _EXTREMES or "min" not in frame.f_code.co_names
        ):
            return
        if not names.isdisjoint(frame.f_code.co_names):
            self.plan.namespaces[id(frame.f_globals)] = frame.f_globals
            raise Restart


active: ContextVar[Explorer | None] = ContextVar("explorer", default=None)


def explorer() -> Explorer:
    found = active.get()
    if found is None:
        raise UnsupportedError("a traced tensor or size is used after its trace has ended")
    return found
