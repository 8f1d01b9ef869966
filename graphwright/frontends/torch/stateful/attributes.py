"""A module's buffers and attributes that could be state: tensors, numbers and their containers.

It works alike for modules of real torch and of our own runtime.
"""

from __future__ import annotations

import copy
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from graphwright.frontends.torch.snapshot import holds_state, is_tensor

ABSENT: Any = object()
"""What an attribute holds before it is first set."""

Key = tuple[Any, ...]
"""The indices and keys that lead to a leaf, within an attribute's containers."""

_CONTAINERS = (list, tuple, deque, dict)
_TABLES = ("_parameters", "_buffers", "_modules")


@dataclass(frozen=True)
class Attribute:
    """The attribute ``name`` of what ``route`` leads to, in any module that is built alike."""

    route: Key
    name: str

    @property
    def path(self) -> str:
        return ".".join(map(str, (*self.route, self.name)))

    def owner(self, module: Any) -> Any:
        for step in self.route:
            is_item = isinstance(module, _CONTAINERS)
            module = module[step] if is_item else _members(module)[step]
        return module

    def get(self, module: Any) -> Any:
        return getattr(self.owner(module), self.name, ABSENT)

    def table(self, module: Any) -> dict[str, Any]:
        """The dict that holds it, through which it is set without the module's checks."""
        own: dict[str, Any] = vars(self.owner(module))
        return own["_buffers"] if self.name in own.get("_buffers", ()) else own


def owners(module: Any) -> dict[Key, Any]:
    """The module, and the modules and the user's objects that it holds, by their routes."""
    found, seen = {}, set()
    pending: deque[tuple[Key, Any]] = deque([((), module)])
    while pending:
        route, item = pending.popleft()
        if id(item) in seen or is_tensor(item) or isinstance(item, type):
            continue
        seen.add(id(item))
        if isinstance(item, _CONTAINERS):
            pending += (((*route, key), child) for key, child in _children(item))
        elif holds_state(item):
            found[route] = item
            pending += (((*route, key), child) for key, child in _members(item).items())
    return found


def attributes(held: dict[Key, Any]) -> dict[Attribute, Any]:
    """What these owners now hold, as far as it is plain."""
    return {
        Attribute(route, name): value
        for route, owner in held.items()
        for name, value in _members(owner).items()
        if is_plain(value)
    }


def is_plain(tree: Any) -> bool:
    with suppress(RecursionError):
        return all(
            isinstance(leaf, bool | int | float | str | None)
            or (is_tensor(leaf) and "Parameter" not in type(leaf).__name__)
            for leaf in leaves(tree).values()
        )
    return False


def leaves(tree: Any, key: Key = ()) -> dict[Key, Any]:
    if not isinstance(tree, _CONTAINERS):
        return {key: tree}
    return {k: x for step, item in _children(tree) for k, x in leaves(item, (*key, step)).items()}


def rebuilt(tree: Any, change: Callable[[Key, Any], Any], key: Key = ()) -> Any:
    """New containers like those of ``tree``, with what ``change`` makes of each leaf."""
    if not isinstance(tree, _CONTAINERS):
        return change(key, tree)
    items = {step: rebuilt(item, change, (*key, step)) for step, item in _children(tree)}
    if isinstance(tree, tuple):
        return (
            type(tree)(*items.values()) if hasattr(tree, "_fields") else type(tree)(items.values())
        )
    new = copy.copy(tree)
    for step, item in items.items():
        new[step] = item
    return new


def _children(container: Any) -> Iterator[tuple[Any, Any]]:
    return iter(container.items()) if isinstance(container, dict) else enumerate(container)


def _members(owner: Any) -> dict[str, Any]:
    own = vars(owner)
    plain = {name: value for name, value in own.items() if name not in _TABLES}
    return {**own.get("_buffers", {}), **plain, **own.get("_modules", {})}
