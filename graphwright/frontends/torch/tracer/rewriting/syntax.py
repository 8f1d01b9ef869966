"""Small pieces of syntax trees, and questions about them."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Iterator
from typing import Any

from graphwright.frontends.torch.tracer.reporting import HOOKS

SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda, ast.ClassDef)


def name(identifier: str) -> ast.Name:
    return ast.Name(identifier, ast.Load())


def hook(attribute: str) -> ast.expr:
    return ast.Attribute(name(HOOKS), attribute, ast.Load())


def call_hook(attribute: str, at: Any, *arguments: ast.expr) -> ast.expr:
    """A call that tracebacks show at the first line of ``at``."""
    return located(ast.Call(hook(attribute), list(arguments), []), at)


def located(node: ast.expr, at: Any) -> ast.expr:
    node.lineno = node.end_lineno = at.lineno
    node.col_offset = node.end_col_offset = at.col_offset
    return node


def parameters(*names: str) -> ast.arguments:
    return ast.arguments([], [ast.arg(each) for each in names], None, [], [], None, [])


def deferred(body: ast.expr, *names: str) -> ast.expr:
    return ast.copy_location(ast.Lambda(parameters(*names), body), body)


def in_scope(nodes: Iterable[ast.AST]) -> Iterator[ast.AST]:
    """``nodes`` and all below them, but not the insides of functions and classes."""
    pending = list(nodes)
    while pending:
        yield (node := pending.pop())
        if isinstance(node, ast.comprehension):
            pending += [node.iter, *node.ifs]
        elif not isinstance(node, SCOPES):
            pending += ast.iter_child_nodes(node)


def bound_names(statements: Iterable[ast.AST]) -> set[str]:
    """The variables that ``statements`` assign or delete."""
    names = set()
    for node in in_scope(statements):
        if isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Load):
            names.add(node.id)
        elif isinstance(node, ast.alias):
            names.add(node.asname or node.name.partition(".")[0])
        elif isinstance(node, ast.MatchMapping) and node.rest:
            names.add(node.rest)
        elif isinstance(bound := getattr(node, "name", None), str):
            names.add(bound)
    return names
