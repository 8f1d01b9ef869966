"""Changes of dtype."""

from __future__ import annotations

from typing import Any

from graphwright.errors import UnsupportedError
from graphwright.frontends.onnx.registry import Call, converter
from graphwright.ir.builder import op
from graphwright.ir.graph import Value
from graphwright.ir.types import STRING, DType, is_float


@converter("Cast")
def cast_to(call: Call, x: Value, *, to: DType, **attrs: Any) -> Any:
    """``saturate`` and ``round_mode`` have a meaning only for the narrowest floats."""
    narrow = is_float(to) and to.itemsize == 1
    if x.dtype != to and (narrow or STRING in (x.dtype, to)):
        raise UnsupportedError(f"a cast from {x.dtype} to {to} is not supported")
    return op.Cast(x, to=to)


@converter("CastLike")
def cast_like(call: Call, x: Value, like: Value, **attrs: Any) -> Any:
    return cast_to(call, x, to=like.dtype, **attrs)
