"""Running TorchScript's code on our tracer, by walking its syntax tree.

torch prints code from a graph, so it is simple: each operation is a call, a variable is assigned
again only as a result of an ``if`` or a loop, and ``return`` ends its function. A name in the code
is only ever a key of one of our dicts, never an attribute of a Python object.
"""

from __future__ import annotations

import ast
import math
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import cache, partial
from typing import Any

from graphwright.errors import GraphwrightError, ModelError, UnsupportedError
from graphwright.frontends.torch.script import operators
from graphwright.frontends.torch.script.archive import Saved
from graphwright.frontends.torch.script.operators import plain
from graphwright.frontends.torch.script.operators.optional import refine, tested_count
from graphwright.frontends.torch.script.screening import missing_operators
from graphwright.frontends.torch.script.syntax import (
    ROOT,
    Class,
    CodeFile,
    Function,
    assigned,
    dotted,
    mentioned,
    operator_name,
    outline,
)
from graphwright.frontends.torch.script.values import (
    Instance,
    Maybe,
    Member,
    Record,
    bounded,
    fresh_copy,
)
from graphwright.frontends.torch.tracer import branches, loops
from graphwright.frontends.torch.tracer.forms import UNUSED
from graphwright.frontends.torch.tracer.state import Snapshot
from graphwright.ir import Graph, op
from graphwright.ir.builder import current
from graphwright.runtime.tensors.core.errors import TorchError
from graphwright.runtime.tensors.core.numbers import Symbolic, maximum
from graphwright.runtime.tensors.training_rates import Zero
from graphwright.runtime.torch import Tensor

MAX_STEPS = 250_000
"""The most statements in one trace, with loops unrolled."""
MAX_DEPTH = 48
"""The most calls inside one another."""
_MOST_UNROLLED = 64
"""A loop with more turns than this becomes a Loop, if its body allows."""

Variables = dict[str, Any]
_RESULT = "return"
_CALLERS_LINE = re.compile(r"\n  [^\n]*:\d+: [^\n]*$")
_NUMBERS = {"inf": math.inf, "nan": math.nan}


class Observer:
    """Reads and writes attributes for the code."""

    def get(self, instance: Instance, name: str) -> Any:
        return instance.attributes[name]

    def set(self, instance: Instance, name: str, value: Any) -> None:
        instance.attributes[name] = value


class Retrace(Exception):
    """An observer ends the trace."""


@dataclass(frozen=True)
class _Closure:
    """What ``fork`` runs."""

    function: Function
    variables: Variables


@dataclass
class _Sides:
    """How far a branch has come. The tracer would undo this too, if it were kept in a list."""

    graphs: list[Graph] = field(default_factory=list)
    finished: int = 0


class _Unjoinable(Exception):
    """The two sides of a branch leave values that no one If can give."""

    def __init__(self, reason: UnsupportedError) -> None:
        self.reason = reason


