"""Fourier transforms and their windows."""

from __future__ import annotations

from graphwright.frontends.onnx.registry import Call, converter
from graphwright.ir.builder import op
from graphwright.ir.graph import Value
from graphwright.ir.types import FLOAT32, DType


@converter("DFT")
def dft(
    call: Call,
    x: Value,
    length: Value | None = None,
    given: Value | None = None,
    *,
    axis: int = 1,
    inverse: bool = False,
    onesided: bool = False,
) -> Value:
    """Before opset 20 the axis is an attribute, with another default."""
    return op.DFT(x, length, axis if call.opset < 20 else given, inverse=inverse, onesided=onesided)


@converter("HannWindow", "HammingWindow", "BlackmanWindow")
def window(
    call: Call,
    size: Value,
    *,
    periodic: bool = True,
    output_datatype: DType = FLOAT32,
    alpha: float = 0.54,
    beta: float = 0.46,
) -> Value:
    """``alpha`` and ``beta`` are Hamming's, which had other, fixed values before opset 29."""
    coefficients = {
        "HannWindow": (0.5, -0.5),
        "HammingWindow": (25 / 46, -21 / 46) if call.opset < 29 else (alpha, -beta),
        "BlackmanWindow": (0.42, -0.5, 0.08),
    }[call.op_type]
    return op.CosineWindow(
        size, coefficients=coefficients, periodic=periodic, dtype=output_datatype
    )
