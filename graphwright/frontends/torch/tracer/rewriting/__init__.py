"""Rewriting a file's syntax tree, so that its control flow goes through the ``hooks`` module."""

from __future__ import annotations

import ast

from graphwright.frontends.torch.tracer.rewriting.expressions import Expressions
from graphwright.frontends.torch.tracer.rewriting.statements import rewrite_function


def rewrite(tree: ast.Module) -> ast.Module:
    """Rewrite the body of every function. Line numbers stay as they are."""
    tree = ast.fix_missing_locations(Expressions().visit(tree))
    functions = [node for node in ast.walk(tree) if isinstance(node, ast.FunctionDef)]
    for function in reversed(functions):
        rewrite_function(function)
    return ast.fix_missing_locations(tree)
