"""ONNX Runtime's LSTM on 8-bit weights. It quantises its input once, and its state at each step.

This is what it computes on one thread. With more, each quantises its own rows of the state.
"""

from __future__ import annotations

from functools import partial
from typing import Any

from graphwright.errors import ModelError
from graphwright.frontends.onnx.converters.qlinear import scaled_product
from graphwright.frontends.onnx.converters.support import contrib, plus
from graphwright.frontends.onnx.registry import Call
from graphwright.ir.builder import op
from graphwright.ir.graph import Value
from graphwright.ir.ops.cells import Cell
from graphwright.ir.ops.matmul import swap_last_axes
from graphwright.ir.ops.recurrent import DIRECTIONS, unrolled


def _linear(scale: Value, zero: Value, x: Value, weight: Value, bias: Value | None = None) -> Value:
    codes, x_scale, x_zero = op.DynamicQuantizeLinear(x)
    y = scaled_product(codes, swap_last_axes(weight), x_scale, scale, x_zero, zero)
    return plus(y, bias)


@contrib("DynamicQuantizeLSTM")
def lstm(
    _: Call,
    x: Value,
    w: Value,
    r: Value,
    *others: Any,
    hidden_size: int,
    direction: str = "forward",
    activations: tuple[str, ...] = (),
    activation_alpha: tuple[float, ...] = (),
    activation_beta: tuple[float, ...] = (),
    clip: float | None = None,
    input_forget: bool = False,
) -> list[Value]:
    if len(others) != 9 or None in others[5:]:
        raise ModelError("it needs a scale and a zero point for each of its two weights")
    if direction not in DIRECTIONS:
        raise ModelError(f"there is no direction {direction!r}")
    bias, lengths, h, c, peepholes, *factors = others

    def linears(index: int) -> tuple[Any, Any]:
        own = [op.Gather(factor, index) for factor in factors]
        return partial(_linear, *own[:2]), partial(_linear, *own[2:])

    operands = x, swap_last_axes(w), swap_last_axes(r), bias, lengths, peepholes
    settings = hidden_size, direction, activations, activation_alpha, activation_beta, clip
    step = partial(Cell.lstm, input_forget=input_forget)
    return unrolled("LSTM", step, operands, [h, c], *settings, linears=linears)
