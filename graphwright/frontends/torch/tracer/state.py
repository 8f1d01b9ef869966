"""Finding and undoing what a branch or a loop body changes.

Both sides of a branch run while tracing, so each must start from the same state: the variables,
lists, dicts and attributes that its code can reach, and the tensors written in place.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import partial
from types import CellType, FunctionType, MethodType, ModuleType, SimpleNamespace
from typing import Any

import numpy as np

from graphwright.frontends.torch.tracer.reporting import HOOKS, note_dropped
from graphwright.ir import Value, dims
from graphwright.runtime.tensors.core import tracing
from graphwright.runtime.tensors.core.errors import unsupported
from graphwright.runtime.tensors.core.tensor import Tensor
from graphwright.runtime.tensors.core.tracing import TracedStorage
from graphwright.runtime.torch import nn

UNBOUND: Any = object()
"""What a variable or a key holds when it has no value."""

_older: ContextVar[dict[int, Any]] = ContextVar("older")


@dataclass(frozen=True)
class Place:
    """A variable's cell, one key of a dict, or all the items of a list."""

    address: int
    key: Any
    holder: Any = field(compare=False)

    def get(self) -> Any:
        if isinstance(self.holder, dict):
            return dict.get(self.holder, self.key, UNBOUND)
        if isinstance(self.holder, list):
            return list(self.holder)
        try:
            return self.holder.cell_contents
        except ValueError:
            return UNBOUND

    def set(self, value: Any) -> None:
        if isinstance(self.holder, list):
            self.holder[:] = value
        elif isinstance(self.holder, dict):
            self.holder[self.key] = value
            if value is UNBOUND:
                del self.holder[self.key]
        else:
            self.holder.cell_contents = value
            if value is UNBOUND:
                del self.holder.cell_contents

    def drop(self, reason: str) -> None:
        """Leave a variable without a value, which is an error only if it is read."""
        if not isinstance(self.holder, CellType):
            what = "a list" if isinstance(self.holder, list) else repr(self.key)
            raise unsupported(f"{what} cannot be traced: {reason}")
        note_dropped(self.key, reason)
        self.set(UNBOUND)


@dataclass
class Changes:
    places: dict[Place, Any]
    storages: dict[TracedStorage, Value]


class Snapshot:
    """The present state of all that some functions can reach."""

    def __init__(self, *functions: Any) -> None:
        trace = tracing.active()
        assert trace is not None
        self._writes, self._written, self._since = trace.writes, len(trace.writes), dims.watermark()
        self._places: dict[Place, Any] = {}
        self._dicts: list[dict[Any, Any]] = []
        self._fixed: list[tuple[Any, Any]] = []
        self._seen: dict[int, Any] = {}
        pending = list(functions)
        while pending:
            if id(item := pending.pop()) not in self._seen:
                self._seen[id(item)] = item
                pending += self._record(item)

    def _record(self, item: Any) -> Iterator[Any]:
        """Note the state of ``item``, and yield what it leads to."""
        if isinstance(item, FunctionType):
            for name, cell in zip(item.__code__.co_freevars, item.__closure__ or ()):
                yield self._note(cell, name)
            if _is_loaded(item.__globals__):
                yield from (item.__globals__, item.__defaults__)
        elif isinstance(item, dict):
            self._dicts.append(item)
            yield from (self._note(item, key) for key in item if key != "__builtins__")
        elif isinstance(item, list):
            yield from self._note(item, None)
        elif isinstance(item, tuple):
            yield from item
        elif isinstance(item, partial):
            yield from (item.func, item.args, item.keywords)
        elif isinstance(item, MethodType):
            yield from (item.__self__, item.__func__)
        elif (fingerprint := _fingerprint(item)) is not None:
            self._fixed.append((item, fingerprint))
            yield from vars(item).values() if isinstance(item, type) else ()
        elif isinstance(item, ModuleType):
            yield vars(item) if _is_loaded(vars(item)) else None
        elif isinstance(item, nn.Module | SimpleNamespace) or _is_loaded_class(type(item)):
            yield from (getattr(item, "__dict__", None), *type(item).__mro__)

    def _note(self, holder: Any, key: Any) -> Any:
        place = Place(id(holder), key, holder)
        self._places[place] = place.get()
        return self._places[place]

    @contextmanager
    def watching(self) -> Iterator[None]:
        """Let ``check_advance`` know what is older than the block."""
        token = _older.set(self._seen)
        try:
            yield
        finally:
            _older.reset(token)

    def before(self, place: Place) -> Any:
        return self._places.get(place, UNBOUND)

    def undo(self) -> Changes:
        """Go back to the snapshot, and say what had changed."""
        added = (Place(id(d), key, d) for d in self._dicts for key in d if key != "__builtins__")
        changes = Changes({}, {})
        for place in dict.fromkeys([*self._places, *added]):
            old, new = self.before(place), place.get()
            is_list = isinstance(place.holder, list)
            if list(map(id, old)) != list(map(id, new)) if is_list else old is not new:
                changes.places[place] = new
                place.set(old)
        while len(self._writes) > self._written:
            storage, replaced = self._writes.pop()
            if storage.born < self._since:
                changes.storages.setdefault(storage, storage.value)
                storage.value = replaced
        for item, fingerprint in self._fixed:
            if _fingerprint(item) != fingerprint:
                what = "the shape of a tensor" if isinstance(item, Tensor) else type(item).__name__
                raise unsupported(f"control flow that depends on the data changes {what} in place")
        return changes


def check_advance(items: Any) -> None:
    """Refuse to take from an iterator in a branch or a body, since that cannot be undone."""
    if isinstance(items, Iterator) and id(items) in _older.get({}):
        raise unsupported("control flow that depends on the data advances an iterator")


def overwrite(storage: TracedStorage, value: Value) -> None:
    """Give a storage a new value, in a way that control flow further out can undo."""
    trace = tracing.active()
    assert trace is not None
    trace.writes.append((storage, storage.value))
    storage.value = value


def _fingerprint(item: Any) -> Any:
    """What shows a change to an object whose changes cannot be merged; None for any other."""
    if isinstance(item, Tensor):
        return item.layout_
    if isinstance(item, np.ndarray):
        return hash(item.tobytes())
    if isinstance(item, set | deque):
        return list(map(id, item))
    if isinstance(item, type) and _is_loaded_class(item):
        return list(map(id, vars(item).values()))
    return None


def _is_loaded(namespace: dict[str, Any]) -> bool:
    names = namespace.get("__builtins__")
    return isinstance(names, dict) and HOOKS in names


def _is_loaded_class(class_: type) -> bool:
    """The loader puts an @ in the name of each module."""
    return "@" in str(class_.__module__)
