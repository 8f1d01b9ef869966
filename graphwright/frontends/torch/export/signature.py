"""Readable names for the leaves of nested inputs and outputs."""

from __future__ import annotations

import dataclasses
import inspect
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from torch.utils import _pytree as pytree

from graphwright.errors import InputError
from graphwright.ir.names import unused_name


def _words(path: Sequence[Any]) -> list[str]:
    """Each step of a path is an index, a dict's key or a field."""
    fields = ("idx", "key", "name")
    return [str(next(getattr(key, f) for f in fields if hasattr(key, f))) for key in path]


def _distinct(names: Iterable[str]) -> list[str]:
    taken: set[str] = set()
    return [unused_name(name, taken) for name in names]


def argument_names(forward: Any, count: int) -> list[str]:
    """What ``forward`` calls its first ``count`` positional arguments."""
    names: list[str] = []
    for name, parameter in inspect.signature(forward).parameters.items():
        if parameter.kind is parameter.VAR_POSITIONAL:
            names += [f"{name}_{index}" for index in range(count)]
        elif parameter.kind in (parameter.POSITIONAL_ONLY, parameter.POSITIONAL_OR_KEYWORD):
            names.append(name)
    return (names + [f"input_{index}" for index in range(len(names), count)])[:count]


def input_names(positional: Sequence[str], args: Sequence[Any], kwargs: Any) -> list[str]:
    """A name for each leaf: ``x``, or ``x_0`` and ``x_key`` for the items of a container."""
    return _distinct(
        "_".join([name, *_words(path)])
        for name, tree in (*zip(positional, args), *kwargs.items())
        for path, _ in pytree.tree_leaves_with_path(tree)
    )


def axes_by_leaf(dynamic: Mapping[str, Any], arguments: Mapping[str, Any]) -> dict[str, Any]:
    """``dynamic`` by the names of leaves, where it is nested like a container among ``arguments``.

    Axes that are named for a whole container are those of each tensor in it.
    """
    flat: dict[str, Any] = {}

    def visit(name: str, axes: Any, value: Any) -> None:
        if axes is None:
            return
        if not isinstance(value, list | tuple | Mapping):
            flat[name] = axes
            return
        if isinstance(value, Mapping):
            keys, items = list(value), list(value.values())
        else:
            keys, items = list(getattr(value, "_fields", range(len(value)))), list(value)
        if isinstance(axes, Mapping) and all(isinstance(x, str) for x in axes.values()):
            nested = [None if isinstance(x, int | float | str | None) else axes for x in items]
        elif isinstance(axes, Mapping) and axes.keys() <= set(keys):
            nested = [axes.get(key) for key in keys]
        elif isinstance(axes, list | tuple) and len(axes) == len(keys):
            nested = list(axes)
        else:
            raise InputError(f"dynamic must be nested like {name}, which has the items {keys}")
        for key, inner, item in zip(keys, nested, items):
            visit(f"{name}_{key}", inner, item)

    for name, axes in dynamic.items():
        visit(name, axes, arguments.get(name))
    return flat


def without_dataclasses(tree: Any) -> Any:
    """``tree`` with a dict of its fields for each dataclass that torch cannot look into."""

    def opened(leaf: Any) -> Any:
        if not dataclasses.is_dataclass(leaf) or isinstance(leaf, type):
            return leaf
        fields = dataclasses.fields(leaf)
        return without_dataclasses({field.name: getattr(leaf, field.name) for field in fields})

    has_any = any(map(dataclasses.is_dataclass, pytree.tree_leaves(tree)))
    return pytree.tree_map(opened, tree) if has_any else tree


def output_names(spec: Any, kept: Sequence[int]) -> list[str]:
    """Names for the leaves at the places ``kept``: their keys, or ``output_0`` and so on."""
    paths = [_words(path) for path in _leaf_paths(spec)]
    chosen = [paths[index] for index in kept]
    if len(chosen) == 1 and all(word.isdigit() for word in chosen[0]):
        return ["output"]
    return _distinct("_".join(["output"] * path[0].isdigit() + path) for path in chosen)


def _leaf_paths(spec: Any) -> list[Any]:
    tree = pytree.tree_unflatten([object() for _ in range(spec.num_leaves)], spec)
    return [path for path, _ in pytree.tree_leaves_with_path(tree)]
