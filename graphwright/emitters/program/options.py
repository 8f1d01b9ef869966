"""Making blocks equal that differ only in steps which some leave out. Each becomes a flag.

So one class serves the inverted residuals with and without squeeze-and-excite or a shortcut.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from graphwright.emitters.program import tree as t
from graphwright.emitters.program import unify

_DROPOUT = "self.dropout"
_OPTIONAL_MEMBERS = ("self.se", _DROPOUT, "self.shortcut")
_RESIDUAL = "residual"
_FEWEST_CHANNELS = 8
"""A smaller number that equals another one may do so by chance."""


class _Core(NamedTuple):
    """A class, its ``options``, and the numbers in the rest of its setup."""

    module: t.Class
    options: dict[str, t.Statement]
    numbers: list[t.Expr]


def share_options(modules: Sequence[t.Class], identity: t.Call) -> None:
    """Rewrite otherwise equal ``modules`` after one of them that has the options of all."""
    groups: dict[Hashable, list[_Core]] = defaultdict(list)
    for module in modules:
        is_plain = all(x.place for x in module.setup) and not any(x.blocks for x in module.body)
        if is_plain and len(module.members) > 1:
            unify.outline(module)  # This writes out the defaults, so that arguments line up.
            options = _options(module)
            reduced = _without(module, options)
            key, numbers = unify.outline(reduced)
            in_body = unify.outline(replace(reduced, setup=[]))[1]
            groups[key, *in_body].append(_Core(module, options, numbers))
    for group in groups.values():
        fullest = max(group, key=lambda core: len(core.options))
        group = [core for core in group if _is_part_of(core, fullest)]
        if any(len(core.options) < len(fullest.options) for core in group):
            _rewrite(group, fullest, identity)


def derive_residual(module: t.Class, calls: list[list[t.Expr]]) -> list[list[t.Expr]]:
    """Work the flag out from the sizes, if just those blocks have a shortcut that keep them.

    ``calls`` has the arguments of each instance, which are returned without the flag.
    """
    named = {argument.name: argument for argument in module.arguments}
    store = next((x for x in module.setup if x.value is named.get(_RESIDUAL)), None)
    if store is None or not {"in_channels", "out_channels"} <= named.keys():
        return calls
    for call in calls:
        given = dict(zip(named, map(_value, call)))
        is_kept = given["in_channels"] == given["out_channels"]
        is_kept &= given.get("stride", t.Literal(1)) == t.Literal(1)
        if given[_RESIDUAL] != t.Literal(is_kept):
            return calls
    flag, index = named[_RESIDUAL], list(named).index(_RESIDUAL)
    module.substitute(lambda expr: t.Code(store.place) if expr is flag else expr)
    store.value = t.binary(named["in_channels"], "==", named["out_channels"])
    if "stride" in named:
        store.value = t.binary(t.binary(named["stride"], "==", 1), "and", store.value)
    del module.arguments[index], module.annotations[index], module.defaults[_RESIDUAL]
    return [call[:index] + call[index + 1 :] for call in calls]


def _replaced(expr: t.Expr, new: dict[t.Expr, t.Expr]) -> t.Expr:
    if isinstance(expr, t.Variable | t.Member):
        return new.get(expr, expr)
    return expr.map(lambda child: _replaced(child, new))


def _options(module: t.Class) -> dict[str, t.Statement]:
    """The first statement of each option."""
    options: dict[str, t.Statement] = {}
    for statement in module.body:
        name, operand = _option(statement, module)
        if operand is not None:
            options.setdefault(name, statement)
    return options


def _without(module: t.Class, options: Mapping[str, t.Statement]) -> t.Class:
    """A copy of ``module`` that leaves these options out."""
    body: list[t.Statement] = []
    skipped: dict[t.Expr, t.Expr] = {}
    for statement in module.body:
        if statement in options.values():
            operand = _option(statement, module)[1]
            assert operand is not None
            skipped[statement.targets[0]] = skipped.get(operand, operand)
        else:
            body.append(replace(statement, value=_replaced(statement.value, skipped)))
    setup = [replace(x) for x in module.setup if x.place not in options]
    return replace(module, setup=setup, body=body)


def _option(statement: t.Statement, module: t.Class) -> tuple[str, t.Variable | None]:
    """Which option a statement is, and what stands for its result where it is left out."""
    value = statement.value
    if not isinstance(statement, t.Assign):
        return "", None
    if isinstance(value, t.Call) and isinstance(value.function, t.Member):
        if value.function.access in _OPTIONAL_MEMBERS and list(value.arguments) == statement.reads:
            return value.function.access, statement.reads[0] if len(value.arguments) == 1 else None
    elif isinstance(value, t.Binary) and value.operator == "+" and statement is module.body[-2]:
        others = [x for x in statement.reads if x not in module.parameters]
        if value.children == statement.reads and len(others) == len(module.parameters) == 1:
            return _RESIDUAL, others[0]
    return "", None


def _constructor(core: _Core, place: str) -> t.Expr:
    return next(statement.value for statement in core.module.setup if statement.place == place)


def _is_part_of(core: _Core, fullest: _Core) -> bool:
    """Whether ``core`` is ``fullest`` less some options, with the others of one kind and place."""
    if not core.options.keys() <= fullest.options.keys():
        return False
    lacking = {name: x for name, x in fullest.options.items() if name not in core.options}
    reduced = _without(fullest.module, lacking)
    return unify.outline(reduced)[0] == unify.outline(core.module)[0]


def _rewrite(group: list[_Core], fullest: _Core, identity: t.Call) -> None:
    flags = {name: [name in core.options for core in group] for name in fullest.options}
    constructors = {
        place: _optional_constructors(group, place, identity, flags.get(_RESIDUAL) == flags[place])
        for place in flags
        if place != _RESIDUAL and not all(flags[place])
    }
    go_together = _DROPOUT in constructors and flags[_DROPOUT] == flags.get(_RESIDUAL)
    if is_dropout_inside := go_together and _feeds(fullest, _DROPOUT, _RESIDUAL):
        constructors[_DROPOUT] = [x.children[0] for x in constructors[_DROPOUT]]
    model = replace(fullest.module)
    steps = {statement: name for name, statement in fullest.options.items()}
    for index, core in enumerate(group):
        module = core.module
        stores = {statement.place: statement for statement in module.setup}
        members = {member.access: member for member in module.members}
        for place, column in constructors.items():
            stores[place] = t.Store(column[index], place=place)
            name = place.removeprefix("self.")
            members.setdefault(place, t.Member(name, "layer", column[index], {}, place))
        new: dict[t.Expr, t.Expr] = {x: members[x.access] for x in model.members}
        new.update(zip(model.parameters, module.parameters))
        own = iter([x for x in module.body if x not in core.options.values()])
        body = []
        for statement in model.body:
            name = steps.get(statement, "")
            twin = core.options.get(name) if name else next(own)
            value = statement.value
            if name == _RESIDUAL and not all(flags[name]):
                (branch,) = (x for x in statement.reads if x not in model.parameters)
                if is_dropout_inside:
                    branch = fullest.options[_DROPOUT].reads[0]
                value = t.Conditional(value, t.Literal(twin is not None), branch, _RESIDUAL)
            targets = tuple(replace(x) for x in (twin or statement).targets)
            written = replace(twin or replace(statement, node=None, covers=[]), targets=targets)
            written.value = _replaced(value, new)
            body.append(written)
            new.update(zip(statement.targets, targets))
        module.setup = [stores[statement.place] for statement in model.setup]
        module.members, module.body = list(members.values()), body


def _feeds(core: _Core, first: str, second: str) -> bool:
    return core.options[first].targets[0] in core.options[second].reads


def _optional_constructors(
    group: list[_Core], place: str, identity: t.Call, is_residual: bool
) -> list[t.Expr]:
    """Each class's member. Where it is left out, its sizes are those that it would have.

    A size that follows from no other is 0 there, and serves as the flag.
    """
    calls = {i: _constructor(core, place) for i, core in enumerate(group) if place in core.options}
    first = next(iter(calls.values()))
    assert isinstance(first, t.Call)
    known = Counter(zip(*(core.numbers for core in group)))
    tests: Sequence[t.Expr] = [t.Literal(index in calls) for index in range(len(group))]
    columns = []
    for position, argument in enumerate(first.arguments):
        given = {i: _value(call.children[1 + position]) for i, call in calls.items()}
        usual = _value(argument)
        size = usual.value if isinstance(usual, t.Literal) and type(usual.value) is int else 0
        is_fixed = len(set(given.values())) == 1
        matches = (x for x, _ in known.most_common() if all(x[i] == given[i] for i in given))
        column = None if is_fixed and size < _FEWEST_CHANNELS else next(matches, None)
        if column is None:
            is_flag = not is_fixed and all(map(_is_size, given.values()))
            column = tuple(
                given.get(i, t.Literal(0) if is_flag else usual) for i in range(len(group))
            )
            tests = column if is_flag else tests
        columns.append([_like(argument, value) for value in column])
    meaning = _RESIDUAL if is_residual else place.removeprefix("self.")
    made = (t.Call(first.function, tuple(x[i] for x in columns)) for i in range(len(group)))
    return [t.Conditional(call, test, identity, meaning) for call, test in zip(made, tests)]


def _is_size(expr: t.Expr) -> bool:
    return isinstance(expr, t.Literal) and type(expr.value) is int and expr.value > 0


def _value(argument: t.Expr) -> t.Expr:
    return argument.value if isinstance(argument, t.Keyword) else argument


def _like(argument: t.Expr, value: t.Expr) -> t.Expr:
    return replace(argument, value=value) if isinstance(argument, t.Keyword) else value
