"""Making classes equal that differ only in their activations, which become an argument."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from typing import NamedTuple

from graphwright.emitters.program import tree as t
from graphwright.emitters.program import unify

_MOST_ARGUMENTS = 2
"""Classes that would need more activations than this as arguments stay apart."""

Layer = Callable[[t.Expr], t.Call | None]
"""For the call of an activation function, the constructor of the layer that does the same."""
Column = tuple[t.Call | None, ...]
"""The activation that each class has in one place."""


class _Stripped(NamedTuple):
    """A class, its body without activations, and those by the statement that they follow."""

    module: t.Class
    body: list[t.Statement]
    activations: dict[int, t.Statement]


def share_activations(modules: Sequence[t.Class], layer: Layer, identity: t.Call) -> None:
    """Where otherwise equal ``modules`` differ in an activation, give each a layer for it."""
    groups: dict[Hashable, list[_Stripped]] = defaultdict(list)
    for module in modules:
        stripped = _strip(module, layer)
        setup = [replace(statement) for statement in module.setup]
        groups[unify.outline(replace(module, setup=setup, body=stripped.body))[0]].append(stripped)
    for group in groups.values():
        if not _share(group, layer, identity):
            by_settings: dict[Hashable, list[_Stripped]] = defaultdict(list)
            for own in group:
                layers = (layer(statement.value) for statement in own.activations.values())
                by_settings[frozenset(x for x in layers if x and x.arguments)].append(own)
            for part in by_settings.values():
                _share(part, layer, identity)


def _strip(module: t.Class, layer: Layer) -> _Stripped:
    """Only an activation that is the one reader of a result is taken out."""
    reads = Counter(x for statement in t.walk(module.body) for x in statement.reads)
    writes = Counter(x for statement in t.walk(module.body) for x in statement.targets)
    body: list[t.Statement] = []
    activations: dict[int, t.Statement] = {}
    places: dict[t.Variable, int] = {}
    for statement in module.body:
        is_assignment = isinstance(statement, t.Assign) and writes[statement.targets[0]] == 1
        if is_assignment and layer(statement.value) and len(statement.reads) == 1:
            (operand,) = statement.reads
            if operand in places and reads[operand] == 1:
                activations[places[operand]] = statement
                body[places[operand]].targets = statement.targets
                continue
        if is_assignment and statement.targets[0].type is not None:
            places[statement.targets[0]] = len(body)
        body.append(replace(statement))
    return _Stripped(module, body, activations)


def _share(group: list[_Stripped], layer: Layer, identity: t.Call) -> bool:
    """Rewrite the classes of ``group``, unless no argument can stand for their activations."""
    columns = {
        place: tuple(
            layer(own.activations[place].value) if place in own.activations else None
            for own in group
        )
        for place in sorted({place for own in group for place in own.activations})
    }
    varying = [column for column in dict.fromkeys(columns.values()) if len(set(column)) > 1]
    constructors = {column: _constructors(column, identity) for column in varying}
    if len(varying) > _MOST_ARGUMENTS or not all(constructors.values()):
        return False
    for index, own in enumerate(group if varying else ()):
        members = {
            column: unify.add_layer(own.module, "activation", x[index], {})
            for column, x in constructors.items()
        }
        own.module.body = []
        for place, statement in enumerate(own.body):
            own.module.body.append(statement)
            if place in columns:
                own.module.body.append(
                    _activate(statement, own.activations.get(place), members.get(columns[place]))
                )
    return True


def _constructors(column: Column, identity: t.Call) -> list[t.Expr]:
    """Each class's layer, in a form that differs only in a flag or in the layer's class."""
    kinds = {layer for layer in column if layer is not None}
    if len(kinds) == 1:
        (only,) = kinds
        return [t.Conditional(only, t.Literal(x is not None), identity) for x in column]
    if any(layer.arguments for layer in kinds):
        return []
    classes = ((layer or identity).function for layer in column)
    return [t.LayerClass(x.module, x.name)() for x in classes if isinstance(x, t.Global)]


def _activate(
    statement: t.Statement, activation: t.Statement | None, member: t.Member | None
) -> t.Statement:
    """The statement that takes over the target of ``statement``, and applies the activation."""
    (target,) = statement.targets
    operand = activation.reads[0] if activation else t.Variable("y", target.type, telling=False)
    statement.targets = (operand,)
    activation = activation or t.Assign(operand, None, (target,))
    return replace(activation, value=member(operand)) if member else activation
