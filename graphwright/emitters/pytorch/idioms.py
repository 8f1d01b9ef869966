"""Spellings that stand for several nodes. The statements of the others then go unread."""

from __future__ import annotations

from functools import partial

from graphwright.emitters.program.attention import given_scale, repeated_items, rotated_half
from graphwright.emitters.program.literals import number
from graphwright.emitters.program.tree import (
    Call,
    Code,
    Expr,
    Global,
    Keyword,
    Literal,
    Variable,
    helpers,
)
from graphwright.emitters.pytorch.context import F, nn, torch, torch_dtype
from graphwright.emitters.pytorch.initialization import regular_table
from graphwright.emitters.pytorch.spellings import Lowering
from graphwright.emitters.structure.weights import weight_path
from graphwright.ir import Role, Value, constant
from graphwright.ir.types import FLOAT32

_ACTIVATION_LAYERS: dict[Expr, Global] = {
    F.relu: nn.ReLU,
    F.relu6: nn.ReLU6,
    F.leaky_relu: nn.LeakyReLU,
    F.elu: nn.ELU,
    F.selu: nn.SELU,
    F.gelu: nn.GELU,
    F.silu: nn.SiLU,
    F.mish: nn.Mish,
    F.hardswish: nn.Hardswish,
    F.hardsigmoid: nn.Hardsigmoid,
    torch.sigmoid: nn.Sigmoid,
    torch.tanh: nn.Tanh,
}


class IdiomaticLowering(Lowering):
    """For Python alone: C# has no counterpart of these calls."""

    @staticmethod
    def activation_layer(call: Expr) -> Call | None:
        match call:
            case Call(Global() as function, (Variable(), *settings)):
                values = [x.value for x in settings if isinstance(x, Keyword)]
                is_fixed = values[:1] == values and all(isinstance(x, Literal) for x in values)
                if function in _ACTIVATION_LAYERS and is_fixed and len(values) == len(settings):
                    return _ACTIVATION_LAYERS[function](*values)
        return None

    def emit_Concat(self, *parts: Value, axis: int) -> Expr:
        if (x := rotated_half(self.node)) is not None and self.has(x):
            return helpers.rotate_half(self.tensor(x))
        return super().emit_Concat(*parts, axis=axis)

    def emit_PRelu(self, x: Value, slope: Value) -> Expr:
        is_layer = weight_path(slope)[-1:] == ("weight",) and slope.only_consumer is self.node
        if is_layer and slope.data is not None and slope.role is Role.PARAMETER:
            weight = constant(slope.data.reshape(-1), Role.PARAMETER, slope.name)
            if layer := self.layer(nn.PReLU(slope.data.size), {"weight": weight}):
                return layer(self.tensor(x))
        return super().emit_PRelu(x, slope)

    def emit_Reshape(self, x: Value, shape: Value, *, allowzero: bool) -> Expr:
        if (found := repeated_items(self.node.output)) and self.has(found.x):
            return self.tensor(found.x).method("repeat_interleave", found.times, dim=found.axis)
        return super().emit_Reshape(x, shape, allowzero=allowzero)

    def tensor(self, value: Value) -> Expr:
        """A table that no checkpoint of the original has is computed, if a call or two do that."""
        data = self.unkeyed_table(value)
        if data is not None and (
            table := regular_table(data, partial(self.make, dtype=value.dtype))
        ):
            return self.let(table)
        return super().tensor(value)

    def stored_form(self, value: Value) -> tuple[str, str, Expr]:
        kind, name, initial = super().stored_form(value)
        if name == "table" and value.data is not None:
            dtype = None if value.dtype == FLOAT32 else torch_dtype(value.dtype)

            def make(factory: Expr, *sizes: int) -> Expr:
                return factory(*sizes, dtype=None if factory == torch.arange else dtype)

            initial = regular_table(value.data, make) or initial
        return kind, name, initial

    def rate_in_training(self, rate: float) -> Expr | None:
        return Code(f"{number(rate)} if self.training else 0.0") if rate else None

    def emit_ScaledDotProductAttention(
        self, *operands: Value | None, scale: float | None, is_causal: bool, dropout: float
    ) -> Expr:
        query, key, value, *mask = self.node.operands
        repeats = [repeated_items(key), repeated_items(value)]
        heads = [x.x for x in repeats if x and x.axis == 1 and self.has(x.x)]
        if len(heads) < 2 or query.rank != 4 or heads[0].shape[1] != heads[1].shape[1]:
            return super().emit_ScaledDotProductAttention(
                *operands, scale=scale, is_causal=is_causal, dropout=dropout
            )
        grouped = [query, *heads, *mask]
        for operand, name in zip(grouped, ("query", "key", "value", "mask")):
            self.suggest(operand, name)
        return F.scaled_dot_product_attention(
            *map(self.tensor, grouped),
            dropout_p=self.rate_in_training(dropout),
            is_causal=bool(is_causal) or None,
            scale=given_scale(self.node),
            enable_gqa=True,
        )
