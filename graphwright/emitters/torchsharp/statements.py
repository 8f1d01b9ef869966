"""The body of ``forward``."""

from __future__ import annotations

import json
from collections.abc import Sequence

from graphwright.emitters.names import Namespace
from graphwright.emitters.program import tree as t
from graphwright.emitters.torchsharp.expressions import LSTM_RESULT, Expressions
from graphwright.emitters.torchsharp.syntax import GLOBALS, KEYWORDS, Piece, refusal, tuple_type
from graphwright.errors import UnsupportedError


class Body:
    """Prints statements. Python may use a name again for another type, where C# needs a new one."""

    def __init__(self, expressions: Expressions) -> None:
        self._print = expressions
        self._names = Namespace([*KEYWORDS, *GLOBALS, "scope"])
        self._declared: dict[tuple[str, str], str] = {}

    def bind(self, variable: t.Variable, kind: str) -> str:
        """The left side of an assignment, which is a declaration the first time."""
        if variable.name == "_":
            return "_"
        key = variable.name, kind
        is_new = key not in self._declared
        if is_new:
            self._declared[key] = self._names.claim(variable.name.split()[0])
        self._print.variables[variable.name] = Piece(self._declared[key], kind)
        return f"{kind} " * is_new + self._declared[key]

    def lines(self, block: Sequence[t.Statement]) -> list[str]:
        lines = []
        for statement in block:
            try:
                lines += self._statement(statement)
            except UnsupportedError as error:
                if statement.node is None:
                    raise
                raise UnsupportedError(f"{error}, at {statement.node.label}") from None
        return lines

    def _statement(self, statement: t.Statement) -> list[str]:
        match statement:
            case t.If(value=failed, blocks=([t.Raise(value=t.Call(_, (t.Literal(text),)))], [])):
                throw = f"throw new ArgumentException({json.dumps(text)});"
                return [f"if ({self._condition(failed)})", "{", throw, "}"]
        if not isinstance(statement, t.Assign | t.Unpack | t.For | t.Return):
            raise refusal(f"Python's {type(statement).__name__.lower()} statement")
        value = self._print(statement.value)
        match statement:
            case t.Assign(targets=(target,)):
                return [f"{self.bind(target, value.type)} = {value.text};"]
            case t.Unpack():
                return self._unpack(statement.targets, value)
            case t.For(targets=(target,)) if value.type.startswith("ModuleList<"):
                outer = dict(self._declared)
                self._declared.pop((target.name, value.type[11:-1]), None)
                head = f"foreach ({self.bind(target, value.type[11:-1])} in {value.text})"
                body = self.lines(statement.blocks[0])
                for key in self._declared.keys() - outer.keys():
                    self._names.release(self._declared[key])
                self._declared = outer
                return [head, "{", *body, "}"]
            case t.Return() if {x.type for x in value.items or [value]} == {"Tensor"}:
                kept = [f"scope.MoveToOuter({x.text})" for x in value.items or [value]]
                return [f"return {kept[0]};" if len(kept) == 1 else f"return ({', '.join(kept)});"]
        raise refusal(f"Python's {type(statement).__name__.lower()} statement on a {value.type}")

    def _condition(self, failed: t.Expr) -> str:
        """The test of a check: sizes that differ, or a tensor that is false."""
        match failed:
            case t.Binary(left, "!=", right):
                a, b = self._print(left), self._print(right)
                if a.type == b.type == "long":
                    return f"{a.text} != {b.text}"
                if a.type == b.type == "long[]":
                    return f"!{a.operand()}.SequenceEqual({b.text})"
            case t.Unary("not", holds) if (tensor := self._print(holds)).type == "Tensor":
                return f"!{tensor.operand()}.ToBoolean()"
        raise refusal("Python's if statement")

    def _unpack(self, targets: Sequence[t.Variable], value: Piece) -> list[str]:
        if value.type.endswith("[]") and value.items is None:
            lines, kind = [], value.type[:-2]
            if "(" in value.text:
                whole = t.Variable(self._fresh("parts"))
                lines.append(f"{self.bind(whole, value.type)} = {value.text};")
                value = self._print(whole)
            wanted = ((i, target) for i, target in enumerate(targets) if target.name != "_")
            return lines + [f"{self.bind(x, kind)} = {value.text}[{i}];" for i, x in wanted]
        if value.items is not None:
            kinds = [item.type for item in value.items]
            text = f"({value.text[1:-1]})"
        elif value.type.startswith("("):
            kinds, text = ["Tensor"] * value.type.count("Tensor"), value.text
        else:
            raise refusal(f"unpacking a {value.type}")
        if value.type == LSTM_RESULT:
            y, pair = targets
            states = [t.Variable("_" if pair.name == "_" else self._fresh(x)) for x in "hc"]
            lines = self._unpack([y, *states], Piece(text, tuple_type(kinds)))
            if pair.name != "_":
                self._print.variables[pair.name] = self._print(t.lift(tuple(states)))
            return lines
        return [f"({', '.join(map(self.bind, targets, kinds))}) = {text};"]

    def _fresh(self, name: str) -> str:
        """A name that no variable of the tree has."""
        return f"{name} {len(self._declared)}"
