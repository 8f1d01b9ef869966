"""Arithmetic, comparison, logic and casts.

Operands share a dtype, and a Python number is written only beside a tensor of its own kind, so
torch's promotion never has anything to do.
"""

from __future__ import annotations

from typing import Any

from graphwright.emitters.program.context import on_floats
from graphwright.emitters.program.literals import OPERATORS, PREFIXES
from graphwright.emitters.program.tree import Expr, Global, Literal, Unary, binary
from graphwright.emitters.pytorch.context import F, TorchContext, computed_in, torch, torch_dtype
from graphwright.ir import Node, Value, op
from graphwright.ir.ops.rules import cast
from graphwright.ir.types import BOOL, FLOAT64, DType, is_float

FUNCTIONS = ("Abs", "Floor", "Ceil", "Round", "IsNaN", "IsInf", "Log1p", "Expm1")
FLOAT_FUNCTIONS = (
    *("Sqrt", "Reciprocal", "Exp", "Log", "Erf", "Sigmoid"),
    *("Sin", "Cos", "Tan", "Asin", "Acos", "Atan"),
    *("Sinh", "Cosh", "Tanh", "Asinh", "Acosh", "Atanh"),
)
_COMPARISON_METHODS = {"==": "eq", "<": "lt", "<=": "le", ">": "gt", ">=": "ge"}
_CAST_METHODS = {"bool": "bool", "int32": "int", "int64": "long"}


class Elementwise(TorchContext):
    def _function(self, x: Value) -> Expr:
        return Global("torch", self.node.kind.lower())(self.tensor(x))

    def _operator(self, a: Value, b: Value | None = None) -> Expr:
        if b is None:
            return Unary(PREFIXES[self.node.kind], self.tensor(a))
        symbol = OPERATORS[self.node.kind]
        if a.dtype == BOOL or a is b:
            left, right = self.tensor(a), self.tensor(b)
        else:
            left, right = self.pair(a, b)
        if a is b and symbol in _COMPARISON_METHODS:
            # Linters take x == x for a slip.
            return left.method(_COMPARISON_METHODS[symbol], right)
        return binary(left, symbol, right)

    def emit_Sign(self, x: Value) -> Expr:
        y = self.tensor(x)
        sign = torch.sign(y)
        return torch.where(torch.isnan(y), y, sign) if is_float(x.dtype) else sign

    def emit_Div(self, a: Value, b: Value) -> Expr:
        if not is_float(a.dtype):
            return torch.div(self.tensor(a), self.operand(b, a), rounding_mode="trunc")
        left, right = self.pair(a, b)
        # A number over a tensor would be rounded twice, as a product with the reciprocal.
        return torch.div(left, right) if isinstance(left, Literal) else left / right

    def emit_Mod(self, a: Value, b: Value, *, fmod: bool) -> Expr:
        left, right = self.tensor(a), self.operand(b, a)
        return torch.fmod(left, right) if fmod else left % right

    def emit_BitShift(self, x: Value, amount: Value, *, direction: str) -> Expr:
        symbol = "<<" if direction == "LEFT" else ">>"
        return binary(self.tensor(x), symbol, self.operand(amount, x))

    @staticmethod
    def supports_Pow(node: Node) -> bool:
        base, exponent = node.inputs
        is_number = exponent.data is not None and exponent.rank == 0
        return base.dtype == exponent.dtype or (is_float(base.dtype) and is_number)

    @staticmethod
    def lower_Pow(node: Node) -> Value:
        base, exponent = node.inputs
        dtype = FLOAT64 if is_float(base.dtype) or is_float(exponent.dtype) else base.dtype
        return cast(op.Pow(cast(base, dtype), cast(exponent, dtype)), base.dtype)

    def emit_Pow(self, base: Value, exponent: Value) -> Expr:
        takes_number = is_float(base.dtype) or (exponent.scalar or 0) > 0
        power = self.operand(exponent, base) if takes_number else self.tensor(exponent)
        result = self.tensor(base).method("pow", power)
        if base.dtype != exponent.dtype and not isinstance(power, Literal):
            return result.method("to", self.dtype(base.dtype))
        return result

    def _extreme(self, a: Value, b: Value) -> Expr:
        is_max = self.node.kind == "Max"
        if self.number(a) is not None:
            a, b = b, a
        other = self.tensor(b) if a.dtype == BOOL else self.operand(b, a)
        if other == self.number(b):
            return self.tensor(a).method("clamp", **{"min" if is_max else "max": other})
        return (torch.maximum if is_max else torch.minimum)(self.tensor(a), other)

    emit_Max = emit_Min = _extreme

    def emit_Clip(self, x: Value, *bounds: Value | None) -> Expr:
        y = self.tensor(x)
        low, high = (None if bound is None else self.operand(bound, x) for bound in bounds)
        if low is None and high is None:
            return y
        if low is None or high is None:
            return y.method("clamp", min=low, max=high)
        if (low, high) == (Literal(0.0), Literal(6.0)):
            return F.relu6(y)
        if isinstance(low, Literal) and isinstance(high, Literal):
            return y.method("clamp", low, high)
        return y.method("clamp", min=low).method("clamp", max=high)

    def emit_Where(self, condition: Value, a: Value, b: Value) -> Expr:
        return torch.where(self.tensor(condition), *self.pair(a, b))

    def emit_BitCast(self, x: Value, *, to: DType) -> Expr:
        if to == BOOL:
            return self.tensor(x).method("bool")
        return self.tensor(x).method("view", torch_dtype(to))

    def emit_Cast(self, x: Value, *, to: DType) -> Any:
        size = self.number(x)
        if size is not None and x.rank == 0 and is_float(to):
            return self.make(torch.tensor, size, dtype=to)
        if to.name in _CAST_METHODS:
            return self.tensor(x).method(_CAST_METHODS[to.name])
        return self.tensor(x).method("to", self.dtype(to))


for _kind in FUNCTIONS + FLOAT_FUNCTIONS:
    setattr(Elementwise, f"emit_{_kind}", Elementwise._function)
for _kind in PREFIXES | OPERATORS:
    setattr(Elementwise, f"emit_{_kind}", Elementwise._operator)
for _kind in FLOAT_FUNCTIONS:
    setattr(Elementwise, f"supports_{_kind}", staticmethod(on_floats))
    setattr(Elementwise, f"lower_{_kind}", staticmethod(computed_in(FLOAT64)))
