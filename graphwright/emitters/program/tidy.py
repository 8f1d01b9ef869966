"""From a statement for each node to lines that a person would write."""

from __future__ import annotations

from collections import Counter
from dataclasses import replace

from graphwright.emitters.program import printer
from graphwright.emitters.program import tree as t
from graphwright.emitters.program.naming import name_variables

_COMFORTABLE_WIDTH = 84
"""Inlining stops short of the line's end, since names may yet grow."""
_MOST_NESTED_CALLS = 3


def prune(module: t.Class) -> None:
    """Drop what is unused."""
    while _prune(module.body, _read_counts(module.body)):
        pass


def tidy(module: t.Class) -> None:
    """Inline what is used once, name the rest, and make each line fit."""
    writes = Counter(target for statement in t.walk(module.body) for target in statement.targets)
    hints = {x: x.name for x in module.parameters if not x.telling}
    for parameter in hints:
        parameter.name = "x"  # Lines are measured with the name that it will most likely get.
    _Inliner(_read_counts(module.body), writes).visit(module.body, printer.BODY_DEPTH)
    name_variables(module, hints)
    while _shorten(module.body, printer.BODY_DEPTH):
        name_variables(module, hints)
    for block in [module.body, *(inner for s in t.walk(module.body) for inner in s.blocks)]:
        block[:] = [statement for statement in block if not _assigns_itself(statement)]


def _assigns_itself(statement: t.Statement) -> bool:
    is_copy = isinstance(statement, t.Assign) and isinstance(statement.value, t.Variable)
    return is_copy and printer.text(statement.value) == statement.targets[0].name


def _read_counts(body: list[t.Statement]) -> Counter[t.Variable]:
    return Counter(variable for statement in t.walk(body) for variable in statement.reads)


def _prune(block: list[t.Statement], reads: Counter[t.Variable]) -> bool:
    """Remove assignments that nothing reads, and index where one item is all that is unpacked."""
    kept, changed = [], False
    for statement in reversed(block):
        for inner in statement.blocks:
            changed |= _prune(inner, reads)
        used = [index for index, target in enumerate(statement.targets) if reads[target]]
        if isinstance(statement, t.Assign | t.Unpack) and not used:
            reads.subtract(statement.reads)
            changed = True
            continue
        if isinstance(statement, t.Unpack) and len(used) == 1 and not statement.place:
            value, (index,) = statement.value, used
            item = value.items[index] if isinstance(value, t.Items) else value[index]
            statement = t.Assign(item, statement.node, (statement.targets[index],))
        kept.append(statement)
    block[:] = reversed(kept)
    return changed


def _substitute(expr: t.Expr, old: t.Expr, new: t.Expr) -> t.Expr:
    return new if expr is old else expr.map(lambda child: _substitute(child, old, new))


def _nesting(expr: t.Expr) -> int:
    """How many calls deep the arguments of calls go."""
    if isinstance(expr, t.Call):
        return max([_nesting(expr.function), 1, *(1 + _nesting(x) for x in expr.arguments)])
    return max(map(_nesting, expr.children), default=0)


class _Inliner:
    def __init__(self, reads: Counter[t.Variable], writes: Counter[t.Variable]) -> None:
        self.reads = reads
        self.writes = writes

    def visit(self, block: list[t.Statement], depth: int) -> None:
        pending: dict[t.Variable, t.Statement] = {}
        inlined = set()
        for statement in block:
            reads = [] if isinstance(statement, t.While) else statement.reads
            is_wide = len(reads) > _COMFORTABLE_WIDTH  # It cannot fit, and trying is slow.
            for variable in reversed(reads):
                source = pending.get(variable)
                if source is None or (is_wide and source.value.children):
                    continue
                if self._absorb(statement, source, depth):
                    inlined.add(source)
            for inner in statement.blocks:
                self.visit(inner, depth + 1)
            if statement.blocks or any(self.writes[target] > 1 for target in statement.targets):
                pending.clear()  # What they read may have changed.
            elif isinstance(statement, t.Assign) and self.reads[statement.targets[0]] == 1:
                (target,) = statement.targets
                if target.type is None or not target.telling:
                    pending[target] = statement
        block[:] = [statement for statement in block if statement not in inlined]

    def _absorb(self, statement: t.Statement, source: t.Statement, depth: int) -> bool:
        merged = replace(
            statement, value=_substitute(statement.value, source.targets[0], source.value)
        )
        first, *rest = printer.head(merged, depth)
        is_short = not rest and len(first) <= _COMFORTABLE_WIDTH
        if source.value.children and not (
            is_short and _nesting(merged.value) <= _MOST_NESTED_CALLS
        ):
            return False
        statement.value = merged.value
        statement.covers += source.nodes
        return True


def _parts(expr: t.Expr) -> list[t.Expr]:
    """The largest pieces of ``expr`` that could be given a name."""
    parts = []
    for child in expr.children:
        is_callee = isinstance(expr, t.Call) and child is expr.function
        if is_callee or isinstance(child, t.Keyword | t.Slice):
            parts += _parts(child)
        elif child.children or isinstance(child, t.Member):
            parts.append(child)
    return parts


def _shorten(block: list[t.Statement], depth: int) -> bool:
    """Name the longest piece of each statement that does not fit, and say whether any had one."""
    result: list[t.Statement] = []
    changed = False
    for statement in block:
        for inner in statement.blocks:
            changed |= _shorten(inner, depth + 1)
        movable = not isinstance(statement, t.While)
        if movable and not printer.fits(statement, depth) and (parts := _parts(statement.value)):
            longest, name = max(parts, key=lambda part: len(printer.text(part))), t.Variable("part")
            result.append(t.Assign(longest, statement.node, (name,)))
            statement.value = _substitute(statement.value, longest, name)
            changed = True
        result.append(statement)
    block[:] = result
    return changed
