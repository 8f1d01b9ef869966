"""What the converters of ONNX Runtime's own operators share."""

from __future__ import annotations

from functools import partial

from graphwright.errors import UnsupportedError
from graphwright.frontends.onnx.registry import converter
from graphwright.ir.graph import Value

contrib = partial(converter, domain="com.microsoft")


def refuse(**features: object) -> None:
    """Refuse a node that has any of these inputs, or has any of these attributes set."""
    for name, given in features.items():
        if given:
            raise UnsupportedError(f"{name} is not supported")


def plus(x: Value, bias: Value | None) -> Value:
    return x if bias is None else x + bias
