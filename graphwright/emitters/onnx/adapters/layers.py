"""Matrix products, normalisation layers and recurrent layers."""

from __future__ import annotations

from functools import partial

import numpy as np

from graphwright.emitters.onnx.calls import NO_KERNEL, Call, Rebuild, adapter, require
from graphwright.ir import Node, Value, constant, dims, op
from graphwright.ir.types import FLOAT16, FLOAT32, FLOAT64, DType, Shape


@adapter("Linear")
def linear(node: Node, call: Call, opset: int) -> Rebuild:
    """A weight is stored transposed for MatMul, unless that would store it twice."""
    x, weight, bias = node.inputs
    if x.has_rank and x.rank == 2:
        return lambda: op.Gemm(x, weight, bias, transB=True)
    if weight.data is not None and (weight.only_consumer is node or not x.has_rank):
        return partial(_by_matmul, x, constant(weight.data.T, weight.role, weight.name), bias)
    return partial(_by_gemm, x, weight, bias)


def _by_matmul(x: Value, transposed: Value, bias: Value | None) -> Value:
    return x @ transposed if bias is None else x @ transposed + bias


def _by_gemm(x: Value, weight: Value, bias: Value | None) -> Value:
    *batch, features = x.shape
    rows = op.Reshape(x, [dims.product(batch), features])
    return op.Reshape(op.Gemm(rows, weight, bias, transB=True), [*batch, weight.shape[0]])


@adapter("Gemm")
def gemm(node: Node, call: Call, opset: int) -> None:
    a = node.inputs[0]
    require(not a.has_rank or a.rank == 2, "before opset 29, Gemm takes only matrices")
    if opset < 11 and call.inputs[2] is None:
        call.inputs[2] = constant(np.zeros(1, node.output.dtype))


def _filled(shape: Shape, item: int, dtype: DType) -> Value:
    """A stand-in for an absent scale or bias."""
    fixed = [size for size in shape if isinstance(size, int)]
    require(len(fixed) == len(shape), "the size of the absent scale or bias is symbolic")
    return constant(np.full(fixed, item, dtype))


@adapter("LayerNormalization", "RMSNormalization")
def trailing_norm(node: Node, call: Call, opset: int) -> None:
    x, scale = node.inputs[:2]
    normalized = x.shape[node.attrs["axis"] :]
    require(all(v.shape == normalized for v in node.operands[1:]), "the scale or bias broadcasts")
    require(x.dtype != FLOAT64, "ONNX computes the statistics in float32")
    call.inputs[1] = scale or _filled(normalized, 1, x.dtype)


@adapter("InstanceNormalization", "GroupNormalization")
def channel_norm(node: Node, call: Call, opset: int) -> None:
    x, scale, bias = node.inputs
    require(x.rank > 2, "there is no spatial axis")
    require(x.dtype != FLOAT64, "ONNX computes the statistics in float32")
    call.inputs[1] = scale or _filled(x.shape[1:2], 1, x.dtype)
    call.inputs[2] = bias or _filled(x.shape[1:2], 0, x.dtype)


@adapter("BatchNormalization")
def batch_norm(node: Node, call: Call, opset: int) -> None:
    require(len({v.dtype for v in node.operands}) == 1, "ONNX Runtime cannot mix dtypes")


@adapter("LSTM", "GRU", "RNN")
def recurrent(node: Node, call: Call, opset: int) -> None:
    require(node.output.dtype in (FLOAT16, FLOAT32), NO_KERNEL)
