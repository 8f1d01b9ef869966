"""Lists of tensors in ``forward``: their types and items, and lists that repeat themselves."""

from __future__ import annotations

import itertools
from collections.abc import Hashable, Sequence
from functools import reduce

from graphwright.emitters.program import printer
from graphwright.emitters.program import tree as t
from graphwright.emitters.program.context import Context
from graphwright.emitters.program.naming import variable_name
from graphwright.emitters.structure.caches import PortList
from graphwright.ir import Value


def list_type(ports: PortList) -> t.TensorList:
    return t.TensorList(frozenset(ports.widths))


def list_variable(ports: PortList) -> t.Variable:
    return t.Variable(variable_name(ports.name, "state"), list_type(ports))


def alias_items(lowering: Context, ports: PortList, whole: t.Expr, values: Sequence[Value]) -> None:
    """Read those of ``values`` that are in ``ports`` from the list ``whole``."""
    is_bare = list_type(ports).is_bare
    for value in values:
        if (place := ports.places.get(value)) is not None:
            lowering.alias(value, whole[place[0]] if is_bare else whole[place[0]][place[1]])


def entry(ports: PortList, items: Sequence[t.Expr]) -> t.Expr:
    """One entry of a list."""
    return items[0] if len(items) == 1 and list_type(ports).is_bare else t.lift(tuple(items))


def first_entries(lowering: Context, ports: PortList, count: int) -> list[t.Expr]:
    return [entry(ports, list(map(lowering.result, items))) for items in ports.entries[:count]]


def entry_target(ports: PortList, room: int) -> tuple[t.Expr, Sequence[t.Expr]]:
    """A loop's target for an entry, and its items. Each has a name if all those fit in ``room``."""
    parts = zip(ports.parts[0], ports.entries[0])
    items = [t.Variable(variable_name(part, "state"), value.type) for part, value in parts]
    if len(items) == 1 or len(printer.text(t.lift(items))) <= room:
        return entry(ports, items), items
    whole = t.Variable("past")
    return whole, [whole[index] for index in range(len(items))]


def period(items: Sequence[Hashable]) -> int:
    """After how many items the sequence starts over."""
    return next(n for n in range(1, len(items) + 1) if items[n:] == items[: len(items) - n])


def written_short(items: Sequence[t.Expr]) -> t.Expr:
    """A list, as a sum of multiples if it repeats: ``[a, b] * 6`` or ``[a] * 9 + [b] * 3``."""

    def total(parts: list[tuple[list[t.Expr], int]]) -> t.Expr:
        terms = (t.lift(part) * count if count > 1 else t.lift(part) for part, count in parts)
        return reduce(lambda a, b: a + b, terms)

    length = period(items)
    turns, rest = divmod(len(items), length)
    cycles = [(list(items[:length]), turns), *([(list(items[:rest]), 1)] if rest else [])]
    runs = [([item], len(list(run))) for item, run in itertools.groupby(items)]
    forms = [total(cycles), t.lift(list(items)), *([total(runs)] if len(runs) < 8 else [])]
    return min(forms, key=lambda form: len(printer.text(form)))


def loop(
    lowering: Context, sources: Sequence[tuple[t.Expr, t.Expr]], body: list[t.Statement]
) -> None:
    """A loop over lists of one length, each given with the variable or tuple for its items."""
    targets, lists = zip(*sources)
    whole = lists[0] if len(lists) == 1 else t.builtins.zip(*lists, strict=True)
    pattern = targets[0] if len(targets) == 1 else t.lift(targets)
    variables = tuple(part for part in pattern.walk() if isinstance(part, t.Variable))
    lowering.block.append(t.For(whole, None, variables, (body,), printer.target_layout(pattern)))
