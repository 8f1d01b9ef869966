"""Fake quantisation, and the layers that apply it to their own weights."""

from __future__ import annotations

from typing import Any

from graphwright.emitters.program.literals import per_axis, unless
from graphwright.emitters.program.tree import Code, Expr, Global, Literal, helpers
from graphwright.emitters.pytorch.context import torch_dtype
from graphwright.emitters.pytorch.spellings.windows import Windows
from graphwright.ir import Node, Value
from graphwright.ir.types import DType


def _unless_int8(codes: DType) -> Expr | None:
    return None if codes.name == "int8" else torch_dtype(codes)


def _is_only_returned(value: Value) -> bool:
    """Whether nothing computes with these codes, so that floats may stand for them."""
    pending = [value]
    while pending:
        value = pending.pop()
        for user in value.uses:
            if not isinstance(user, Node):
                if user.owner is not None:
                    return False
            elif user.op.selects and user.inputs[0] is value:
                pending += user.outputs
            elif user.kind != "Dims":
                return False
    return True


class FakeQuantization(Windows):
    def _quantizer(self, helper: Expr, codes: DType, **options: Any) -> Expr:
        x, scale, zero_point = self.node.inputs
        offset = self.tensor(zero_point) if zero_point.rank else Literal(int(zero_point.scalar))
        operands = self.tensor(x), self.operand(scale, x), offset
        return helper(*operands, dtype=_unless_int8(codes), **options)

    def emit_Quantize(self, *_: Value, codes: DType) -> Expr:
        """In training, an output's codes are floats, so that a loss on them has a gradient."""
        training = Code("self").attribute("training")
        is_output = _is_only_returned(self.node.output)
        return self._quantizer(helpers.quantize, codes, training=training if is_output else None)

    def emit_FakeQuantize(self, *_: Value, codes: DType) -> Expr:
        return self._quantizer(helpers.fake_quantize, codes)

    def emit_DynamicFakeQuantize(self, x: Value, *, axis: int, symmetric: bool) -> Expr:
        options = {"dim": unless(-1, axis), "symmetric": unless(False, bool(symmetric))}
        return helpers.fake_quantize_rows(self.tensor(x), **options)

    def _rounding_layer(self, name: str, *sizes: Any, **options: Any) -> Expr:
        _, weight, scale, zero_point, bias, bias_scale = self.node.inputs
        constructor = Global("helpers", name)(
            *sizes,
            **options,
            bias=unless(True, bias is not None),
            codes=_unless_int8(self.node.attrs["codes"]),
            round_bias=unless(True, bias is None or bias_scale is not None),
        )
        buffers = {"weight_scale": scale, "weight_zero_point": zero_point, "bias_scale": bias_scale}
        present = {slot: value for slot, value in buffers.items() if value is not None}
        layer = self.layer(constructor, {"weight": weight, "bias": bias}, present)
        assert layer is not None
        return layer

    def emit_QuantLinear(self, x: Value, weight: Value, *_: Value | None, codes: DType) -> Expr:
        return self._rounding_layer("QuantLinear", *weight.shape[::-1])(self.tensor(x))

    def emit_QuantConv(self, x: Value, weight: Value, *_: Value | None, **attrs: Any) -> Expr:
        padded, padding = self._convert_padding(x, attrs, 0)
        layer = self._rounding_layer(
            f"QuantConv{weight.rank - 2}d",
            weight.shape[1] * attrs["group"],
            weight.shape[0],
            per_axis(weight.shape[2:]),
            stride=unless(1, per_axis(attrs["strides"])),
            padding=padding,
            dilation=unless(1, per_axis(attrs["dilations"])),
            groups=unless(1, attrs["group"]),
        )
        return layer(padded)

    def emit_QuantConvTranspose(
        self, x: Value, weight: Value, *_: Value | None, **attrs: Any
    ) -> Expr:
        layer = self._rounding_layer(
            "QuantConvTranspose2d",
            *weight.shape[:2],
            per_axis(weight.shape[2:]),
            stride=unless(1, per_axis(attrs["strides"])),
            padding=unless(0, per_axis(attrs["pads"][:2])),
            output_padding=unless(0, per_axis(attrs["output_padding"])),
            dilation=unless(1, per_axis(attrs["dilations"])),
        )
        return layer(self.tensor(x))