@dataclass
class Interpreter:
    """Serves one trace."""

    saved: Saved
    observer: Observer = field(default_factory=Observer)
    around_method: Callable[[Instance, Callable[[], Any]], Any] = lambda _, method: method()

    def __post_init__(self) -> None:
        self._constants = {f"c{i}": x for i, x in enumerate(fresh_copy(self.saved.constants))}
        self._files: list[CodeFile] = []
        self._steps = 0
        self._record_type = cache(_record_type)

    def call_method(
        self, instance: Instance, name: str, /, *arguments: Any, **keywords: Any
    ) -> Any:
        if (method := instance.class_.methods.get(name)) is None:
            raise ModelError(f"{instance.class_.name} has no method {name}")
        return self.around_method(
            instance, partial(self.call, method, instance, *arguments, **keywords)
        )

    def call(self, function: Function | _Closure, /, *arguments: Any, **keywords: Any) -> Any:
        variables: Variables = {}
        if isinstance(function, _Closure):
            variables = dict(function.variables)
            function = function.function
        if len(self._files) >= MAX_DEPTH:
            raise ModelError(f"calls are nested more than {MAX_DEPTH} deep")
        self._files.append(function.file)
        try:
            variables |= self._bind(function.tree, arguments, keywords)
            return self._run(function.tree.body, variables, [_RESULT])[_RESULT]
        finally:
            self._files.pop()

    def _bind(self, tree: ast.FunctionDef, given: Sequence[Any], named: Variables) -> Variables:
        names = [parameter.arg for parameter in (*tree.args.args, *tree.args.kwonlyargs)]
        variables = dict(zip(names, given)) | named
        for name, default in defaults(tree).items():
            if name not in variables:
                variables[name] = self.evaluate(default, {})
        if len(given) > len(names) or variables.keys() != set(names):
            raise ModelError(f"{tree.name} is not given its arguments: {', '.join(names)}")
        return variables

    # Statements

    def _run(self, block: list[ast.stmt], variables: Variables, wanted: Sequence[str]) -> Variables:
        """The ``wanted`` variables after ``block``, which may change ``variables`` as it likes."""
        pending = block[::-1]
        while pending:
            node = pending.pop()
            with self._blaming(node):
                if isinstance(node, ast.If):
                    test = branches.truth(self.evaluate(node.test, variables))
                    if not isinstance(test, Symbolic):
                        if not self._turns_dropout_off(node, bool(test), variables):
                            pending += reversed(node.body if test else node.orelse)
                    elif not self._if(test, node, variables):
                        # Say that one side leaves None and the other a tensor: each runs the rest.
                        rest = pending[::-1]
                        return self._split(test, node, rest, variables, wanted)
                elif isinstance(node, ast.With):
                    pending += reversed(_unfolded(node))
                elif isinstance(node, ast.Return):
                    variables[_RESULT] = node.value and self.evaluate(node.value, variables)
                    if pending or _RESULT not in wanted:
                        raise ModelError("torch writes return only at the end of a function")
                else:
                    self._execute(node, variables)
        return {name: bounded(variables.get(name, UNUSED)) for name in wanted}

    def _turns_dropout_off(self, node: ast.If, holds: bool, variables: Variables) -> bool:
        """Run ``p = self.p if self.training else 0.0``, if it is that, and keep the rate."""
        taken, other = (node.body, node.orelse) if holds else (node.orelse, node.body)
        match taken:
            case [ast.Assign(targets=[ast.Name(id=name)], value=ast.Constant(value=float(0.0)))]:
                pass
            case _:
                return False
        if "training" not in ast.unparse(node.test):
            return False
        known = dict(variables)
        for statement in other:
            match statement:
                case ast.Assign(
                    targets=[ast.Name()], value=ast.Name() | ast.Constant() | ast.Attribute()
                ):
                    self._execute(statement, known)
                case _:
                    return False
        if type(rate := known.get(name)) is not float or not 0 < rate <= 1:
            return False
        zero = variables[name] = Zero()
        zero.rate = rate
        return True

    @contextmanager
    def _blaming(self, node: ast.stmt) -> Iterator[None]:
        """Count a step, and have an error name the innermost line of the file's code."""
        try:
            self._steps += 1
            if self._steps > MAX_STEPS:
                raise ModelError(f"tracing it takes more than {MAX_STEPS:,} steps")
            yield
        except GraphwrightError as error:
            if not vars(error).get("has_place"):
                vars(error)["has_place"] = True
                text = _CALLERS_LINE.sub("", str(error))
                error.args = (text + self._files[-1].place(node),)
            raise

    def _execute(self, node: ast.stmt, variables: Variables) -> None:
        match node:
            case (
                ast.Assign(targets=[target], value=value)
                | ast.AnnAssign(target=target, value=ast.expr() as value)
            ):
                self._assign(target, self.evaluate(value, variables), variables)
            case ast.Expr(value=value):
                self.evaluate(value, variables)
            case ast.For(
                target=ast.Name(id=index), iter=ast.Call(func=ast.Name(id="range"), args=[count])
            ):
                self._for(index, self.evaluate(count, variables), node.body, variables)
            case ast.While():
                carried, turn = self._loop(node.body, variables)
                loops.while_(lambda: self.evaluate(node.test, variables | carried), turn)
                variables |= carried
            case ast.FunctionDef():
                variables[node.name] = _Closure(Function(node, self._files[-1]), dict(variables))
            case ast.Pass():
                pass
            case _:
                raise ModelError("torch does not write this kind of statement")

    def _assign(self, target: ast.expr, value: Any, variables: Variables) -> None:
        match target:
            case ast.Name(id=name):
                variables[name] = value
            case ast.Tuple(elts=targets):
                for each, item in zip(targets, plain.unpacked(value, len(targets))):
                    self._assign(each, item, variables)
            case ast.Attribute(value=owner, attr=name):
                self._set(self.evaluate(owner, variables), name, value)
            case _:
                raise ModelError("torch does not write this kind of assignment")

    def _if(self, test: Symbolic, node: ast.If, variables: Variables) -> bool:
        """Trace both sides, and say whether their results could be joined."""
        then, otherwise = assigned(node.body), assigned(node.orelse)
        results = [x for x in then | otherwise if x in variables or (x in then and x in otherwise)]
        try:
            variables |= self._branch(test, node.body, node.orelse, variables, results)
        except _Unjoinable:
            return False
        return True

    def _split(
        self,
        test: Symbolic,
        node: ast.If,
        rest: list[ast.stmt],
        variables: Variables,
        wanted: Sequence[str],
    ) -> Variables:
        try:
            return self._branch(test, node.body + rest, node.orelse + rest, variables, wanted)
        except _Unjoinable as error:
            if _RESULT not in wanted:
                raise
            if (tested := tested_count(test)) is None:
                raise error.reason from None
        # Code that gives an empty result another shape, as detectors do: such a run is stopped.
        is_then = tested[1]
        message = "the model takes a path for empty tensors here, which was not converted"
        op.Check(test.value if is_then else ~test.value, message=message)
        return self._run((node.body if is_then else node.orelse) + rest, variables, wanted)

    def _branch(
        self,
        test: Symbolic,
        then: list[ast.stmt],
        otherwise: list[ast.stmt],
        variables: Variables,
        wanted: Sequence[str],
    ) -> Variables:
        outer, sides = current().graph, _Sides()

        def side(block: list[ast.stmt], holds: bool) -> Variables:
            sides.graphs.append(current().graph)
            refine(test, holds, own := dict(seen))
            results = self._run(block, own, wanted)
            sides.finished += current().graph is not outer
            return results

        seen = _only(variables, {*mentioned(then + otherwise), *wanted})
        # The tracer does not undo a side that an exception ends, as an inner branch's may.
        has_inner = any(isinstance(x, ast.If | ast.With) for x in then + otherwise)
        before = Snapshot(seen) if has_inner else None
        try:
            return branches.choose(test, partial(side, then, True), partial(side, otherwise, False))
        except (UnsupportedError, _Unjoinable) as error:
            for graph in sides.graphs:
                if graph is not outer:
                    graph.detach()
            if before is not None:
                before.undo()
            if isinstance(error, UnsupportedError) and sides.finished == 2:
                raise _Unjoinable(error) from None
            raise

    def _loop(
        self, body: list[ast.stmt], variables: Variables, index: str = ""
    ) -> tuple[Variables, Callable[..., None]]:
        """The variables that a loop carries, and a function that takes them through one turn."""
        carried = {name: variables[name] for name in assigned(body) if name in variables}
        seen = _only(variables, mentioned(body) - carried.keys())

        def turn(count: Any = None) -> None:
            try:
                with self._blaming(body[0]):
                    carried.update(self._run(body, seen | carried | {index: count}, list(carried)))
            except _Unjoinable as error:
                raise error.reason from None

        return carried, turn

    def _for(self, index: str, count: Any, body: list[ast.stmt], variables: Variables) -> None:
        count = plain.integer(count)
        carried, turn = self._loop(body, variables, index)
        is_done = False
        if isinstance(count, Symbolic):
            loops.for_(loops.Counted(maximum(count, 0), lambda i: i), turn)
            is_done = True
        elif count > _MOST_UNROLLED:
            with suppress(UnsupportedError):
                loops.for_(loops.Counted(count, lambda i: i), turn)
                is_done = True
        for each in () if is_done else range(count):
            turn(each)
        variables |= carried

    # Expressions

    def evaluate(self, node: ast.expr, variables: Variables) -> Any:
        match node:
            case ast.Name(id=name) if name in variables:
                return variables[name]
            case ast.Name(id=name) if name in _NUMBERS:
                return _NUMBERS[name]
            case ast.Call():
                return self._call(node, variables)
            case ast.Constant(value=bool() | int() | float() | complex() | str() | None as value):
                return value
            case ast.Attribute(value=ast.Name(id="CONSTANTS"), attr=name) if (
                name in self._constants
            ):
                return self._constants[name]
            case ast.Attribute(value=owner, attr=name):
                if (path := dotted(node) or "").startswith(f"{ROOT}."):
                    return self._defined(path)
                return self._get(self.evaluate(owner, variables), name)
            case ast.List(elts=items):
                return [self.evaluate(item, variables) for item in items]
            case ast.Tuple(elts=items):
                return tuple(self.evaluate(item, variables) for item in items)
            case ast.Dict(keys=keys, values=items) if None not in keys:
                pairs = [
                    [self.evaluate(x, variables) for x in pair if x] for pair in zip(keys, items)
                ]
                return self._operate("dict", [pairs], {})
            case ast.Subscript(value=container, slice=index):
                operands = [self.evaluate(x, variables) for x in (container, index)]
                return self._operate("__getitem__", operands, {})
            case ast.UnaryOp(op=ast.USub(), operand=operand):
                return self._operate("neg", [self.evaluate(operand, variables)], {})
            case ast.BinOp(op=ast.Add() | ast.Sub() as sign):  # A complex number.
                operands = [self.evaluate(x, variables) for x in (node.left, node.right)]
                return self._operate(type(sign).__name__.lower(), operands, {})
        raise ModelError(f"{ast.unparse(node)[:80]} is not defined")

    def _defined(self, path: str) -> Any:
        """A function or a class, or else a method or a member of a class."""
        definitions, (owner, _, name) = self.saved.code.definitions, path.rpartition(".")
        if path in definitions:
            return definitions[path]
        if isinstance(class_ := definitions.get(owner), Class):
            if name in class_.methods:
                return class_.methods[name]
            if class_.base == "Enum" and name in class_.constants:
                return Member(name, self.evaluate(class_.constants[name], {}))
        raise ModelError(f"{path} is not defined")

    def _get(self, owner: Any, name: str) -> Any:
        if isinstance(owner, Instance):
            if name in owner.attributes:
                return self.observer.get(owner, name)
            if name in owner.class_.constants:
                return self.evaluate(owner.class_.constants[name], {})
        elif isinstance(owner, Member) and name in ("name", "value"):
            return owner.name if name == "name" else owner.value
        elif isinstance(owner, Record) and name in owner._fields:
            return owner[owner._fields.index(name)]
        raise ModelError(f"there is no attribute {name}")

    def _set(self, owner: Any, name: str, value: Any) -> None:
        if not isinstance(owner, Instance):
            raise ModelError(f"the attribute {name} cannot be assigned")
        self.observer.set(owner, name, bounded(value))

    def _call(self, node: ast.Call, variables: Variables) -> Any:
        if isinstance(node.func, ast.Name) and node.func.id not in variables:
            return self._builtin(node.func.id, node, variables)
        arguments = [self.evaluate(x, variables) for x in node.args]
        keywords = {str(x.arg): self.evaluate(x.value, variables) for x in node.keywords}
        if name := operator_name(node.func):
            return self._operate(name, arguments, keywords)
        path = dotted(node.func) or ""
        if path.startswith(f"{ROOT}.") and path.endswith(".__new__"):
            if isinstance(class_ := self._defined(path.removesuffix(".__new__")), Class):
                return Instance(class_=class_, attributes={})
        elif isinstance(node.func, ast.Attribute) and not path.startswith(f"{ROOT}."):
            owner = self.evaluate(node.func.value, variables)
            if isinstance(owner, Instance):
                return self.call_method(owner, node.func.attr, *arguments, **keywords)
            return self._operate(node.func.attr, [owner, *arguments], keywords)
        else:
            callee = self.evaluate(node.func, variables)
            if isinstance(callee, Function | _Closure):
                return self.call(callee, *arguments, **keywords)
            if isinstance(callee, Class) and len(callee.fields) == len(arguments):
                return self._record_type(callee)(*arguments)
        raise ModelError(f"{ast.unparse(node.func)[:80]} cannot be called")

    def _builtin(self, name: str, node: ast.Call, variables: Variables) -> Any:
        """Some of these take a type, which is not evaluated."""
        match name, node.args:
            case "uninitialized", _:
                return UNUSED
            case "annotate" | "unchecked_cast", [type_, operand]:
                value, kind = self.evaluate(operand, variables), outline(type_)[0]
                if isinstance(value, Maybe) and kind != "Optional":
                    return value.value
                if name == "annotate" and isinstance(value, Tensor) and kind in plain.IMPLICIT:
                    return self._operate(plain.IMPLICIT[kind], [value], {})
                return value
            case "isinstance", [operand, types]:
                value = bounded(self.evaluate(operand, variables))
                options = types.elts if isinstance(types, ast.Tuple) else [types]
                return any(plain.has_type(value, x, self.saved.code) for x in options)
        match name, [self.evaluate(x, variables) for x in node.args]:
            case "getattr", [owner, str(attribute)]:
                return self._get(owner, attribute)
            case "setattr", [owner, str(attribute), value]:
                return self._set(owner, attribute, value)
            case "fork", [Function() | _Closure() as function, *arguments]:
                return self.call(function, *arguments)
            case _, arguments if name in plain.BUILTINS:
                return self._operate(plain.BUILTINS[name], arguments, {})
        raise ModelError(f"{name} is not defined")

    def _operate(self, name: str, arguments: list[Any], keywords: Variables) -> Any:
        if name == "prim::RaiseException":
            error = TorchError(plain.failure(*arguments[:2]))
            vars(error)["has_place"] = True
            raise error
        if not operators.exists(name):
            refusal = missing_operators(self.saved.code, name)
            vars(refusal)["has_place"] = True
            raise refusal
        return operators.call(name, arguments, keywords, self.saved.version)


