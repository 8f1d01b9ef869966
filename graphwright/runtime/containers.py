"""Walking the nested tuples, lists, dicts and dataclasses that models take and return."""

from __future__ import annotations

from collections.abc import Callable, Mapping, MutableMapping
from dataclasses import is_dataclass
from typing import Any


def leaves(tree: Any) -> list[Any]:
    """All that is not a container, in order. None is left out."""
    if is_dataclass(tree) and not isinstance(tree, Mapping):
        tree = vars(tree)
    if isinstance(tree, Mapping):
        tree = list(tree.values())
    if isinstance(tree, list | tuple):
        return [leaf for item in tree for leaf in leaves(item)]
    return [] if tree is None else [tree]


def map_leaves(change: Callable[[Any], Any], tree: Any) -> Any:
    """``tree`` with ``change`` applied to each leaf. Dicts are changed in place."""
    if isinstance(tree, MutableMapping):
        for key, item in list(tree.items()):
            tree[key] = map_leaves(change, item)
        return tree
    if isinstance(tree, list | tuple):
        items = [map_leaves(change, item) for item in tree]
        return type(tree)(*items) if hasattr(tree, "_fields") else type(tree)(items)
    return change(tree)
