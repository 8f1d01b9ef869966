"""Pooling."""

from __future__ import annotations

from typing import Any

from graphwright.frontends.onnx.registry import Call, converter
from graphwright.ir.graph import Value


@converter("MaxPool")
def max_pool(call: Call, x: Value, *, storage_order: int = 0, **attrs: Any) -> list[Value]:
    """``storage_order`` concerns only the indices, which are refused where they are used."""
    return average_pool(call, x, **attrs)


@converter("AveragePool")
def average_pool(call: Call, x: Value, *, auto_pad: str = "", **attrs: Any) -> list[Value]:
    return call.forward(x, auto_pad=auto_pad or "NOTSET", **attrs)
