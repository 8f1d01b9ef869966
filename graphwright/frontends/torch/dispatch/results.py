"""What a call returns or assigns, as an outline with tensors and numbers in it."""

from __future__ import annotations

import enum
from collections.abc import Callable, Collection, Hashable
from dataclasses import dataclass, field
from types import FunctionType, ModuleType
from typing import Any

import torch

from graphwright.frontends.torch.dispatch.formulas import Formula
from graphwright.frontends.torch.dispatch.numbers import Shape, for_torch, formula_of, is_symbolic
from graphwright.frontends.torch.dispatch.tensors import Traced, inner_of
from graphwright.ir import Value
from graphwright.runtime.tensors.complex_numbers.tensor import view_as_complex, view_as_real
from graphwright.runtime.tensors.core.numbers import number
from graphwright.runtime.tensors.core.tracing import TracedStorage
from graphwright.runtime.torch import Tensor

_PLAIN = (str, bytes, type(None), range, torch.dtype, torch.device, enum.Enum)


class Unjoinable(Exception):
    """The two sides of a branch leave things that no one Python object can stand for."""


@dataclass(eq=False)
class Item:
    """A number's ``formula``, or a tensor's ``value`` and the ``storages`` that may hold it.

    ``tensor`` is the object that the model made, for as long as that serves every path.
    """

    tensor: Any = None
    value: Any = None
    formula: Formula | None = None
    storages: frozenset[TracedStorage] = frozenset()

    def become(self, value: Value) -> None:
        if self.formula is None:
            self.value = value
        else:
            self.formula = Formula.of(number(value))


@dataclass(eq=False)
class Part:
    """A result, or the new content of an attribute that held ``before``."""

    tree: Any
    before: Any = None
    outline: list[Hashable] = field(default_factory=list)
    items: list[Item] = field(default_factory=list)
    _older: Collection[int] | None = None

    def flatten(self, older: Collection[int]) -> None:
        """Find the items, in the graph that made them. Objects that are ``older`` stay closed."""

        def note(leaf: Any) -> Any:
            if isinstance(leaf, Value):
                self.items.append(Item(value=leaf))
            elif isinstance(leaf, torch.Tensor):
                inner = view_as_real(inner_of(leaf)) if leaf.dtype.is_complex else inner_of(leaf)
                self.items.append(Item(leaf, inner.value, None, frozenset([inner.traced_storage])))
            else:
                self.items.append(Item(formula=formula_of(leaf)))
            return leaf

        self._older = older
        _Walk(note, older, self.outline).visit(self.tree)

    def unassigned(self, older: Collection[int]) -> Part:
        """The attribute on a path that leaves it alone."""
        part = Part(self.before, self.before)
        if not isinstance(self.before, int | float) and not is_symbolic(self.before):
            raise Unjoinable("only one side of the branch assigns an attribute")
        part.flatten(older)
        return part

    def rebuilt(self) -> Any:
        """The tree, with the items as they now are."""
        if self._older is None:
            return self.tree
        items = iter(self.items)
        made: dict[Hashable, Any] = {}

        def current(leaf: Any) -> Any:
            item = next(items)
            if item.formula is not None:
                return for_torch(item.formula)
            if isinstance(leaf, Value) or item.tensor is not None:
                return item.value if item.tensor is None else item.tensor
            if (key := (item.value, item.storages)) not in made:
                inner = Tensor.from_value(item.value)
                whole = view_as_complex(inner) if leaf.dtype.is_complex else inner
                made[key] = inner, Traced.of(whole, leaf)
            for storage in item.storages:
                made[key][0].traced_storage.entangle(storage)
            return made[key][1]

        return _Walk(current, self._older, []).visit(self.tree)


class _Walk:
    """Applies ``change`` to each tensor and number. Containers that can be changed in place are."""

    def __init__(self, change: Callable[[Any], Any], older: Collection[int], outline: list[Any]):
        self._change, self._older, self._outline = change, older, outline
        self._seen: dict[int, int] = {}

    def visit(self, tree: Any) -> Any:
        if isinstance(tree, torch.Tensor | Value):
            self._outline.append((torch.Tensor, getattr(tree.dtype, "is_complex", False)))
            return self._change(tree)
        if isinstance(tree, int | float) or is_symbolic(tree):
            self._outline.append(float)
            return self._change(tree)
        if isinstance(tree, tuple):
            return self._visit_tuple(tree)
        is_open = isinstance(tree, list | dict) or hasattr(tree, "__dict__")
        if isinstance(tree, _PLAIN):
            self._outline.append(tree)
        elif (
            id(tree) in self._older
            or not is_open
            or isinstance(tree, type | FunctionType | ModuleType)
        ):
            self._outline.append(id(tree))
        elif id(tree) in self._seen:
            self._outline.append(("again", self._seen[id(tree)]))
        else:
            self._seen[id(tree)] = len(self._seen)
            self._visit_members(tree)
        return tree

    def _visit_tuple(self, tree: tuple[Any, ...]) -> Any:
        is_shape = isinstance(tree, torch.Size)
        self._outline.append((torch.Size if is_shape else type(tree), len(tree)))
        items = [self.visit(item) for item in tree]
        if all(new is old for new, old in zip(items, tree)):
            return tree
        return Shape.of(items) if is_shape else getattr(tree, "_make", type(tree))(items)

    def _visit_members(self, tree: Any) -> None:
        self._outline.append(type(tree))
        for holder in (tree, getattr(tree, "__dict__", None)):
            if isinstance(holder, list | dict):
                keys = list(holder) if isinstance(holder, dict) else range(len(holder))
                self._outline.append(tuple(keys))
                for key in keys:
                    if (new := self.visit(holder[key])) is not holder[key]:
                        holder[key] = new
