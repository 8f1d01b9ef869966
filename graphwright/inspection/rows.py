"""The rows of a report: one for each module, and for each layer that stands outside one."""

from __future__ import annotations

import itertools
from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass, field, replace

from graphwright.inspection.modules import Module, in_parts
from graphwright.inspection.survey import Figures, Survey
from graphwright.inspection.wording import shape_text
from graphwright.ir import Node, Value
from graphwright.text import count_of

_SCREEN = 50
"""With no depth asked for, a table gets another level if that keeps it to so many rows."""
_MOST_ROWS = 80
_FEWEST_REPEATS = 3
_MOST_KINDS = 3


@dataclass
class Row:
    """Some nodes. One that is not a module is named after its ``result``."""

    name: str
    kind: str
    nodes: list[Node]
    result: Value | None
    figures: Figures
    children: list[Row] = field(default_factory=list)
    is_merged: bool = False
    """It stands for several rows, and ``name`` is the last one's."""


def rows_of(survey: Survey, module: Module) -> list[Row]:
    """The rows inside ``module``. Nodes with no weights or products join the layer before them."""
    groups: list[Module | list[Node]] = []
    for item in module.items:
        last = groups[-1] if groups else None
        if isinstance(item, Module):
            groups.append(item)
        elif _is_layer(survey, item):
            groups.append([item])
        elif isinstance(last, list) and not set(last[-1].outputs).isdisjoint(item.operands):
            last.append(item)
    return [
        _module_row(survey, group) if isinstance(group, Module) else _layer_row(survey, group)
        for group in groups
    ]


def _is_layer(survey: Survey, node: Node) -> bool:
    figures = survey.figures([node])
    return bool(figures.parameters or figures.macs or not figures.whole_macs)


def _layer_row(survey: Survey, nodes: list[Node]) -> Row:
    result = survey.result(nodes) or next((v for n in reversed(nodes) for v in n.outputs), None)
    name = nodes[0].kind if result is None else survey.names[result]
    return Row(name, _kinds(survey, nodes), nodes, result, survey.figures(nodes))


def _module_row(survey: Survey, module: Module) -> Row:
    """A module that holds no other is one row, whatever arithmetic it is spelled with."""
    nodes, is_leaf = module.nodes, all(isinstance(item, Node) for item in module.items)
    children = rows_of(survey, module)
    if is_leaf and sum(row.figures.macs > 0 for row in children) < 2:
        children = []
    kind = module.kind or (_kinds(survey, nodes) if is_leaf else "")
    return Row(module.path, kind, nodes, survey.result(nodes), survey.figures(nodes), children)


def _kinds(survey: Survey, nodes: list[Node]) -> str:
    if len(nodes) <= _MOST_KINDS and len(text := " ".join(n.kind for n in nodes)) < 24:
        return text
    main = max(nodes, key=lambda node: survey.tally.multiply_adds[node])
    if len(nodes) == 1:
        return main.kind
    has_products = survey.tally.multiply_adds[main]
    return f"{main.kind} +{len(nodes) - 1}" if has_products else count_of(len(nodes), "node")


def listed(rows: list[Row], depth: int | None) -> Iterator[tuple[int, Row]]:
    """Each row down to ``depth`` levels, or all, with its level from 0."""
    for row in rows if depth is None or depth > 0 else ():
        yield 0, row
        inner = listed(row.children, None if depth is None else depth - 1)
        yield from ((level + 1, child) for level, child in inner)


def relative(shown: Iterable[tuple[int, Row]]) -> Iterator[tuple[int, Row]]:
    """The rows, with ``encoder.layer.0`` under ``encoder`` called ``.layer.0``."""
    around: list[str] = []
    for level, row in shown:
        around[level:] = [row.name]
        outer = around[level - 1] if level else ""
        is_inside = row.name.startswith(f"{outer}.")
        yield level, replace(row, name=row.name.removeprefix(outer)) if is_inside else row


def overview(survey: Survey, rows: list[Row]) -> list[tuple[int, Row]]:
    """As many levels as fit a screen or two, with repeats merged."""
    rows = _without_repeats(survey, rows)
    if len(rows) > _MOST_ROWS:
        return [(0, _merged(survey, part, "rows")) for part in in_parts(rows, _SCREEN)]
    shown = list(listed(rows, 1))
    for depth in itertools.count(2):
        deeper = list(listed(rows, depth))
        if not len(shown) < len(deeper) <= _SCREEN:
            break
        shown = deeper
    return shown


def _without_repeats(survey: Survey, rows: list[Row]) -> list[Row]:
    def outline(row: Row) -> Hashable:
        shape = row.result and shape_text(survey.tally.type_of(row.result))
        return row.name.rstrip("0123456789"), row.figures.parameters, row.figures.macs, shape

    kept = []
    for _, group in itertools.groupby(rows, outline):
        first, *others = group
        if len(others) + 1 >= _FEWEST_REPEATS:
            others = [_merged(survey, others, "more alike")]
        for row in [first, *others]:
            children = _without_repeats(survey, row.children)
            kept.append(replace(row, children=children))
    return kept


def _merged(survey: Survey, rows: list[Row], what: str) -> Row:
    last, nodes = rows[-1], [node for row in rows for node in row.nodes]
    if len(rows) == 1:
        return last
    figures = survey.figures(nodes)
    return Row(last.name, f"{len(rows)} {what}", nodes, last.result, figures, is_merged=True)
