"""Readable names for the leaves of nested inputs and outputs."""

from __future__ import annotations

import inspect
from collections.abc import Iterable, Sequence
from typing import Any

from torch.utils import _pytree as pytree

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
