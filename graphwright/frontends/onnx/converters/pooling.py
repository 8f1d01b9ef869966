"""Pooling."""

from __future__ import annotations

from typing import Any

from graphwright.frontends.onnx.registry import Call, converter
from graphwright.ir.builder import op
from graphwright.ir.graph import Value


@converter("MaxPool")
def max_pool(call: Call, x: Value, *, storage_order: int = 0, **attrs: Any) -> list[Value]:
    """The indices, which alone ``storage_order`` concerns, are found only if they are used."""
    (y,) = average_pool(call, x, **attrs)
    if not call.uses(1):
        return [y]
    assert y.producer is not None
    return op.MaxPoolWithIndices(x, storage_order=storage_order, **y.producer.attrs)


@converter("AveragePool", "LpPool")
def average_pool(call: Call, x: Value, *, auto_pad: str = "", **attrs: Any) -> list[Value]:
    return call.forward(x, auto_pad=auto_pad or "NOTSET", **attrs)
