"""Matrix products."""

from __future__ import annotations

import math

import numpy as np

from graphwright.ir import guards
from graphwright.ir.builder import op
from graphwright.ir.dims import Dim, product
from graphwright.ir.graph import Node, Value
from graphwright.ir.ops.rules import ShapeOf, cast
from graphwright.ir.registry import composite, primitive
from graphwright.ir.types import BOOL, FLOAT64, Array, Shape, is_float


def matmul_shape(a: Value, b: Value) -> Shape:
    guards.no_less(min(a.rank, b.rank), 1, "the rank of each operand")
    guards.same(a.shape[-1], b.shape[-2 if b.rank > 1 else 0], "the inner size")
    batch = guards.broadcast_shapes(a.shape[:-2], b.shape[:-2])
    return (*batch, *a.shape[-2:-1], *(b.shape[-1:] if b.rank > 1 else ()))


def matmul_cost(node: Node, shape: ShapeOf) -> Dim:
    first = shape(node.inputs[0])
    depth = first[-2] if node.attrs.get("transA") and len(first) > 1 else first[-1]
    return product(shape(node.output)) * depth


def _inner_axis(node: Node, index: int) -> list[int]:
    return [-1 if index == 0 or node.inputs[1].rank == 1 else -2]


@primitive(
    "MatMul", shape=matmul_shape, alike=(0, 1), weights=(0, 1), cost=matmul_cost, axes=_inner_axis
)
def matmul(a: Array, b: Array) -> Array:
    return np.matmul(a, b)


def swap_last_axes(x: Value) -> Value:
    return op.Transpose(x, perm=[*range(x.rank - 2), x.rank - 1, x.rank - 2])


def _linear_shape(x: Value, weight: Value, bias: Value | None) -> Shape:
    guards.no_less(x.rank, 1, "the rank of the input")
    guards.same(weight.rank, 2, "the rank of the weight")
    guards.same(x.shape[-1], weight.shape[1], "the number of input features")
    if bias is not None:
        guards.same(bias.rank, 1, "the rank of the bias")
        guards.same(bias.shape[0], weight.shape[0], "the size of the bias")
    return (*x.shape[:-1], weight.shape[0])


@composite("Linear", shape=_linear_shape, alike=(0, 1, 2), weights=(1, 2), cost=matmul_cost)
def linear(x: Value, weight: Value, bias: Value | None = None) -> Value:
    """PyTorch's: the weight is (outputs, inputs), and the bias a vector."""
    y = x @ op.Transpose(weight, perm=(1, 0))
    return y if bias is None else y + bias


@composite("Gemm", alike=(0, 1, 2), weights=(0, 1, 2), cost=matmul_cost)
def gemm(
    a: Value,
    b: Value,
    c: Value | None = None,
    *,
    alpha: float = 1.0,
    beta: float = 1.0,
    transA: bool = False,
    transB: bool = False,
) -> Value:
    """``a`` may have any rank from one on; ``transA`` swaps its last two axes, if it has two."""
    if transA and not a.has_rank:
        a = op.Transpose(a, perm=(1, 0))
    elif transA and a.rank > 1:
        a = swap_last_axes(a)
    y = a @ (op.Transpose(b, perm=(1, 0)) if transB else b)
    whole = is_float(a.dtype) or (alpha % 1 == 0 and beta % 1 == 0)
    dtype = a.dtype if whole else FLOAT64
    y = cast(y, dtype) if alpha == 1 else cast(y, dtype) * alpha
    if c is not None and beta != 0:
        y = y + (cast(c, dtype) if beta == 1 else cast(c, dtype) * beta)
    return cast(y, a.dtype)


def _attention_cost(node: Node, shape: ShapeOf) -> Dim:
    *queries, value_size = shape(node.output)
    keys, key_size = shape(node.inputs[1])[-2:]
    return product(queries) * keys * (key_size + value_size)


@composite("ScaledDotProductAttention", alike=(0, 1, 2), cost=_attention_cost)
def scaled_dot_product_attention(
    query: Value,
    key: Value,
    value: Value,
    mask: Value | None = None,
    *,
    scale: float | None = None,
    is_causal: bool = False,
    dropout: float = 0.0,
) -> Value:
    """PyTorch's, on (..., positions, features). A bool mask keeps; a float one is added.

    The causal mask is aligned at the top left. A query that may see no key gives zeros.
    ``dropout`` is the share of the weights that training drops.
    """
    features = query.shape[-1]
    scores = query @ swap_last_axes(key)
    if scale is None and isinstance(features, int):
        scale = 1 / math.sqrt(features)
    if scale is None:
        scores = scores / op.Sqrt(op.Cast(features, to=scores.dtype))
    elif scale != 1:
        scores = scores * scale
    if is_causal:
        rows, columns = (op.Range(0, size, 1) for size in scores.shape[-2:])
        scores = op.Where(columns <= op.Unsqueeze(rows, [1]), scores, -math.inf)
    if mask is None:
        weights = op.Softmax(scores)
    else:
        scores = op.Where(mask, scores, -math.inf) if mask.dtype == BOOL else scores + mask
        blind = op.Equal(op.ReduceMax(scores, [-1]), -math.inf)
        weights = op.Where(blind, 0, op.Softmax(scores))
    return (op.Dropout(weights, ratio=dropout) if dropout else weights) @ value
