"""Matrix products and attention."""

from __future__ import annotations

import numpy as np

from graphwright.emitters.program.attention import given_scale
from graphwright.emitters.program.context import on_floats
from graphwright.emitters.program.literals import unless
from graphwright.emitters.program.tree import Expr, binary, helpers
from graphwright.emitters.pytorch.context import F, TorchContext, nn
from graphwright.emitters.structure.weights import weight_path
from graphwright.ir import Node, Role, Value, constant
from graphwright.ir.types import FLOAT32, Array


def _as_stored(weight: Value) -> Value | None:
    """A weight that raising transposed though it has a ``state_dict`` key, as GPT-2's have.

    Under that key it must keep its layout, or a checkpoint of the original would load wrongly.
    """
    data = weight.data
    if data is None or weight.role is not Role.PARAMETER or len(weight.uses) > 1:
        return None
    if data.flags.c_contiguous or not data.flags.f_contiguous or not weight_path(weight):
        return None
    return constant(data.T, Role.PARAMETER, weight.name)


def _signed(codes: Array) -> Array:
    """Bytes as int8. Unsigned ones all drop by 128, which keeps their differences."""
    return codes if codes.dtype == np.int8 else (codes ^ 0x80).view(np.int8)


class Products(TorchContext):
    supports_Linear = staticmethod(on_floats)

    def emit_Linear(self, x: Value, weight: Value, bias: Value | None) -> Expr:
        if (stored := _as_stored(weight)) is not None:
            if bias is not None and stored.name.endswith(".weight") and stored.dtype == FLOAT32:
                constructor = helpers.TransposedLinear(*stored.shape)
                if layer := self.layer(constructor, {"weight": stored, "bias": bias}):
                    return layer(self.tensor(x))
            product = binary(self.tensor(x), "@", self.tensor(stored))
            return product if bias is None else product + self.tensor(bias)
        if weight.data is not None:
            constructor = nn.Linear(*weight.shape[::-1], bias=unless(True, bias is not None))
            if layer := self.layer(constructor, {"weight": weight, "bias": bias}):
                return layer(self.tensor(x))
        return F.linear(*map(self.tensor, self.node.operands))

    supports_Bilinear = supports_RaggedMatMul = staticmethod(on_floats)

    def emit_Bilinear(self, a: Value, b: Value, weight: Value, bias: Value | None) -> Expr:
        if weight.data is not None:
            outputs, *inputs = weight.shape
            constructor = nn.Bilinear(*inputs, outputs, bias=unless(True, bias is not None))
            if layer := self.layer(constructor, {"weight": weight, "bias": bias}):
                return layer(self.tensor(a), self.tensor(b))
        return F.bilinear(*map(self.tensor, self.node.operands))

    def emit_RaggedMatMul(self, x: Value, weight: Value, ends: Value, *, transposed: bool) -> Expr:
        """``F.grouped_mm`` is new, and takes only some dtypes and sizes."""
        matrices = self.tensor(weight) if transposed else self.tensor(weight).attribute("mT")
        return helpers.grouped_linear(self.tensor(x), matrices, self.tensor(ends))

    def emit_QuantizedLinear(
        self, x: Value, weight: Value, scale: Value, zero_point: Value | None, bias: Value | None
    ) -> Expr:
        """The layer owns copies, since equal scales and zero points have been merged."""
        assert weight.data is not None and scale.data is not None
        zero = np.zeros((), weight.dtype) if zero_point is None else zero_point.data
        assert zero is not None
        scales, zeros = (np.resize(array, weight.data.shape[1]) for array in (scale.data, zero))
        arrays = {"scale": scales, "weight": _signed(weight.data), "zero_point": _signed(zeros)}
        buffers = {slot: constant(array, Role.BUFFER) for slot, array in arrays.items()}
        buffers["weight"].name = weight.name
        constructor = helpers.QuantizedLinear(*weight.shape, bias=unless(True, bias is not None))
        layer = self.layer(constructor, {"bias": bias}, buffers)
        assert layer is not None
        return layer(self.tensor(x))

    def emit_QuantizedEmbedding(
        self, ids: Value, weight: Value, scale: Value, zero_point: Value
    ) -> Expr:
        assert weight.data is not None and scale.data is not None and zero_point.data is not None
        zero = _signed(zero_point.data.reshape(1)).astype(FLOAT32).reshape(())
        arrays = {"scale": scale.data, "weight": _signed(weight.data), "zero_point": zero}
        buffers = {slot: constant(array, Role.BUFFER) for slot, array in arrays.items()}
        buffers["weight"].name = weight.name
        layer = self.layer(helpers.QuantizedEmbedding(*weight.shape), {}, buffers)
        assert layer is not None
        return layer(self.tensor(ids))

    @staticmethod
    def supports_ScaledDotProductAttention(node: Node) -> bool:
        query, key, value, mask = node.inputs
        if mask is not None and (node.attrs["is_causal"] or not 2 <= mask.rank <= query.rank):
            return False
        return query.shape[:-2] == key.shape[:-2] == value.shape[:-2] == node.output.shape[:-2]

    def emit_ScaledDotProductAttention(
        self, *operands: Value | None, scale: float | None, is_causal: bool, dropout: float
    ) -> Expr:
        for operand, name in zip(operands, ("query", "key", "value", "mask")):
            self.suggest(operand, name)
        return F.scaled_dot_product_attention(
            *map(self.tensor, self.node.operands),
            dropout_p=self.rate_in_training(dropout),
            is_causal=unless(False, bool(is_causal)),
            scale=given_scale(self.node),
        )
