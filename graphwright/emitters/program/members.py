"""The members of a class: their keys, and the containers that make those keys come true.

A member's name is its key in the class's ``state_dict``. Where that has dots, as when a small
module was dissolved into its parent, ModuleLists and ModuleDicts stand for the levels between,
and a ParameterDict for a level of numbered parameters.
"""

from __future__ import annotations

import itertools
import re
from collections.abc import Sequence
from typing import Any

from graphwright.emitters.names import identifier
from graphwright.emitters.program import naming
from graphwright.emitters.program import tree as t
from graphwright.emitters.program.tree import Dialect, Expr
from graphwright.emitters.structure import Block
from graphwright.emitters.structure.weights import Path, weight_path
from graphwright.ir import Node, Value

_LONGEST_KEY = 56
_USUAL_SLOTS = ("weight", "weights", "bias", "w", "b", "kernel")
_DICT_ATTRIBUTES = ("clear", "items", "keys", "pop", "update", "values")


def would_rename(layer: str, weights: dict[str, Value]) -> bool:
    """Whether a norm or a Linear would lose a weight's own key, such as ``norm.gamma``."""
    if layer not in ("LayerNorm", "RMSNorm", "Linear"):
        return False
    slots = (weight_path(value)[-1:] for value in weights.values())
    return any(slot and slot[0].lower() not in _USUAL_SLOTS for slot in slots)


class Keys:
    """Hands out the keys of one block's members, as close to the model's own as they can be."""

    def __init__(self, block: Block) -> None:
        self._block = block
        self._names = naming.member_namespace()
        self._leaves: set[Path] = set()
        self._containers: set[Path] = set()
        self._parameter_lists: set[Path] = set()
        self.of_children = {
            child: self._claim(child.path, "_".join(child.path[len(block.path) :]), "block")
            for child in block.children
        }

    def merge(self, children: list[Block]) -> str:
        """The key of the list that ``children`` make up, which becomes one member."""
        key = self.of_children[children[0]].rpartition(".")[0]
        self._leaves.add(tuple(key.split(".")))
        return key

    def of_member(self, node: Node | None, weights: list[Value], fallback: str, kind: str) -> str:
        block, is_layer = self._block, kind == "layer"
        path = next(filter(None, map(weight_path, weights)), ())
        if is_layer:
            # A tied weight may go by the name that it has in another module.
            is_here = len(path) > len(block.path) + 1 and path[: len(block.path)] == block.path
            path = path[:-1] if is_here or node is None else block.paths.get(node, ())
        name = fallback if block.path else naming.member_name(node, weights, fallback, is_layer)
        return self._claim(path if block.paths else (), name, fallback, kind)

    def _claim(self, path: Path, otherwise: str, fallback: str, kind: str = "layer") -> str:
        depth = len(self._block.path)
        key = path[depth:] if path[:depth] == self._block.path else ()
        if not (self._is_free(key) and self._suits_container(key, kind)):
            key = (self._names.claim(identifier(otherwise, fallback)),)
        elif key[:1] not in self._containers:
            self._names.claim(key[0])
        if kind == "parameter" and key[-1].isdecimal():
            self._parameter_lists.add(key[:-1])
        self._leaves.add(key)
        self._containers.update(key[:length] for length in range(1, len(key)))
        return ".".join(key)

    def _suits_container(self, key: Path, kind: str) -> bool:
        """No container takes a numbered buffer, nor anything else beside numbered parameters."""
        if kind != "layer" and key[-1].isdecimal():
            is_apart = key[:-1] in self._parameter_lists or key[:-1] not in self._containers
            if kind == "buffer" or not is_apart:
                return False
            key = key[:-1]
        return not any(key[:length] in self._parameter_lists for length in range(len(key)))

    def _is_free(self, key: Path) -> bool:
        if not key or key[0].isdecimal() or len(".".join(key)) > _LONGEST_KEY:
            return False
        reserved = naming.member_namespace()
        for name in key:
            is_legal = re.fullmatch(r"[A-Za-z]\w*|0|[1-9]\d*", name, re.ASCII)
            if not is_legal or name in reserved or name in _DICT_ATTRIBUTES:
                return False
        if key in self._containers or any(key[:n] in self._leaves for n in range(len(key) + 1)):
            return False
        return key[:1] in self._containers or key[0] not in self._names


def listed(items: Sequence[Expr], dialect: Dialect, *, sequential: bool = False) -> Expr:
    """A list of modules or a Sequential, with each run of equal items written once."""
    runs = [(item, len(list(run))) for item, run in itertools.groupby(items)]
    parts = [item if count == 1 else t.Repeat(item, t.Literal(count)) for item, count in runs]
    spread = [t.Starred(part) if isinstance(part, t.Repeat) else part for part in parts]
    if sequential:
        return dialect.layers.Sequential(*spread)
    is_one_run = len(parts) == 1 and isinstance(parts[0], t.Repeat)
    if dialect.module_list is None:
        return t.lift(parts if is_one_run else spread)
    return dialect.module_list(parts[0] if is_one_run else spread)


def construction(module: t.Class, dialect: Dialect) -> list[t.Statement]:
    """The statements of ``__init__``. Also tells each member how ``forward`` reaches it."""
    tree: dict[str, Any] = {}
    for member in module.members:
        *levels, last = member.name.split(".")
        level = tree
        for name in levels:
            level = level.setdefault(name, {})
        level[last] = member
    return _assignments(tree, "self", dialect)


def _assignments(level: dict[str, Any], owner: str, dialect: Dialect) -> list[t.Statement]:
    statements: list[t.Statement] = []
    for name, entry in level.items():
        place = _place(owner, name)
        if isinstance(entry, t.Member) and entry.kind == "buffer" and dialect.add_buffer:
            entry.access = place
            call = t.Code(owner).method(dialect.add_buffer, name, entry.initial)
            statements.append(t.Evaluate(call))
        elif isinstance(entry, t.Member) or _holds_only_modules(entry):
            statements.append(t.Store(_built(entry, place, dialect), place=place))
        else:
            statements.append(t.Store(_container(entry, dialect)(), place=place))
            statements += _assignments(entry, place, dialect)
    return statements


def _container(level: dict[str, Any], dialect: Dialect) -> Expr:
    """The class for a level that is filled by assignments. Numbers need subscripts."""
    numbered = [entry for name, entry in level.items() if name.isdecimal()]
    if not numbered:
        return dialect.layers.Module
    is_parameter = isinstance(numbered[0], t.Member) and numbered[0].kind == "parameter"
    return dialect.parameter_dict if is_parameter else dialect.layers.ModuleDict


def _holds_only_modules(entry: Any) -> bool:
    if isinstance(entry, t.Member):
        return entry.kind == "layer"
    return all(map(_holds_only_modules, entry.values()))


def _built(entry: Any, place: str, dialect: Dialect) -> Expr:
    if isinstance(entry, t.Member):
        entry.access = place
        return entry.initial
    indices = [str(index) for index in range(len(entry))]
    if set(entry) == set(indices):
        return listed([_built(entry[i], f"{place}[{i}]", dialect) for i in indices], dialect)
    pairs = (t.Pair(name, _built(x, _place(place, name), dialect)) for name, x in entry.items())
    return dialect.layers.ModuleDict(t.Dict(tuple(pairs)))


def _place(owner: str, name: str) -> str:
    return f'{owner}["{name}"]' if name.isdecimal() else f"{owner}.{name}"
