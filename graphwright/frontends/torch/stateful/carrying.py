"""Calling a module as a pure function: its state is set before the call, and read after it."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from graphwright.errors import UnsupportedError
from graphwright.frontends.torch.snapshot import is_tensor
from graphwright.frontends.torch.stateful.attributes import (
    ABSENT,
    Attribute,
    Key,
    leaves,
    rebuilt,
)
from graphwright.frontends.torch.stateless import is_real
from graphwright.ir.types import Array, DType
from graphwright.runtime import containers


@dataclass(frozen=True, eq=False)
class Slot:
    """One tensor of the state: a leaf of an attribute. With none, it says if a call was made."""

    attribute: Attribute | None
    key: Key
    axes: tuple[int | str, ...]
    example: Array
    first: Array | None = None
    is_number: bool = False
    """The module has a Python number there."""

    @property
    def name(self) -> str:
        path = "started" if self.attribute is None else self.attribute.path
        return ".".join([path, *map(str, self.key)])

    @property
    def dtype(self) -> DType:
        return self.example.dtype


@dataclass(frozen=True)
class Carrier:
    """How a module keeps its state.

    ``forms`` has what each attribute holds from the first call on. Its leaves that are no slots
    stay the same. If the first call differs from the others, the last slot says whether it is past.
    """

    forms: Mapping[Attribute, Any]
    slots: Sequence[Slot]

    @property
    def has_flag(self) -> bool:
        return any(slot.attribute is None for slot in self.slots)

    def call(self, module: Any, run: Callable[[], Any], state: Sequence[Any]) -> list[Any]:
        """The result of ``run`` and the new state, in a form that can be traced."""
        later = self._step(module, run, state)
        if not self.has_flag:
            return later
        where, others = _library(module).where, iter(containers.leaves(self._step(module, run)))
        return list(
            containers.map_leaves(
                lambda x: None if x is None else where(state[-1], x, next(others)), later
            )
        )

    def call_faithfully(self, module: Any, run: Callable[[], Any], state: Sequence[Any]) -> Any:
        """``call`` for the oracle: the module runs once, and its numbers are Python's."""
        if self.has_flag and not state[-1].item():
            return self._step(module, run)
        given = [x.item() if slot.is_number else x for slot, x in zip(self.slots, state)]
        return self._step(module, run, given)

    def _step(
        self, module: Any, run: Callable[[], Any], state: Sequence[Any] | None = None
    ) -> list[Any]:
        """One call from ``state``, or from what the module holds. That is left as it was."""
        given = {(slot.attribute, slot.key): x for slot, x in zip(self.slots, state or ())}
        tables = {attribute: attribute.table(module) for attribute in self.forms}
        before = {x: table.get(x.name, ABSENT) for x, table in tables.items()}
        try:
            for attribute, form in self.forms.items():
                value = _filled(attribute.get(module) if state is None else form, attribute, given)
                if value is not ABSENT:
                    tables[attribute][attribute.name] = value
            with _unwatched_buffers():
                result = run()
            return [result, *self._read(module)]
        finally:
            for attribute, value in before.items():
                if value is ABSENT:
                    attribute.table(module).pop(attribute.name, None)
                else:
                    tables[attribute][attribute.name] = value

    def _read(self, module: Any) -> list[Any]:
        held = {attribute: leaves(attribute.get(module)) for attribute in self.forms}
        carried = {(slot.attribute, slot.key) for slot in self.slots}
        for attribute, form in self.forms.items():
            now, fixed = held[attribute], leaves(form)
            if now.keys() != fixed.keys() or not all(
                (attribute, key) in carried or _is_same(now[key], fixed[key]) for key in now
            ):
                raise UnsupportedError(f"what self.{attribute.path} holds changes its form")
        torch, new = _library(module), []
        for slot in self.slots:
            x: Any = True if slot.attribute is None else held[slot.attribute][slot.key]
            dtype = getattr(torch, slot.dtype.name)
            new.append(x.clone() if is_tensor(x) else torch.full((), x, dtype=dtype))
            if slot.is_number and is_tensor(x) and _is_widening(x.dtype, dtype):
                new[-1] = x.to(dtype)
        return new


def _is_widening(have: Any, want: Any) -> bool:
    """Whether a Python number would have kept its type, where a tensor only has fewer bits."""
    return bool(have != want and have.is_floating_point and want.is_floating_point)


def _is_same(a: Any, b: Any) -> bool:
    return type(a) is type(b) and bool(a == b)


def _filled(tree: Any, attribute: Attribute, given: Mapping[Any, Any]) -> Any:
    """A copy of ``tree`` that the module may write to, with the ``given`` leaves."""

    def leaf(key: Key, old: Any) -> Any:
        x = given.get((attribute, key), old)
        return x.clone() if is_tensor(x) else x

    return rebuilt(tree, leaf)


def _library(module: Any) -> Any:
    from graphwright.runtime import torch

    return sys.modules["torch"] if is_real(module) else torch


@contextmanager
def _unwatched_buffers() -> Iterator[None]:
    """``torch.export`` would turn an assignment to a buffer into a write to the old one."""
    hooks = getattr(
        sys.modules.get("torch.nn.modules.module"), "_global_buffer_registration_hooks", {}
    )
    saved = dict(hooks)
    hooks.clear()
    try:
        yield
    finally:
        hooks.update(saved)
