"""Making a Sequential of each list of modules that are called one after the other."""

from __future__ import annotations

import itertools
from collections import Counter, defaultdict

from graphwright.emitters.program import tree as t
from graphwright.emitters.program.members import listed


def fuse_chains(module: t.Class, dialect: t.Dialect, shortest: int) -> None:
    """The keys stay as they are. A list of one is written as a repeat, as its twins' lists are."""
    lists: dict[str, list[t.Member]] = defaultdict(list)
    for member in module.members:
        levels = member.name.split(".")
        for depth in range(1, len(levels)):
            lists[".".join(levels[:depth])].append(member)
    if not lists:
        return
    uses = Counter(
        part
        for statement in t.walk(module.body)
        for part in statement.value.walk()
        if isinstance(part, t.Variable | t.Member)
    )
    calls: dict[t.Expr, t.Statement] = {
        statement.value.function: statement
        for statement in module.body
        if isinstance(statement, t.Assign) and isinstance(statement.value, t.Call)
    }
    for name, members in lists.items():
        is_whole = [x.name for x in members] == [f"{name}.{i}" for i in range(len(members))]
        if is_whole and len(members) >= shortest and all(uses[x] == 1 for x in members):
            chain = [calls[member] for member in members if member in calls]
            if len(chain) == len(members) and _is_chain(chain, uses):
                _fuse(module, name, members, chain, dialect)


def _arguments(statement: t.Statement) -> tuple[t.Expr, ...]:
    assert isinstance(statement.value, t.Call)
    return statement.value.arguments


def _is_chain(chain: list[t.Statement], uses: Counter[t.Variable | t.Member]) -> bool:
    return len(_arguments(chain[0])) == 1 and all(
        _arguments(after) == before.targets and uses[before.targets[0]] == 1
        for before, after in itertools.pairwise(chain)
    )


def _fuse(
    module: t.Class,
    name: str,
    members: list[t.Member],
    chain: list[t.Statement],
    dialect: t.Dialect,
) -> None:
    items = [member.initial for member in members]
    initial = listed(items, dialect, sequential=True)
    if len(items) == 1:
        initial = dialect.layers.Sequential(t.Starred(t.Repeat(items[0], t.Literal(1))))
    weights = {
        f"{index}.{key}": value
        for index, member in enumerate(members)
        for key, value in member.weights.items()
    }
    whole = module.members[module.members.index(members[0])] = t.Member(
        name, "layer", initial, weights
    )
    first, *rest = chain
    first.value, first.targets = whole(*_arguments(first)), chain[-1].targets
    first.covers += [node for statement in rest for node in statement.nodes]
    fused = {*members, *rest}
    module.members[:] = [member for member in module.members if member not in fused]
    module.body[:] = [statement for statement in module.body if statement not in fused]
