"""Changes of dtype."""

from __future__ import annotations

from typing import Any

from graphwright.frontends.onnx.registry import Call, converter
from graphwright.ir.graph import Value
from graphwright.ir.ops.narrow import convert
from graphwright.ir.types import DType


@converter("Cast")
def cast_to(_: Call, x: Value, *, to: DType, **attrs: Any) -> Any:
    return convert(x, to, **attrs)


@converter("CastLike")
def cast_like(_: Call, x: Value, like: Value, **attrs: Any) -> Any:
    return convert(x, like.dtype, **attrs)
