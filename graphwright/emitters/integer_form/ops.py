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
from graphwright.ir.types import BOOL, FLOAT32, INT64, DType

TABLE_SIZE = 256
ARITHMETIC = ("q.Add", "q.Sub", "q.Mul")
POOLS = ("ReduceSum", "ReduceMean", "AveragePool", "GlobalAveragePool")

_MOST_UNCENTRED_RATIO = 2
"""Up to here, taking both zero points off at once errs by under a ten-thousandth of a step."""


@composite("q.Lookup", shape=same_shape, dtype=lambda _, dtype, **__: dtype, elementwise=True)
def lookup(x: Value, *, table: tuple[int, ...], dtype: DType) -> Value:
    """``table`` has an item for each bit pattern of a byte. ``x`` may also be a bool."""
    index = x if x.dtype in (BOOL, np.uint8) else op.BitCast(x, to=np.dtype(np.uint8))
    return op.Gather(np.array(table, dtype), cast(index, INT64))


def exact_steps(
    kind: str, a: Value, b: Value, *, sources: Sequence[Quantiser], target: Quantiser
) -> Value:
    """The result of one of ``ARITHMETIC`` before it is rounded. It is always finite."""
    if kind == "q.Mul":
        left, right = (source.with_scale(1).dequantize(x) for x, source in zip((a, b), sources))
        return left * right * np.float32(sources[0].scale * sources[1].scale / target.scale)
    first, second = (source.with_scale(source.scale / target.scale) for source in sources)
    if max(first.scale, second.scale) > _MOST_UNCENTRED_RATIO:
        return bind(kind.removeprefix("q."), first.dequantize(a), second.dequantize(b))
    ratio = second.scale if kind == "q.Add" else -second.scale
    offset = -first.zero_point * first.scale - second.zero_point * ratio
    return cast(a, FLOAT32) * first.scale + (cast(b, FLOAT32) * ratio + offset)


def _arithmetic(
    kind: str, a: Value, b: Value, *, sources: Sequence[Quantiser], target: Quantiser
) -> Value:
    return target.with_scale(1).quantize(exact_steps(kind, a, b, sources=sources, target=target))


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
    steps = source.with_scale(source.scale / target.scale).dequantize(x)
    y = bind(kind, steps, *filter(None, [axes]), **attrs)
    return target.with_scale(1).quantize(y)


for _kind in ARITHMETIC:
    composite(_kind, elementwise=True)(partial(_arithmetic, _kind))
for _kind in POOLS:
    composite(f"q.{_kind}")(partial(_pooled, _kind))
