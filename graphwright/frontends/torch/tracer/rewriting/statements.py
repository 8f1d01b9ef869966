"""Rewriting a function's statements into blocks: inner functions that the hooks call.

    if x.sum() > 0:          def block_1():
        y = -x                   nonlocal y
                                 y = -x
                             hooks.if_(x.sum() > 0, block_1)

``return``, ``break`` and ``continue`` become what a block returns. The statements after one that
may jump are a block of their own.
"""

from __future__ import annotations

import ast
import itertools
from typing import Any

from graphwright.frontends.torch.tracer.rewriting.syntax import (
    SCOPES,
    bound_names,
    call_hook,
    deferred,
    hook,
    in_scope,
    name,
    parameters,
)

_LOOPS = (ast.For, ast.While)
_JUMPS = (ast.Return, ast.Break, ast.Continue)
Statements = list[ast.stmt]


def rewrite_function(function: ast.FunctionDef) -> None:
    """Generators, and functions without control flow, stay as they are."""
    nodes = list(in_scope(function.body))
    if any(isinstance(node, ast.Yield | ast.YieldFrom) for node in nodes):
        return
    if any(isinstance(node, (ast.If, *_LOOPS)) for node in nodes):
        function.body = _Blocks(function).body()


def _may_jump(node: ast.AST, kinds: tuple[type, ...] = _JUMPS) -> bool:
    if isinstance(node, _LOOPS):
        inside = any(_may_jump(part, (ast.Return,)) for part in node.body)
        return inside or any(_may_jump(part, kinds) for part in node.orelse)
    if isinstance(node, (*SCOPES, ast.expr)):
        return False
    return isinstance(node, kinds) or any(_may_jump(x, kinds) for x in ast.iter_child_nodes(node))


def _always_jumps(statements: Statements) -> bool:
    last = statements[-1] if statements else None
    if isinstance(last, ast.If):
        return _always_jumps(last.body) and _always_jumps(last.orelse)
    return isinstance(last, (*_JUMPS, ast.Raise))


class _Jumps(ast.NodeTransformer):
    """Turns the jumps out of a statement into returns, and leaves its inner loops to Python."""

    def __init__(self) -> None:
        self._depth = 0

    def visit(self, node: ast.AST) -> Any:
        if isinstance(node, (*SCOPES, ast.expr)):
            return node
        if isinstance(node, ast.Global | ast.Nonlocal):
            return ast.copy_location(ast.Pass(), node)
        if isinstance(node, ast.Return):
            node.value = call_hook("returning", node, node.value or ast.Constant(None))
        elif isinstance(node, ast.Break | ast.Continue) and not self._depth:
            return ast.copy_location(ast.Return(hook(type(node).__name__.upper())), node)
        elif isinstance(node, _LOOPS):
            self._depth += 1
            node.body = [self.visit(part) for part in node.body]
            self._depth -= 1
            node.orelse = [self.visit(part) for part in node.orelse]
        else:
            self.generic_visit(node)
        return node


class _Blocks:
    def __init__(self, function: ast.FunctionDef) -> None:
        self._function = function
        self._serials = itertools.count()
        self._declarations = [
            node for node in in_scope(function.body) if isinstance(node, ast.Global | ast.Nonlocal)
        ]
        self._globals = {
            each
            for node in self._declarations
            if isinstance(node, ast.Global)
            for each in node.names
        }

    def body(self) -> Statements:
        function = self._function
        docstring = function.body[:1] if ast.get_docstring(function) is not None else []
        targets: Any = [ast.Name(each, ast.Store()) for each in sorted(bound_names(function.body))]
        # Code that never runs makes the variables the function's own, for its blocks to share.
        never = ast.Assign(targets, ast.Constant(None)) if targets else ast.Pass()
        out: Statements = [*docstring, *self._declarations, ast.If(ast.Constant(0), [never], [])]
        block = self._block([*function.body, ast.copy_location(ast.Return(), function)], out)
        out.append(ast.Return(ast.Attribute(ast.Call(block, [], []), "value", ast.Load())))
        return out

    def _block(self, statements: Statements, out: Statements, *arguments: str) -> ast.expr:
        """Define in ``out`` a function that runs ``statements``."""
        return self._define(bound_names(statements), self._convert(statements), out, *arguments)

    def _define(
        self, names: set[str], body: Statements, out: Statements, *arguments: str
    ) -> ast.expr:
        kinds = {ast.Global: names & self._globals, ast.Nonlocal: names - self._globals}
        declared: Statements = [kind(sorted(group)) for kind, group in kinds.items() if group]
        label = f"<block {next(self._serials)}>"
        fields: Any = {"name": label, "args": parameters(*arguments), "decorator_list": []}
        out.append(ast.FunctionDef(body=declared + (body or [ast.Pass()]), **fields))
        return name(label)

    def _convert(self, statements: Statements) -> Statements:
        out: Statements = []
        for index, statement in enumerate(statements):
            jumps = _may_jump(statement)
            rest = statements[index + 1 :] if jumps else []
            if isinstance(statement, ast.If) and rest:
                if _always_jumps(statement.body):
                    statement.orelse, rest = statement.orelse + rest, []
                elif _always_jumps(statement.orelse):
                    statement.body, rest = statement.body + rest, []
            ending = self._statement(statement, out, jumps)
            if ending is not None:
                if rest:
                    ending = call_hook("after", statement, ending, self._block(rest, out))
                out.append(ast.copy_location((ast.Return if jumps else ast.Expr)(ending), ending))
            if jumps:
                break
        return out

    def _statement(self, node: ast.stmt, out: Statements, jumps: bool) -> ast.expr | None:
        """Append what ``node`` needs, and give the expression that runs it, if that is left."""
        if isinstance(node, (ast.If, *_LOOPS)):
            otherwise = [self._block(node.orelse, out)] if node.orelse else []
            if isinstance(node, ast.If):
                return call_hook("if_", node, node.test, self._block(node.body, out), *otherwise)
            if isinstance(node, ast.For):
                taking = ast.copy_location(ast.Assign([node.target], name("<item>")), node.target)
                body = self._block([taking, *node.body], out, "<item>")
                return call_hook("for_", node, node.iter, body, *otherwise)
            test = deferred(node.test)
            if names := bound_names([node.test]):
                test = self._define(names, [ast.Return(node.test)], out)
            return call_hook("while_", node, test, self._block(node.body, out), *otherwise)
        names = bound_names([node])
        if isinstance(node, ast.With):
            node.body = self._convert(node.body)
        else:
            node = _Jumps().visit(node)
        if not jumps or isinstance(node, ast.Return):
            out.append(node)
            return None
        return ast.copy_location(ast.Call(self._define(names, [node], out), [], []), node)
