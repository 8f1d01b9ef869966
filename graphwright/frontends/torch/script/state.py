"""Finding the attributes that one call writes and the next reads, and making them ports.

A trace starts with those that are known as inputs. When it finds another, or a value that a layout
does not hold, it notes that in the layouts and asks to be traced again.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NoReturn

import numpy as np

from graphwright.errors import UnsupportedError
from graphwright.frontends.torch.script.interpreter import Observer, Retrace
from graphwright.frontends.torch.script.layouts import Layout, layout_of, merged
from graphwright.frontends.torch.script.values import Instance, items_of, objects, rebuilt, walk
from graphwright.frontends.torch.tracer.forms import Mismatch
from graphwright.ir import Value
from graphwright.ir.builder import current
from graphwright.ir.types import Array
from graphwright.runtime.tensors.core.tracing import TracedStorage
from graphwright.runtime.torch import Tensor

Slot = tuple[str, ...]
"""An attribute, by the names that lead to it."""


class StateError(UnsupportedError):
    """An attribute that is read and written cannot be a port."""


def value_at(root: Instance, slot: Slot) -> Any:
    for name in slot:
        root = root.attributes[name]
    return root


def first_arrays(root: Instance, slot: Slot, layout: Layout) -> list[Array]:
    """What the first call gets."""
    value = rebuilt(value_at(root, slot), lambda x: x.array.copy() if isinstance(x, Tensor) else x)
    return layout.encode(value)


class StateFinder(Observer):
    """Watches one trace of ``root``, and adds what it finds to ``layouts``."""

    def __init__(self, root: Instance, layouts: dict[Slot, Layout]) -> None:
        self._root, self._layouts, self._known = root, layouts, dict(layouts)
        self._paths = objects(root)
        self._first = {
            (*path, name): x
            for owner, path in self._paths.items()
            for name, x in owner.attributes.items()
        }
        self._graph = current().graph
        self._overwritten: set[Slot] = set()
        self._assigned: dict[Slot, list[Any]] = {}
        self._read: dict[Slot, list[Any]] = {}
        """Each attribute that was read before it was surely written, with all that it held."""
        self._storages: dict[TracedStorage, Value] = {}
        self._older = {x for x in walk(root, into_objects=True) if isinstance(x, Instance)}

    def start(self, inputs: Iterator[Tensor]) -> None:
        """Put the graph's inputs in the place of the state that is known."""
        for slot, layout in self._known.items():
            value_at(self._root, slot[:-1]).attributes[slot[-1]] = layout.build(inputs)
            self._watch(slot, value_at(self._root, slot))

    def get(self, instance: Instance, name: str) -> Any:
        value = instance.attributes[name]
        if instance in self._older and not isinstance(value, Instance):
            slot = (*self._paths.get(instance, ("", str(id(instance)))), name)
            if slot not in self._read and slot not in self._overwritten:
                self._first.setdefault(slot, value)
                self._watch(slot, self._first[slot])
                self._widen(slot, *self._assigned.get(slot, ()))
        return value

    def set(self, instance: Instance, name: str, value: Any) -> None:
        if instance in self._older:
            if instance not in self._paths or isinstance(instance.attributes.get(name), Instance):
                self._refuse((name,), "it is an object, or belongs to one in a list")
            slot = (*self._paths[instance], name)
            self._assigned.setdefault(slot, []).append(value)
            if current().graph is self._graph:
                self._overwritten.add(slot)
            if slot in self._read and not self._is_as_at_first(slot, value):
                self._widen(slot, value)
                if self._layouts[slot] == self._known.get(slot):
                    value = self._known[slot].fit(value)
        instance.attributes[name] = value

    def finish(self) -> list[Tensor]:
        """The state's outputs. Raises ``Retrace`` if the layouts have changed."""
        for slot, held in self._read.items():
            is_written = any(self._is_written(x) for x in held if isinstance(x, Tensor))
            last = value_at(self._root, slot) if slot[0] else self._first[slot]
            if is_written or not self._is_as_at_first(slot, last):
                if not slot[0]:
                    self._refuse(slot[-1:], "it belongs to an object in a list")
                self._widen(slot, last)
            if is_written and slot not in self._known:
                self._check_unshared(slot)
        if self._layouts != self._known:
            raise Retrace
        outputs = [
            x
            for slot, layout in self._known.items()
            for x in layout.take(layout.fit(value_at(self._root, slot)))
        ]
        self._check_apart(outputs)
        return outputs

    def _watch(self, slot: Slot, value: Any) -> None:
        """Let the trace write to the tensors of an attribute, so as to see whether it does."""
        self._first[slot], self._read[slot] = value, _contents(value)
        for x in self._read[slot]:
            if isinstance(x, Tensor) and (storage := x.traced_storage) not in self._storages:
                storage.stored, storage.born = False, 0
                self._storages[storage] = storage.value

    def _is_as_at_first(self, slot: Slot, value: Any) -> bool:
        """An attribute that is only given what it already holds is no state."""
        if slot in self._layouts:
            return False
        old, new = self._read[slot], _contents(value)
        return len(old) == len(new) and all(
            a is b or (type(a) is type(b) and type(a) in (int, str) and a == b)
            for a, b in zip(old, new)
        )

    def _is_written(self, x: Tensor) -> bool:
        storage = x.traced_storage
        return storage.value is not self._storages[storage] or bool(storage.doubts)

    def _widen(self, slot: Slot, *values: Any) -> None:
        try:
            for value in values:
                old = self._layouts.get(slot) or layout_of(self._first.get(slot))
                self._layouts[slot] = merged(old, layout_of(value))
        except Mismatch as reason:
            self._refuse(slot, str(reason))
        # The two sides of a branch could not be joined, so there is no use in going on.
        if current().graph is not self._graph and self._layouts.get(slot) != self._known.get(slot):
            raise Retrace

    def _check_unshared(self, slot: Slot) -> None:
        own = [x.array for x in _contents(self._first[slot]) if isinstance(x, Tensor)]
        others = (x for key, value in self._first.items() if key != slot for x in walk(value))
        for x in others:
            is_stored = isinstance(x, Tensor) and not x.is_traced
            if is_stored and any(np.may_share_memory(x.array, array) for array in own):
                self._refuse(
                    slot, "it is written in place, and another attribute shares its memory"
                )

    def _check_apart(self, outputs: list[Tensor]) -> None:
        """Ports never share memory, which matters if a later call writes to one in place."""
        storages = [x.traced_storage for x in outputs if x.is_traced]
        are_written = any(storage.value is not old for storage, old in self._storages.items())
        if are_written and len(set(storages)) < len(storages):
            raise UnsupportedError("two attributes that are written in place may be one tensor")

    def _refuse(self, slot: Slot, reason: str) -> NoReturn:
        raise StateError(
            f"the model keeps state in {'.'.join(slot)}, which a graph cannot: {reason}"
        )


def _contents(value: Any) -> list[Any]:
    """All that a value holds, with the keys or the length of each container."""
    contents: list[Any] = []
    for x in walk(value):
        items = items_of(x)
        contents += [x] if items is None else [len(items), *(x if isinstance(x, dict) else ())]
    return contents
