"""Ops in TFLite's own forms, which exist only between lowering and writing.

Each is defined by the ordinary ops that it stands for, so that it can be folded.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from graphwright.errors import UnsupportedError
from graphwright.ir import Value, bind, op
from graphwright.ir.ops.axes import move_axis
from graphwright.ir.ops.rules import first_order, same_shape
from graphwright.ir.registry import composite, lookup
from graphwright.ir.types import FLOAT32, DType, Shape, TensorType


def _layer_shape(x: Value, *others: Value | None, kind: str, attrs: Any, **_: Any) -> Shape:
    first = Value(TensorType(x.dtype, tuple(x.shape[axis] for axis in first_order(x.rank))))
    definition = lookup(kind)
    assert definition.shape is not None
    batch, channels, *sizes = definition.shape(first, *others, **dict(attrs))
    return (batch, *sizes, channels)


@composite("tflite.Layer", shape=_layer_shape)
def layer(x: Value, *others: Value, kind: str, attrs: Any, builtin: str, options: Any) -> Value:
    """The op ``kind`` on a channels-last image. ``attrs`` and ``options`` are tuples of pairs."""
    return move_axis(bind(kind, move_axis(x, -1, 1), *others, **dict(attrs)), 1, -1)


@composite("tflite.Quantize", shape=same_shape, dtype=lambda _, to, **__: to, elementwise=True)
def quantize(x: Value, *, scale: float, zero_point: int, to: DType) -> Value:
    return op.QuantizeLinear(x, np.float32(scale), np.array(zero_point, to))


@composite("tflite.Dequantize", shape=same_shape, dtype=FLOAT32, elementwise=True)
def dequantize(x: Value, *, scale: float, zero_point: int) -> Value:
    return op.DequantizeLinear(x, np.float32(scale), np.array(zero_point, x.dtype))


@composite("tflite.Segments", shape=lambda rows, _, count, **__: (count.dims[0], *rows.shape[1:]))
def segments(rows: Value, ids: Value, count: Value, *, reduction: str) -> Value:
    """Combines the rows that have one id. Every id below ``count`` must have a row."""
    if rows.data is None or ids.data is None or count.scalar is None:
        raise UnsupportedError(f"it combines items of {rows.dtype}")
    first = np.unique(ids.data, return_index=True)[1]
    rest = np.setdiff1d(np.arange(len(ids.data)), first)
    places = ids.data[rest, None].astype(np.int64)
    return op.ScatterND(rows.data[first], places, rows.data[rest], reduction=reduction)
