"""Random ops, and Dropout, which is one in training mode."""

from __future__ import annotations

from typing import Any

import numpy as np

from graphwright.errors import ModelError
from graphwright.frontends.onnx.registry import Call, converter
from graphwright.ir.builder import as_value, bind, op
from graphwright.ir.graph import Value
from graphwright.ir.ops import control
from graphwright.ir.ops.randomness import drop_items
from graphwright.ir.ops.rules import cast
from graphwright.ir.types import FLOAT32, FLOAT64, DType, Ints, is_float


def _draw(kind: str, shape: Any, dtype: DType, attrs: dict[str, Any]) -> Value:
    if not is_float(dtype):
        raise ModelError(f"it draws floats, not {dtype}")
    drawn = dtype if dtype == FLOAT64 else FLOAT32
    return cast(bind(kind, shape, dtype=drawn, **attrs), dtype)


@converter("RandomNormal", "RandomUniform")
def draw(call: Call, *, shape: Ints, dtype: DType = FLOAT32, **attrs: Any) -> Value:
    return _draw(call.op_type, list(shape), dtype, attrs)


@converter("RandomNormalLike", "RandomUniformLike")
def draw_like(call: Call, x: Value, *, dtype: DType | None = None, **attrs: Any) -> Value:
    kind = call.op_type.removesuffix("Like")
    return _draw(kind, op.Shape(x), x.dtype if dtype is None else dtype, attrs)


@converter("Bernoulli")
def bernoulli(_: Call, x: Value, *, dtype: DType | None = None, seed: float | None = None) -> Value:
    return cast(op.Bernoulli(x, seed=seed), x.dtype if dtype is None else dtype)


@converter("Dropout")
def dropout(
    call: Call,
    x: Value,
    rate: Value | None = None,
    training: Value | None = None,
    *,
    ratio: float = 0.5,
    seed: float | None = None,
) -> list[Value]:
    """Outside training nothing is dropped, whatever the ratio and the seed."""
    if rate is not None and rate.scalar is not None:
        ratio = float(str(np.float32(rate.scalar)))

    def idle() -> list[Value]:
        y, kept = op.Dropout(x, ratio=ratio), np.True_ if call.opset >= 10 else x.dtype.type(1)
        return [y, op.ConstantOfShape(op.Shape(x), value=kept)] if call.uses(1) else [y]

    def dropping() -> list[Value]:
        chance = as_value(ratio) if rate is None else op.Reshape(rate, [])
        op.Check((chance >= 0) & (chance < 1), message="the ratio must be from 0 to below 1")
        if call.uses(1):
            return drop_items(x, chance, seed)
        return [op.TrainingDropout(x, chance, seed=seed)]

    return idle() if training is None or ratio == 0 else control.branch(training, dropping, idle)
