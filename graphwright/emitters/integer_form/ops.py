"""The ops of the integer form that ONNX lacks. Their operands and results are 8-bit codes.

Each is defined by ordinary ops that count in steps of the result, so that a sum which lies halfway
between two codes is exactly a tie, and rounds to even.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from graphwright.emitters.integer_form.operands import Quantiser
from graphwright.ir.builder import bind, op
from graphwright.ir.graph import Value
from graphwright.ir.ops.rules import cast, same_shape
from graphwright.ir.registry import composite
from graphwright.ir.types import BOOL, INT64, DType

TABLE_SIZE = 256
ARITHMETIC = ("q.Add", "q.Sub", "q.Mul")


@composite("q.Lookup", shape=same_shape, dtype=lambda _, dtype, **__: dtype, elementwise=True)
def lookup(x: Value, *, table: tuple[int, ...], dtype: DType) -> Value:
    """``table`` has an item for each bit pattern of a byte. ``x`` may also be a bool."""
    index = x if x.dtype in (BOOL, np.uint8) else op.BitCast(x, to=np.dtype(np.uint8))
    return op.Gather(np.array(table, dtype), cast(index, INT64))


def _in_steps(codes: Value, source: Quantiser, step: float) -> Value:
    return source.with_scale(source.scale / step).dequantize(codes)


def _sum(
    kind: str, a: Value, b: Value, *, sources: Sequence[Quantiser], target: Quantiser
) -> Value:
    terms = (_in_steps(x, source, target.scale) for x, source in zip((a, b), sources))
    return target.with_scale(1).quantize(bind(kind, *terms))


composite("q.Add", elementwise=True)(partial(_sum, "Add"))
composite("q.Sub", elementwise=True)(partial(_sum, "Sub"))


@composite("q.Mul", elementwise=True)
def product(a: Value, b: Value, *, sources: Sequence[Quantiser], target: Quantiser) -> Value:
    left, right = (source.with_scale(1).dequantize(x) for x, source in zip((a, b), sources))
    ratio = np.float32(sources[0].scale * sources[1].scale / target.scale)
    return target.with_scale(1).quantize(left * right * ratio)


def _pooled(
    kind: str,
    x: Value,
    axes: Value | None = None,
    *,
    source: Quantiser,
    target: Quantiser,
    attrs: dict[str, Any],
) -> Value:
    """``attrs`` holds the attributes of the ordinary op."""
    y = bind(kind, _in_steps(x, source, target.scale), *filter(None, [axes]), **attrs)
    return target.with_scale(1).quantize(y)


POOLS = ("ReduceSum", "ReduceMean", "AveragePool", "GlobalAveragePool")
for _kind in POOLS:
    composite(f"q.{_kind}")(partial(_pooled, _kind))
