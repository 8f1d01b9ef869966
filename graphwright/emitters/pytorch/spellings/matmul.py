"""Matrix products and attention."""

from __future__ import annotations

from graphwright.emitters.pytorch.context import Context
from graphwright.emitters.pytorch.literals import number, unless
from graphwright.emitters.pytorch.spellings.shared import on_floats
from graphwright.emitters.pytorch.tree import Expr, F, binary, nn
from graphwright.ir import Node, Value


class Products(Context):
    supports_Linear = staticmethod(on_floats)

    def emit_MatMul(self, a: Value, b: Value) -> Expr:
        return binary(self.tensor(a), "@", self.tensor(b))

    def emit_Linear(self, x: Value, weight: Value, bias: Value | None) -> Expr:
        if weight.data is not None:
            constructor = nn.Linear(*weight.shape[::-1], bias=unless(True, bias is not None))
            if layer := self.layer(constructor, {"weight": weight, "bias": bias}):
                return layer(self.tensor(x))
        return F.linear(*map(self.tensor, self.node.operands))

    @staticmethod
    def supports_ScaledDotProductAttention(node: Node) -> bool:
        query, key, value, mask = node.inputs
        if mask is not None and (node.attrs["is_causal"] or not 2 <= mask.rank <= query.rank):
            return False
        return query.shape[:-2] == key.shape[:-2] == value.shape[:-2] == node.output.shape[:-2]

    def emit_ScaledDotProductAttention(
        self, *operands: Value | None, scale: float | None, is_causal: bool
    ) -> Expr:
        for operand, name in zip(operands, ("query", "key", "value", "mask")):
            self.suggest(operand, name)
        return F.scaled_dot_product_attention(
            *map(self.tensor, self.node.operands),
            is_causal=unless(False, bool(is_causal)),
            scale=None if scale is None else number(scale, self.node.output.dtype),
        )
