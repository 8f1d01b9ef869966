"""Tensors of 8-bit codes, and the constants that say what they stand for."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from graphwright.ir.builder import op
from graphwright.ir.evaluate import run_kernel
from graphwright.ir.graph import Node, Value
from graphwright.ir.types import FLOAT32, Array, DType

BYTES: tuple[DType, ...] = (np.dtype(np.int8), np.dtype(np.uint8))

MOST_TAPS = 2**23 - 1
"""So many codes always add up within an int32."""

_SCALES = (2.0**-60, 2.0**60)
"""Within these, the product or the ratio of two scales is an ordinary float32."""


class Quantiser(NamedTuple):
    """A code stands for ``(code - zero_point) * scale``, in the whole of a tensor."""

    scale: float
    zero_point: int
    dtype: DType

    @property
    def operands(self) -> tuple[Array, Array]:
        return np.array(self.scale, FLOAT32), np.array(self.zero_point, self.dtype)

    @property
    def limits(self) -> tuple[int, int]:
        return int(np.iinfo(self.dtype).min), int(np.iinfo(self.dtype).max)

    def with_scale(self, scale: float) -> Quantiser:
        return self._replace(scale=float(np.float32(scale)))

    def quantize(self, x: Value) -> Value:
        return op.QuantizeLinear(x, *self.operands)

    def dequantize(self, codes: Value) -> Value:
        return op.DequantizeLinear(codes, *self.operands)

    def code(self, number: float) -> int:
        """The nearest code to a number that is not NaN."""
        with np.errstate(over="ignore"):
            steps = np.rint(np.float32(number) / np.float32(self.scale))
        return int(np.clip(steps + self.zero_point, *self.limits))


def is_usable_scale(scale: float) -> bool:
    return _SCALES[0] <= scale <= _SCALES[1]


def quantiser_of(node: Node | None, kind: str = "QuantizeLinear") -> Quantiser | None:
    """That of a node of ``kind`` between float32 and bytes, which has one fixed scale."""
    if node is None or node.kind != kind or node.attrs.get("precision") not in (None, FLOAT32):
        return None
    x, scale, zero_point = node.inputs
    floats, codes = (x, node.output) if kind == "QuantizeLinear" else (node.output, x)
    if floats.dtype != FLOAT32 or codes.dtype not in BYTES or not x.has_rank:
        return None
    zero = 0 if zero_point is None else zero_point.scalar
    if scale.scalar is None or zero is None or scale.rank > 1 or not is_usable_scale(scale.scalar):
        return None
    if zero_point is not None and zero_point.dtype != codes.dtype:
        return None
    return Quantiser(float(np.float32(scale.scalar)), zero, codes.dtype)


def codes_of(x: Value) -> tuple[Value, Quantiser] | None:
    """The codes that ``x`` is dequantised from, and their quantiser."""
    node = x.producer
    quantiser = quantiser_of(node, "DequantizeLinear")
    return None if node is None or quantiser is None else (node.inputs[0], quantiser)


def private_producer(x: Value, user: Node) -> Node | None:
    """The node that makes ``x`` for ``user`` alone, in the same graph."""
    node = x.producer
    is_private = node is not None and x.only_consumer is user and node.graph is user.graph
    return node if is_private else None


def stored(x: Value) -> Array | None:
    """The items of a constant, which may be dequantised."""
    if x.known is not None or (node := x.made_by("DequantizeLinear")) is None:
        return x.known
    if any(value.known is None for value in node.operands):
        return None
    return run_kernel(node, [value and value.known for value in node.inputs])[0]


def stored_number(x: Value) -> float | None:
    """As ``stored``, for a single item."""
    items = stored(x) if x.has_rank and all(size == 1 for size in x.shape) else None
    return None if items is None else items.item()
