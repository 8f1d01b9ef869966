"""Dense layers whose weight is a stack of matrices."""

from __future__ import annotations

from typing import Any

import numpy as np

from graphwright.ir import dims, guards
from graphwright.ir.builder import op
from graphwright.ir.graph import Node, Value
from graphwright.ir.ops.rules import ShapeOf, cast
from graphwright.ir.registry import composite, primitive
from graphwright.ir.types import INT64, Array, Shape


def _grouped_shape(x: Value, weight: Value, ends: Value, *, transposed: bool) -> Shape:
    guards.same(x.rank, 2, "the rank of the input")
    guards.same(weight.rank, 3, "the rank of the weight")
    guards.same(x.shape[1], weight.shape[2 if transposed else 1], "the number of features")
    guards.same_sizes(ends.shape, weight.shape[:1], "the ends of the groups")
    return x.shape[0], weight.shape[1 if transposed else 2]


def _grouped_cost(node: Node, shape: ShapeOf) -> Any:
    return dims.product(shape(node.output)) * shape(node.inputs[0])[1]


def _product_per_group(x: Value, weight: Value, ends: Value, *, transposed: bool) -> Value | None:
    """A product for each group, so that an engine can pack each matrix of a constant weight."""
    count, shape = weight.shape[0], [x.shape[0], weight.shape[1 if transposed else 2]]
    if not isinstance(count, int):
        return None
    ends = cast(ends, INT64)
    sizes = op.Concat(ends, [shape[0]], axis=0) - op.Concat([0], ends, axis=0)
    *groups, rest = op.Split(x, sizes, axis=0)
    multiply = op.Linear if transposed else op.MatMul
    products = [multiply(rows, op.Gather(weight, index)) for index, rows in enumerate(groups)]
    blank = op.ConstantOfShape([rest.shape[0], shape[1]], value=x.dtype.type(0))
    return op.Reshape(op.Concat(*products, blank, axis=0), shape)


@primitive(
    "RaggedMatMul",
    shape=_grouped_shape,
    decompose=_product_per_group,
    cost=_grouped_cost,
    alike=(0, 1),
    weights=(1,),
)
def ragged_matmul(x: Array, weight: Array, ends: Array, *, transposed: bool = False) -> Array:
    """Each run of rows times a matrix of its own, as in a mixture of experts.

    Run ``i`` stops before ``ends[i]``, and rows after the last run give zeros. ``transposed``
    matrices have the layout of Linear's weight.
    """
    matrices = weight.swapaxes(1, 2) if transposed else weight
    y = np.zeros((len(x), matrices.shape[2]), x.dtype)
    for matrix, start, end in zip(matrices, [0, *ends], ends):
        if not start <= end <= len(x):
            raise ValueError(f"{len(x)} rows have no groups that end at {ends.tolist()}")
        y[start:end] = x[start:end] @ matrix
    return y


def _bilinear_shape(a: Value, b: Value, weight: Value, bias: Value | None) -> Shape:
    guards.same(weight.rank, 3, "the rank of the weight")
    guards.no_less(a.rank, 1, "the rank of the first input")
    guards.same(a.shape[-1], weight.shape[1], "the number of features of the first input")
    guards.same_sizes(b.shape, (*a.shape[:-1], weight.shape[2]), "the second input")
    if bias is not None:
        guards.same_sizes(bias.shape, weight.shape[:1], "the bias")
    return (*a.shape[:-1], weight.shape[0])


@composite("Bilinear", shape=_bilinear_shape, alike=(0, 1, 2, 3), weights=(2, 3))
def bilinear(a: Value, b: Value, weight: Value, bias: Value | None = None) -> Value:
    """``a @ matrix @ b`` on the last axis, for each matrix of ``weight``."""
    outputs, first, second = weight.shape
    pairs = op.Unsqueeze(a, [-1]) * op.Unsqueeze(b, [-2])
    flat = op.Reshape(pairs, [*pairs.shape[:-2], first * second])
    return op.Linear(flat, op.Reshape(weight, [outputs, first * second]), bias)
