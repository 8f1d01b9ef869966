"""The state of a trace. While one is active, the torch API appends nodes instead of computing."""

from __future__ import annotations

import functools
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

from graphwright.ir import Graph, Origin, Role, Scope, Value, building, dims, op
from graphwright.ir.builder import credited_to, current
from graphwright.runtime.tensors.core.errors import unsupported

KEEPS_NO_STATE = "this changes the model's own state, which a graph cannot keep"

Aliasing = Callable[[], list[tuple[dims.Dim, ...]]]
"""Gives the sets of sizes that make a copy a view when they are all 1."""


@dataclass(eq=False)
class TracedStorage:
    """What a traced tensor and its views share: the latest value of the whole of it.

    A storage that is ``stored`` holds a weight, and writing to it would be state between calls.
    """

    value: Value
    stored: bool = False
    born: int = field(default_factory=dims.watermark)
    entangled: list[TracedStorage] = field(default_factory=list, repr=False)
    """Storages that are this one in some runs, depending on control flow."""
    is_uncertain: bool = False
    order: tuple[int, ...] | None = None
    """The axes as memory would hold them, from the outermost in. None stands for row-major."""

    twins: list[tuple[TracedStorage, Aliasing]] = field(default_factory=list, repr=False)
    """Storages that are this one in the runs where some sizes are 1, and copies otherwise."""
    doubts: list[Aliasing] = field(default_factory=list, repr=False)
    """When a write to a twin has changed this storage too."""

    def pair(self, copy: TracedStorage, aliasing: Aliasing) -> None:
        self.twins.append((copy, aliasing))
        copy.twins.append((self, aliasing))

    def entangle(self, other: TracedStorage) -> None:
        self.entangled.append(other)
        other.entangled.append(self)

    def prepare_write(self) -> None:
        """Refuse to change a weight, and give up the values that a write may or may not change."""
        reached, pending = {self}, [self]
        while pending:
            storage = pending.pop()
            if storage.stored:
                raise unsupported(KEEPS_NO_STATE)
            storage.is_uncertain |= storage is not self
            pending += set(storage.entangled) - reached
            reached.update(storage.entangled)
        pending = [self]
        while pending:
            for twin, aliasing in pending.pop().twins:
                if twin not in reached:
                    twin.doubts.append(aliasing)
                    reached.add(twin)
                    pending.append(twin)

    def checked(self) -> TracedStorage:
        if self.is_uncertain:
            raise unsupported(
                "whether an earlier in-place write changed this tensor depends on the data: "
                "write to a clone"
            )
        for aliasing in self.doubts:
            for sizes in aliasing():
                if not sizes:
                    raise unsupported(
                        "a write is not passed between a complex tensor and its conj or "
                        "view_as_real: write to a clone"
                    )
                wanted = " or ".join(f"{size} != 1" for size in sizes)
                message = f"an in-place write after reshape or contiguous needs {wanted}"
                tests = (op.Equal(size, 1) for size in sizes)
                op.Check(~functools.reduce(op.And, tests), message=message)
        if current().graph.parent is None:
            self.doubts.clear()
        return self


@dataclass
class Trace:
    graph: Graph
    weights: dict[Any, tuple[str, Role]] = field(default_factory=dict)
    """The name and role of each eager tensor of the model, by ``Tensor.identity``."""
    module_paths: dict[int, tuple[Scope, ...]] = field(default_factory=dict)
    """Where each module of the model stands, by its ``id``."""
    lifted: dict[Any, TracedStorage] = field(default_factory=dict)
    """The eager tensors met so far, by ``Tensor.identity``."""
    writes: list[tuple[TracedStorage, Value]] = field(default_factory=list)
    """Each write in order, with the value that it replaced, so that control flow can undo it."""
    calls: Counter[int] = field(default_factory=Counter)
    is_emitted: bool = False
    """The code is our own, in which ``squeeze(dim)`` stands for an axis that must be 1."""


_active: ContextVar[Trace | None] = ContextVar("trace", default=None)


def active() -> Trace | None:
    return _active.get()


@contextmanager
def tracing(graph: Graph) -> Iterator[Trace]:
    """Record the torch calls inside the block in ``graph``."""
    trace = Trace(graph)
    token = _active.set(trace)
    try:
        with building(graph, near=graph.inputs):
            yield trace
    finally:
        _active.reset(token)


@contextmanager
def outermost(trace: Trace) -> Iterator[None]:
    """Append to the trace's own graph inside the block, even from within a branch."""
    if current().graph is trace.graph:
        yield
    else:
        with building(trace.graph, current().origin, near=trace.graph.inputs):
            yield


@contextmanager
def module_scope(module: object) -> Iterator[None]:
    """Credit the nodes made inside the block to one call of ``module``."""
    trace = active()
    if trace is None or not (path := trace.module_paths.get(id(module))):
        yield
        return
    outer = current().origin
    shared = 0
    while shared < min(len(outer.scope), len(path) - 1):
        if outer.scope[shared].name != path[shared].name:
            break
        shared += 1
    own = Scope(path[-1].name, path[-1].class_name, trace.calls[id(module)])
    trace.calls[id(module)] += 1
    with credited_to(Origin(scope=(*outer.scope[:shared], *path[shared:-1], own))):
        yield
