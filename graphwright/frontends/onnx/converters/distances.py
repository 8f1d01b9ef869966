"""ONNX Runtime's pairwise distances, which scikit-learn's neighbours and kernels may use."""

from __future__ import annotations

from graphwright.frontends.onnx.converters.support import contrib
from graphwright.frontends.onnx.registry import Call
from graphwright.ir.builder import op
from graphwright.ir.graph import Value
from graphwright.ir.ops.rules import check_choice


@contrib("CDist")
def distances(_: Call, a: Value, b: Value, *, metric: str = "sqeuclidean") -> Value:
    """By a matrix product, as in ONNX Runtime. Rounding can make that slightly negative."""
    check_choice("metric", metric, ("euclidean", "sqeuclidean"))
    products = op.Linear(a, b) * -2 + op.ReduceSum(a * a, [1])
    squares = op.Abs(products + op.ReduceSum(b * b, [1], keepdims=False))
    return op.Sqrt(squares) if metric == "euclidean" else squares
