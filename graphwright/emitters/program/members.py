"""The members of a class: their keys, and the containers that make those keys come true.

A member's name is its key in the class's ``state_dict``. Where that has dots, as when a small
module was dissolved into its parent, containers stand for the levels between: a ModuleList or a
ModuleDict for modules, a ParameterDict for parameters, and the file's own Buffers for buffers.
"""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterator, Sequence
from typing import Any

from graphwright.emitters.names import identifier
from graphwright.emitters.program import naming
from graphwright.emitters.program import tree as t
from graphwright.emitters.program.tree import Dialect, Expr
from graphwright.emitters.program.uses import follows, weight_role
from graphwright.emitters.structure import Block
from graphwright.emitters.structure.weights import Path, is_learned, weight_path
from graphwright.ir import Node, Role, Value

_LONGEST_KEY = 56
_USUAL_SLOTS = ("weight", "weights", "bias", "w", "b", "kernel")
_DICT_ATTRIBUTES = ("clear", "items", "keys", "pop", "update", "values")
_PARAMETER_DICT_ATTRIBUTES = ("copy", "fromkeys", "get", "popitem", "setdefault")

Level = dict[str, Any]
"""Members, or further levels, by their names."""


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
        for name in _DICT_ATTRIBUTES if block.is_numbered else ():
            self._names.claim(name)
        self._leaves: set[Path] = set()
        self._containers: set[Path] = set()
        self._parameter_lists: set[Path] = set()
        self._owners = {block.paths.get(node, ()) for node in block.nodes() if is_learned(node)}
        self._holders = {
            path[:depth] for path in self._owners for depth in range(len(block.path) + 1, len(path))
        }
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
            if path and len(weights) > 1 and len({weight.name for weight in weights}) == 1:
                path = (*path, "weight")  # Weights that were rearranged go by their layer's name.
            # A tied weight may go by the name that it has in another module.
            is_here = len(path) > len(block.path) + 1 and path[: len(block.path)] == block.path
            is_here &= node is None or block.paths.get(node, ())[:-1] not in block.chains
            path = path[:-1] if is_here or node is None else block.paths.get(node, ())
            is_borrowed = not weights and path != block.path and path in self._owners
            if is_borrowed or (not is_here and path in self._holders):
                path = (*path, fallback)
        else:
            fallback = self._role(node, weights[0]) or fallback
        name = fallback if block.path else naming.member_name(node, weights, fallback, is_layer)
        if name in self._names and not name.startswith(fallback) and not name.endswith(fallback):
            name = f"{name}_{fallback}"
        return self._claim(path if block.paths else (), name, fallback, kind)

    def _role(self, node: Node | None, weight: Value) -> str:
        """The weight's role. A second scale or shift is told apart by what it follows."""
        role = weight_role(weight)
        if role in ("scale", "shift") and role in self._names and weight.role is Role.PARAMETER:
            return f"{maker}_{role}" if node and (maker := follows(node)) else role
        return role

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
            if kind == "buffer" or not is_apart or len(key) == 1:
                return False
            key = key[:-1]
        return not any(key[:length] in self._parameter_lists for length in range(len(key)))

    def _is_free(self, key: Path) -> bool:
        if not key or len(".".join(key)) > _LONGEST_KEY:
            return False
        if key[0].isdecimal() and not self._block.is_numbered:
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
    tree: Level = {}
    for member in module.members:
        *levels, last = member.name.split(".")
        level = tree
        for name in levels:
            level = level.setdefault(name, {})
        level[last] = member
    return list(_assignments(tree, "self", dialect))


def _assignments(level: Level, owner: str, dialect: Dialect) -> Iterator[t.Statement]:
    for name, entry in level.items():
        place, later = _place(owner, name), list[t.Statement]()
        built = _built(entry, place, dialect, later)
        if _kind(entry) == "buffer" and dialect.add_buffer:
            yield t.Evaluate(t.Code(owner).method(dialect.add_buffer, name, built))
        else:
            yield t.Store(built, place=place)
        yield from later


def _kind(entry: Level | t.Member) -> str:
    return entry.kind if isinstance(entry, t.Member) else "layer"


def _built(entry: Level | t.Member, place: str, dialect: Dialect, later: list[t.Statement]) -> Expr:
    """A container takes one kind of member. ``later`` gains the statements that add the others."""
    if isinstance(entry, t.Member):
        entry.access = place
        return entry.initial
    indices = [str(index) for index in range(len(entry))]
    if set(entry) == set(indices) and _is_uniform(entry) and _kind(entry["0"]) == "layer":
        items = [_built(entry[i], f"{place}[{i}]", dialect, later) for i in indices]
        return listed(items, dialect)
    kind = _container_kind(entry)
    given = {
        name: _built(x, _place(place, name), dialect, later)
        for name, x in entry.items()
        if _kind(x) == kind
    }
    later += _assignments({k: x for k, x in entry.items() if k not in given}, place, dialect)
    if kind == "buffer":
        return t.Call(t.helpers.Buffers, tuple(itertools.starmap(t.Keyword, given.items())))
    container = dialect.parameter_dict if kind == "parameter" else dialect.layers.ModuleDict
    return container(t.Dict(tuple(itertools.starmap(t.Pair, given.items()))))


def _container_kind(level: Level) -> str:
    """The kind of member that a level's container is made with."""
    kinds = set(map(_kind, level.values()))
    if "layer" in kinds or not level.keys().isdisjoint(_PARAMETER_DICT_ATTRIBUTES):
        return "layer"
    return "parameter" if "parameter" in kinds else "buffer"


def _is_uniform(entry: Level | t.Member) -> bool:
    """Whether one expression builds all of ``entry``."""
    if isinstance(entry, t.Member):
        return True
    kind = _container_kind(entry)
    return all(_kind(x) == kind and _is_uniform(x) for x in entry.values())


def _place(owner: str, name: str) -> str:
    return f'{owner}["{name}"]' if name.isdecimal() else f"{owner}.{name}"
