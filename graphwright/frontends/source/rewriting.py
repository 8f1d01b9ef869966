"""Rewriting a syntax tree so that its control flow can be traced."""

import ast


def rewrite(tree: ast.Module) -> ast.Module:
    return tree
