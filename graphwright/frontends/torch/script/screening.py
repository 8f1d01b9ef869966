"""What the code of a file calls, found without running it."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from graphwright.errors import UnsupportedError
from graphwright.frontends.torch.script import operators
from graphwright.frontends.torch.script.operators.plain import BUILTINS
from graphwright.frontends.torch.script.syntax import ROOT, Code, CodeFile, dotted, operator_name
from graphwright.runtime.extras import UnavailableError

_SELDOM_RUN = {
    "_no_grad_embedding_renorm_", "_upsample_lanczos2d_aa", "binary_cross_entropy_with_logits",
    "embedding_renorm_", "prim::RaiseException", "resize", "smooth_l1_loss",
    "torchvision::box_iou_rotated",
}  # fmt: skip
"""These only compute. We may lack them, but torch's and torchvision's layers have them in branches
for training or for rare settings, or have a method of that name."""
_SPECIAL = {"annotate", "unchecked_cast", "uninitialized", "isinstance", "getattr", "setattr"}
_CALLABLE = {*BUILTINS, *_SPECIAL, "range", "fork"}
_NAMESPACES = ("torch", "ops", ROOT)


def missing_operators(code: Code, reached: str) -> UnsupportedError:
    """The error for the operator ``reached``, which lists every other that we lack as well."""
    places: dict[str, list[str]] = {reached: []}
    for file, call in _calls(code):
        name = operator_name(call.func)
        if name and not operators.exists(name) and (name == reached or name not in _SELDOM_RUN):
            places.setdefault(name, []).append(f"{file.name}:{call.lineno}")
    first, *others = (
        f"\n  {name if '::' in name else f'aten::{name}'}"
        + (f"   {len(found)} call{'s' * (len(found) > 1)}, first at {found[0]}" if found else "")
        for name, found in places.items()
    )
    also = "\nIts code also has these, which a call may or may not reach" if others else ""
    return UnsupportedError(
        f"the model uses an operator that graphwright does not have{first}{also}"
        f"{''.join(sorted(others))}\nCut the model before that with --output and a module's path."
    )


def screen(code: Code) -> set[str]:
    """Refuse code that may do more than compute, whether or not a call would reach it.

    torch looks up the method of a tensor or a text among its operators. So this gives the names
    that are called as methods, of which none may be an operator that we do not know.
    """
    methods = set()
    for file in code.files:
        for top in file.tree.body:
            for scope in top.body if isinstance(top, ast.ClassDef) else [top]:
                methods |= _screen_scope(scope, file)
    return {name for name in methods if not _computes(name)}


def _computes(name: str) -> bool:
    return operators.exists(name) or name in _SELDOM_RUN


def _screen_scope(scope: ast.stmt, file: CodeFile) -> set[str]:
    functions, others = _bindings(scope)
    roots: set[ast.expr] = set()
    methods = set()

    def is_function(node: ast.expr) -> bool:
        if isinstance(node, ast.Name):
            return node.id not in others and (node.id in functions or node.id in _CALLABLE)
        return (dotted(node) or "").startswith(f"{ROOT}.")

    for node in ast.walk(scope):  # It comes to a call before the names in it.
        fault = None
        if isinstance(node, ast.Call):
            if name := operator_name(node.func):
                roots.update(x for x in ast.walk(node.func) if isinstance(x, ast.Name))
                fault = None if _computes(name) else f"calls {name}"
            elif isinstance(node.func, ast.Attribute):
                methods.add(node.func.attr)
            elif not is_function(node.func):
                fault = "calls a value"
            if dotted(node.func) == "fork" and not (node.args and is_function(node.args[0])):
                fault = "forks a value"
        elif isinstance(node, ast.Name) and node.id in _NAMESPACES:
            if node.id in functions | others or (node.id != ROOT and node not in roots):
                fault = f"uses {node.id} as a value"
        elif isinstance(node, ast.keyword) and node.arg == "key":
            fault = "passes a function"
        if fault:
            raise UnavailableError(
                f"PyTorch was not given the file: its code {fault}, which graphwright does not "
                f"know to only compute ({file.name}:{getattr(node, 'lineno', 1)})"
            )
    return methods


def _bindings(scope: ast.stmt) -> tuple[set[str], set[str]]:
    """The variables that are given one of the file's functions, and those given anything else."""
    functions: set[str] = set()
    others: set[str] = set()
    aliases: set[ast.expr] = set()
    for node in ast.walk(scope):
        match node:
            case ast.Assign(targets=[ast.Name() as target], value=value) if (
                dotted(value) or ""
            ).startswith(f"{ROOT}."):
                aliases.add(target)
            case ast.Name(id=name, ctx=ast.Store()):
                (functions if node in aliases else others).add(name)
            case ast.FunctionDef(name=name) if node is not scope:
                functions.add(name)
            case ast.arg(arg=name):
                others.add(name)
    return functions, others


def may_keep_state(code: Code) -> bool:
    """Whether some method assigns an attribute, or changes the value of one in place."""
    for function in code.functions():
        if function.tree.name in ("__init__", "__setstate__", "__enter__"):
            continue
        held: set[str] = set()
        for node in sorted(_placed(function.tree), key=lambda x: (x.lineno, x.col_offset)):
            match node:
                case ast.Attribute(ctx=ast.Store()) | ast.Name(id="setattr"):
                    return True
                case ast.Assign(targets=[ast.Name(id=name)], value=value):
                    if _is_of_attribute(value, held):
                        held.add(name)
                case ast.Call(func=callee, args=[first, *_]):
                    changes = operators.changes_operand(operator_name(callee) or "")
                    if changes and _is_of_attribute(first, held):
                        return True
    return False


def _is_of_attribute(node: ast.expr, held: set[str]) -> bool:
    """Whether an expression may be an attribute, or a view or an item of one."""
    match node:
        case ast.Call(func=callee, args=[first, *_]):
            passes = dotted(callee) == "getattr" or operator_name(callee)
            return bool(passes) and (dotted(first) == "self" or _is_of_attribute(first, held))
        case ast.Subscript(value=inner):
            return _is_of_attribute(inner, held)
    return isinstance(node, ast.Attribute) or dotted(node) in held


def _placed(tree: ast.AST) -> Iterator[ast.stmt | ast.expr]:
    return (node for node in ast.walk(tree) if isinstance(node, ast.stmt | ast.expr))


def _calls(code: Code) -> Iterator[tuple[CodeFile, ast.Call]]:
    for file in code.files:
        yield from ((file, x) for x in ast.walk(file.tree) if isinstance(x, ast.Call))


def namespaces(code: Code) -> set[str]:
    """Those of the operators that the code calls, other than ATen's."""
    names = (operator_name(call.func) or "" for _, call in _calls(code))
    return {name.partition("::")[0] for name in names if "::" in name}