def defaults(tree: ast.FunctionDef) -> dict[str, ast.expr]:
    """The default of each parameter that has one."""
    given = tree.args
    pairs = [
        *zip(given.args[::-1], given.defaults[::-1]),
        *zip(given.kwonlyargs, given.kw_defaults),
    ]
    return {parameter.arg: default for parameter, default in pairs if default is not None}


def _only(variables: Variables, names: set[str]) -> Variables:
    """The tracer records all that a branch can reach, so it is given no more than it reads."""
    return {name: value for name, value in variables.items() if name in names}


def _record_type(class_: Class) -> type[Record]:
    return type(class_.name, (Record,), {"_fields": tuple(class_.fields)})


def _unfolded(node: ast.With) -> list[ast.stmt]:
    """A ``with`` statement as plain ones. No error is caught, so it need not guard its exit."""
    entering: list[ast.stmt] = []
    leaving: list[ast.stmt] = []
    for item in node.items:
        enter, leave = (
            ast.Call(ast.Attribute(item.context_expr, method), [ast.Constant(None)] * count, [])
            for method, count in (("__enter__", 0), ("__exit__", 3))
        )
        target = item.optional_vars
        entering.append(ast.Assign([target], enter) if target else ast.Expr(enter))
        leaving.insert(0, ast.Expr(leave))
    for statement in entering + leaving:
        ast.copy_location(statement, node)
    return [*entering, *node.body, *leaving]
