"""Walking the nested tuples, lists, dicts and dataclasses that models take and return."""

from __future__ import annotations

import itertools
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


def take_flat_ports(model: Any, code: Any) -> Any:
    """Make the model of an emitted file take and return its ports one by one, lists or not.

    The file's ``LISTS`` has the first input of each list, and the lengths of its entries.
    """
    if not (lists := getattr(code, "LISTS", None)):
        return model
    names, forward = [name for name, *_ in code.INPUTS], model.forward
    for name in lists.keys() - set(names):
        raise ValueError(f"LISTS has {name!r}, which INPUTS lacks")
    spans = sorted((names.index(name), widths) for name, widths in lists.items())

    def flat(*inputs: Any) -> tuple[Any, ...]:
        arguments = list(inputs)
        for start, widths in reversed(spans):
            span = slice(start, start + sum(widths))
            items = iter(arguments[span])
            entries = [tuple(itertools.islice(items, width)) for width in widths]
            arguments[span] = [arguments[span] if set(widths) == {1} else entries]
        return tuple(leaves(forward(*arguments)))

    vars(model)["forward"] = flat
    return model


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
