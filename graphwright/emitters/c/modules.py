"""The model's modules, and the C function of each.

Statements keep the graph's order, and all that they share is in the context. So where one
function ends and the next starts never changes what is computed.
"""

from __future__ import annotations

import itertools
import math
import re
from dataclasses import replace
from typing import NamedTuple

from graphwright.emitters.c.scalars import comment
from graphwright.emitters.c.text import indented
from graphwright.emitters.c.unit import Unit
from graphwright.emitters.structure.paths import find_modules
from graphwright.emitters.structure.weights import Path, common, stored_by, weight_path
from graphwright.ir.graph import Graph, Node, Scope

MOST_LAYERS = 16
"""The most layers in one function, as a compiler's time grows faster than a function's length."""
_FEWEST_LAYERS = 3
"""A smaller module is written out in its parent."""
_LONGEST_INTERRUPTION = 4
"""So many layers of other modules may stand inside a module without cutting it in two."""
_DEEPEST = 12
_INLINED = re.compile(r"\w{0,99}?(?P<branch>(then|else)_branch)__Inline_\d+__(?P<modules>/.*)")
"""ONNX's inliner puts the name of an If's branch before the module paths inside it."""


def place_in_modules(graph: Graph, outer: Path = ()) -> None:
    """Make each node's scope its recovered module, which the nodes that replace it inherit."""
    for node in graph.nodes:
        if not node.origin.scope and (match := _INLINED.match(node.origin.name)):
            names = [match["branch"], *match["modules"].split("/")[1:-1]]
            node.origin = replace(node.origin, scope=tuple(map(Scope, names[:_DEEPEST])))
    paths = find_modules(graph).paths
    for node in graph.nodes:
        path = paths[node]
        if node.subgraphs and not node.origin.scope:
            # An If or a Loop stands outside all the modules whose weights it reads.
            path = common([path, *filter(None, map(weight_path, stored_by(node)))])
        path = join_indices(path)
        path = outer + path[len(common([outer, path])) :]
        node.origin = replace(node.origin, scope=tuple(map(Scope, path[:_DEEPEST])))
        for subgraph in node.subgraphs:
            if subgraph.failure is None:
                place_in_modules(subgraph, module_of(node))


def join_indices(path: Path) -> Path:
    """A list of modules is no module itself, so ``layer`` and ``0`` are one level."""
    levels: list[str] = []
    for name in path[: 2 * _DEEPEST]:
        if levels and name.isdigit() and not levels[-1][-1:].isdigit():
            levels[-1] += f".{name}"
        else:
            levels.append(name)
    return tuple(levels)


def module_of(node: Node) -> Path:
    return tuple(level.name for level in node.origin.scope[:_DEEPEST])


class Statement(NamedTuple):
    """The lines of one layer, or the call of a function."""

    module: Path
    lines: list[str]
    is_call: bool = False


def arrange(unit: Unit, layers: list[Statement], module: Path = ()) -> list[Statement]:
    """The body of ``module``. The functions that it calls are added to ``unit``."""
    body: list[Statement] = []
    for child, members in _children(layers, module):
        if child == module or len(members) < _FEWEST_LAYERS:
            body += members
        else:
            body.append(define(unit, child, arrange(unit, members, child)))
    count = sum(not statement.is_call for statement in body)
    if count <= MOST_LAYERS:
        return body
    size = math.ceil(count / math.ceil(count / MOST_LAYERS))
    parts: list[list[Statement]] = [[]]
    room = size
    for statement in body:
        if room == 0 and not statement.is_call:
            room = size
            parts.append([])
        parts[-1].append(statement)
        room -= not statement.is_call
    return [define(unit, module, part, f"part {n}") for n, part in enumerate(parts, 1)]


def _children(layers: list[Statement], module: Path) -> list[tuple[Path, list[Statement]]]:
    """The layers in runs, each of one child of ``module`` or of that itself."""

    def child(layer: Statement) -> Path:
        is_inside = layer.module[: len(module)] == module
        return layer.module[: len(module) + 1] if is_inside else module

    runs: list[tuple[Path, list[Statement]]] = []
    for path, group in itertools.groupby(layers, child):
        start, between = len(runs) - 1, 0
        while start >= 0 and runs[start][0] != path and between <= _LONGEST_INTERRUPTION:
            start, between = start - 1, between + len(runs[start][1])
        if path == module or start < 0 or between > _LONGEST_INTERRUPTION:
            runs.append((path, list(group)))
        else:
            runs[start][1].extend(itertools.chain(*(run for _, run in runs[start + 1 :]), group))
            del runs[start + 1 :]
    return runs


def define(unit: Unit, module: Path, body: list[Statement], part: str = "") -> Statement:
    """Add the function of a module, or of a ``part`` of one, to ``unit``, and return its call."""
    if len(body) == 1 and body[0].is_call:
        return body[0]
    name = unit.symbols.function(module, part)
    title = ", ".join(filter(None, [".".join(module)[-80:] or "The model", part]))
    lines = indented(["GW_ENTER(m);", "", *lines_of(body), "return GW_OK;"])
    unit.steps.append(f"{comment(title)}\nGW_OUTLINE int {name}(gw_context *m) {{\n{lines}\n}}\n")
    return Statement(module, [f"GW_TRY({name}(m));"], is_call=True)


def lines_of(body: list[Statement]) -> list[str]:
    """The statements, with a blank line on each side of a layer."""
    lines: list[str] = []
    for before, statement in zip([None, *body], body):
        if before is not None and not (before.is_call and statement.is_call):
            lines.append("")
        lines += statement.lines
    return lines
