"""Layers with quantised weights, in the forms that ONNX Runtime runs from the codes.

It does not fold a DequantizeLinear, so in any other form it widens the whole weight on each run.
"""

from __future__ import annotations

import ml_dtypes
import numpy as np

from graphwright.ir import Graph, Node, Role, Value, constant, op
from graphwright.ir.ops.quantization import centred, is_single
from graphwright.ir.ops.rules import cast
from graphwright.ir.passes.quantized_weights import stored_codes
from graphwright.ir.registry import composite
from graphwright.ir.rewrite import rewrite
from graphwright.ir.types import FLOAT16, FLOAT32, Array

_BLOCK_SIZES = (16, 32, 64, 128, 256)
"""Those that MatMulNBits takes."""


@composite("BlockLinear", shape=lambda x, codes, *_, **__: (*x.shape[:-1], codes.shape[0]))
def block_linear(
    x: Value,
    codes: Value,
    scales: Value,
    zero_points: Value,
    bias: Value | None = None,
    *,
    block_size: int,
) -> Value:
    """Linear, with a weight of 4-bit codes in blocks along its rows."""
    weight = op.DequantizeLinear(codes, scales, zero_points, axis=1, block_size=block_size)
    return op.Linear(x, weight, bias)


def packed(codes: Array, multiple: int) -> Array:
    """Rows of 4-bit codes as bytes, low bits first, after padding them to an even ``multiple``."""
    items = np.pad(codes.astype(np.uint8), ((0, 0), (0, -codes.shape[1] % multiple)))
    return items[:, ::2] | items[:, 1::2] << 4


def keep_weights_quantized(graph: Graph) -> None:
    if any(node.kind == "DequantizeLinear" for node in graph.walk()):
        rewrite(graph, _rewritten)


def _rewritten(node: Node) -> Value | None:
    if node.kind == "Linear":
        return _in_blocks(*node.inputs) or _by_channel(*node.inputs)
    return _lookup(node) if node.kind == "Gather" else None


def _in_blocks(x: Value, weight: Value, bias: Value | None) -> Value | None:
    source = weight.made_by("DequantizeLinear")
    if source is None or any(value is None or value.data is None for value in source.inputs):
        return None
    codes, scales, _ = source.inputs
    size, axis = source.attrs["block_size"], source.attrs["axis"] % 2
    fits = codes.dtype == ml_dtypes.uint4 and codes.data.size and size in _BLOCK_SIZES and axis == 1
    if not fits or x.dtype not in (FLOAT32, FLOAT16) or scales.dtype != x.dtype:
        return None
    return op.BlockLinear(x, *source.inputs, bias, block_size=size)


def _by_channel(x: Value, weight: Value, bias: Value | None) -> Value | None:
    """MatMul of transposed codes, unless ``x`` is quantised too. Tied codes are stored once."""
    source = stored_codes(weight)
    if source is None or x.made_by("DequantizeLinear"):
        return None
    codes, *factors = source.inputs
    attrs = source.attrs | {"axis": 1 - source.attrs["axis"] % 2}
    if weight.only_consumer and codes.only_consumer:
        turned = constant(codes.data.T, codes.role or Role.BUFFER, codes.name)
    else:
        turned = op.Transpose(codes, perm=(1, 0))
    y = x @ op.DequantizeLinear(turned, *factors, **attrs)
    return y if bias is None else y + bias


def _lookup(node: Node) -> Value | None:
    """Only the rows that are picked from a table with a scale for each."""
    table, indices = node.inputs
    source = stored_codes(table)
    if source is None or table.rank != 2 or node.attrs["axis"] % 2 or source.attrs["axis"] % 2:
        return None
    codes, scales, zero_points = source.inputs
    if is_single(scales) or codes.dtype != np.int8 or (zero_points and zero_points.data.any()):
        return None
    # A copy, since ONNX Runtime does not fuse a product whose scales have another user.
    factors = op.Gather(constant(scales.data[:, None], Role.BUFFER, scales.name), indices)
    factors = cast(factors, FLOAT32)
    return cast(centred(op.Gather(codes, indices), None, FLOAT32) * factors, table.dtype)
