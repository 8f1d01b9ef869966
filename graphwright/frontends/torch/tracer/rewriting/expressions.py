"""Rewriting the expressions that ask for a truth value or a number."""

from __future__ import annotations

import ast
from typing import Any

from graphwright.frontends.torch.tracer.rewriting.syntax import call_hook, deferred, name

_TIED_TO_SCOPE = (ast.NamedExpr, ast.Yield, ast.YieldFrom, ast.Await)


def _can_defer(*nodes: ast.AST) -> bool:
    """Whether the nodes mean the same inside a lambda."""
    return not any(isinstance(part, _TIED_TO_SCOPE) for node in nodes for part in ast.walk(node))


class Expressions(ast.NodeTransformer):
    """Rewrites inside functions. The code of modules and classes runs before any trace."""

    def __init__(self) -> None:
        self._scopes: list[ast.AST] = []

    def visit(self, node: ast.AST) -> Any:
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef | ast.Lambda):
            self._scopes.append(node)
            if isinstance(node, ast.Lambda):
                node.body = self.visit(node.body)
            else:
                node.body = [self.visit(statement) for statement in node.body]
            self._scopes.pop()
            return node
        if not self._scopes or isinstance(self._scopes[-1], ast.ClassDef):
            return self.generic_visit(node)
        if isinstance(node, ast.If | ast.While | ast.IfExp | ast.Assert):
            node.test = self._test(node.test)
        return super().visit(node)

    def _test(self, node: ast.expr) -> ast.expr:
        """Mark the ``and`` and ``or`` whose results are only tested."""
        if isinstance(node, ast.BoolOp):
            vars(node)["is_test"] = True
            node.values = [self._test(value) for value in node.values]
        return node

    def visit_BoolOp(self, node: ast.BoolOp) -> ast.expr:
        self.generic_visit(node)
        if not _can_defer(*node.values[1:]):
            return node
        kinds = ("both", "either") if "is_test" in vars(node) else ("and_", "or_")
        result = node.values[-1]
        for value in reversed(node.values[:-1]):
            result = call_hook(kinds[isinstance(node.op, ast.Or)], node, value, deferred(result))
        return result

    def visit_UnaryOp(self, node: ast.UnaryOp) -> ast.expr:
        if not isinstance(node.op, ast.Not):
            self.generic_visit(node)
            return node
        return call_hook("not_", node, self.visit(self._test(node.operand)))

    def visit_IfExp(self, node: ast.IfExp) -> ast.expr:
        self.generic_visit(node)
        if not _can_defer(node.body, node.orelse):
            return node
        return call_hook("choose", node, node.test, deferred(node.body), deferred(node.orelse))

    def visit_Compare(self, node: ast.Compare) -> ast.expr:
        """``a < b < c`` is ``(lambda left, middle: left < middle and middle < c)(a, b)``."""
        if len(node.ops) == 1 or not _can_defer(*node.comparators[1:]):
            self.generic_visit(node)
            return node
        first = ast.Compare(name("<left>"), node.ops[:1], [name("<middle>")])
        rest = ast.Compare(name("<middle>"), node.ops[1:], node.comparators[1:])
        links = ast.copy_location(ast.BoolOp(ast.And(), [first, rest]), node)
        function = deferred(self.visit(ast.fix_missing_locations(links)), "<left>", "<middle>")
        operands = [self.visit(node.left), self.visit(node.comparators[0])]
        return ast.copy_location(ast.Call(function, operands, []), node)

    def visit_Call(self, node: ast.Call) -> ast.expr:
        self.generic_visit(node)
        if isinstance(node.func, ast.Name) and node.func.id == "super" and not node.args:
            node.args = self._super_arguments()
        node.func = call_hook("aware", node.func, node.func)
        return node

    def _super_arguments(self) -> list[ast.expr]:
        """What ``super()`` finds by itself, until it is moved into an inner function."""
        function: Any = self._scopes[-1]
        first = [*function.args.posonlyargs, *function.args.args][:1]
        in_class = any(isinstance(scope, ast.ClassDef) for scope in self._scopes)
        return [name("__class__"), name(first[0].arg)] if first and in_class else []

    def visit_Subscript(self, node: ast.Subscript) -> ast.expr:
        self.generic_visit(node)
        is_plain = not isinstance(node.slice, ast.Slice | ast.Tuple)
        if is_plain and isinstance(node.ctx, ast.Load):
            return call_hook("item", node, node.value, node.slice)
        if not isinstance(node.slice, ast.Tuple):
            node.value = call_hook("closed", node, node.value)
        return node

    def visit_ListComp(self, node: ast.ListComp) -> ast.expr:
        clause, *others = node.generators
        if others or clause.ifs or clause.is_async or not _can_defer(node.elt):
            self.generic_visit(node)
            return node
        # A lambda cannot unpack its argument, but a comprehension over that one item can.
        once = ast.comprehension(clause.target, ast.List([name("<item>")], ast.Load()), [], 0)
        result = ast.Subscript(
            ast.ListComp(self.visit(node.elt), [once]), ast.Constant(0), ast.Load()
        )
        function = deferred(ast.copy_location(result, node.elt), "<item>")
        return call_hook("collect", node, self.visit(clause.iter), function)

    def visit_comprehension(self, node: ast.comprehension) -> ast.comprehension:
        self.generic_visit(node)
        node.iter = call_hook("closed", node.iter, node.iter)
        return node

    def visit_Raise(self, node: ast.Raise) -> ast.Raise:
        self.generic_visit(node)
        node.exc = node.exc and call_hook("raised", node, node.exc)
        return node

    def visit_Assert(self, node: ast.Assert) -> ast.stmt:
        message = node.msg or ast.Constant(f"assert {ast.unparse(node.test)}")
        error = ast.copy_location(ast.Call(name("AssertionError"), [message], []), node)
        ast.fix_missing_locations(error)
        failed = ast.copy_location(ast.UnaryOp(ast.Not(), node.test), node)
        statement = ast.If(failed, [ast.copy_location(ast.Raise(error), node)], [])
        return self.visit(ast.copy_location(statement, node))

    def visit_AnnAssign(self, node: ast.AnnAssign) -> ast.stmt:
        """An annotated name cannot be ``nonlocal``, and in a function the annotation is unused."""
        plain = ast.Assign([node.target], node.value) if node.value else ast.Pass()
        return self.visit(ast.copy_location(plain, node))

    def visit_ExceptHandler(self, node: ast.ExceptHandler) -> ast.ExceptHandler:
        self.generic_visit(node)
        node.body.insert(0, ast.Expr(call_hook("keep_refusal", node, call_hook("exception", node))))
        return node
