"""The values of TorchScript, beside tensors, numbers, texts, lists, tuples and dicts."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any, NamedTuple

from graphwright.errors import ModelError
from graphwright.frontends.torch.script.syntax import Class
from graphwright.runtime.torch import Tensor

MAX_ITEMS = 1 << 20
"""The most items in a value, with those of all that it holds, and the most letters in a text."""


class Instance(SimpleNamespace):
    """An object of one of the file's classes. Its code reaches ``attributes``, and nothing else.

    It is a ``SimpleNamespace`` so that the tracer undoes what a branch has assigned to it.
    """

    class_: Class
    attributes: dict[str, Any]

    __eq__, __ne__ = object.__eq__, object.__ne__
    __hash__ = object.__hash__  # type: ignore[assignment]

    @property
    def is_module(self) -> bool:
        return self.class_.base == "Module"

    def __repr__(self) -> str:
        return f"<{self.class_.name}>"


@dataclass(frozen=True)
class Member:
    """One value of an enum."""

    name: str
    value: Any


@dataclass(frozen=True)
class Device:
    """Every device is the CPU, as after ``torch.jit.load(map_location="cpu")``."""


CPU = Device()


@dataclass(frozen=True)
class Uncomputed:
    """A result of an operator that only training has a use for. It may be left unused."""

    operator: str

    def __repr__(self) -> str:
        return f"a result of {self.operator} that only training needs"


class Maybe(NamedTuple):
    """State that is None in some calls. As a tuple, it passes through an If."""

    is_set: Any
    value: Any


class Emptiable(NamedTuple):
    """State that is ``torch.zeros([0])`` in some calls, and has more axes in the others."""

    is_empty: Any
    tensor: Any


class Record(tuple[Any, ...]):
    """The base of the file's named tuples."""

    _fields: tuple[str, ...]

    def __new__(cls, *items: Any) -> Record:
        return super().__new__(cls, items)

    @classmethod
    def _make(cls, items: Any) -> Record:
        return cls(*items)


def like(container: Any, items: Sequence[Any]) -> Any:
    """A list, a tuple or a dict like ``container``, with these items."""
    if isinstance(container, dict):
        return dict(zip(container, items))
    make: Any = getattr(container, "_make", list if isinstance(container, list) else tuple)
    return make(items)


def items_of(x: Any) -> Sequence[Any] | None:
    """The items of a list, a tuple or a dict; None for anything else."""
    return list(x.values()) if isinstance(x, dict) else x if isinstance(x, list | tuple) else None


def walk(tree: Any, into_objects: bool = False) -> Iterator[Any]:
    """``tree`` and all that it holds, however often. A cycle ends at the limit."""
    pending, count = [tree], 0
    while pending:
        yield (x := pending.pop())
        items = items_of(x.attributes if into_objects and isinstance(x, Instance) else x) or ()
        if (count := count + len(items)) > MAX_ITEMS:
            raise ModelError(f"a value holds itself, or more than {MAX_ITEMS:,} items")
        pending += reversed(items)


def bounded(tree: Any) -> Any:
    """``tree``, unless it is too large to go through."""
    for x in walk(tree):
        if isinstance(x, str) and str.__len__(x) > MAX_ITEMS:
            raise ModelError(f"a text has more than {MAX_ITEMS:,} letters")
    return tree


def rebuilt(tree: Any, leaf: Callable[[Any], Any]) -> Any:
    """A copy of ``tree`` with ``leaf`` applied to the rest. What was shared stays so."""
    made: dict[int, Any] = {}

    def copy(x: Any) -> Any:
        if id(x) not in made:
            if isinstance(x, Instance):
                made[id(x)] = Instance(class_=x.class_, attributes=copy(x.attributes))
            elif (items := items_of(x)) is not None:
                made[id(x)] = like(x, [copy(item) for item in items])
            else:
                made[id(x)] = leaf(x)
        return made[id(x)]

    return copy(tree)


def fresh_copy(tree: Any) -> Any:
    """A copy that a trace may change, on the same weights."""
    return rebuilt(tree, lambda x: x.detach() if isinstance(x, Tensor) else x)


def objects(root: Instance) -> dict[Instance, tuple[str, ...]]:
    """The objects that attributes lead to, parents first, each with its first path."""
    found: dict[Instance, tuple[str, ...]] = {}

    def visit(instance: Instance, path: tuple[str, ...]) -> None:
        found[instance] = path
        for name, x in instance.attributes.items():
            if isinstance(x, Instance) and x not in found:
                visit(x, (*path, name))

    visit(root, ())
    return found
