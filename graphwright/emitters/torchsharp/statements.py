"""The body of ``forward``."""

from __future__ import annotations

from collections.abc import Sequence

from graphwright.emitters.names import Namespace
from graphwright.emitters.program import printer
from graphwright.emitters.program import tree as t
from graphwright.emitters.torchsharp.expressions import LSTM_RESULT, Expressions
from graphwright.emitters.torchsharp.syntax import (
    GLOBALS,
    KEYWORDS,
    Piece,
    refusal,
    string,
    tuple_type,
)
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
            case t.If(test, blocks=([t.Raise(t.Call(_, (t.Literal(str(message)),)))], [])):
                throw = f"throw new ArgumentException({string(message)});"
                return [f"if ({self._test(test)})", "{", throw, "}"]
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

    def _test(self, test: t.Expr) -> str:
        """The condition of a check."""
        match test:
            case t.Unary("not", operand) if (truth := self._print(operand)).type == "Tensor":
                return f"!{truth.operand()}.item<bool>()"
            case t.Binary(left, "and" | "or" as joint, right):
                operator = " && " if joint == "and" else " || "
                return operator.join(f"({self._test(side)})" for side in (left, right))
            case t.Binary(t.Index(sizes, (t.Slice(start, stop, None),)), "!=", wanted):
                ends = ("" if end is None else self._print(end).text for end in (start, stop))
                return _differ(f"{self._print(sizes).operand()}[{'..'.join(ends)}]", wanted)
            case t.Binary(sizes, "!=", t.Items() as wanted):
                return _differ(self._print(sizes).operand(), wanted)
            case t.Binary(left, "==" | "!=" | "<" | "<=" | ">" | ">=" as operator, right):
                a, b = self._print(left), self._print(right)
                if a.type == b.type == "long":
                    return f"{a.text} {operator} {b.text}"
                if a.type == b.type == "long[]" and operator == "!=":
                    return f"!{a.operand()}.SequenceEqual({b.text})"
        raise refusal(f"a check of {printer.text(test)}")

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


def _differ(sizes: str, wanted: t.Expr) -> str:
    """That an array of sizes is not the tuple ``wanted``, whose items are plain numbers."""
    return f"!{sizes}.SequenceEqual(new long[] {{ {printer.text(wanted)[1:-1]} }})"
