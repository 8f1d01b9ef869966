"""How many multiply-adds a node needs.

Only products of matrices count: those in layers, convolutions, attention and recurrent cells. Each
is counted as its definition has it, whatever a kernel saves by padding, masks or a transform.
"""

from __future__ import annotations

from collections.abc import Callable

from graphwright.ir.dims import Dim, product
from graphwright.ir.graph import Node, UnknownRank, Value
from graphwright.ir.ops.einsum import label_axes
from graphwright.ir.types import Shape, TensorType

ShapeOf = Callable[[Value], Shape]


def _matmul(node: Node, shape: ShapeOf) -> Dim:
    first = shape(node.inputs[0])
    depth = first[-2] if node.attrs.get("transA") and len(first) > 1 else first[-1]
    return product(shape(node.output)) * depth


def _conv(node: Node, shape: ShapeOf) -> Dim:
    weight = node.inputs[3 if node.kind == "QLinearConv" else 1]
    return product(shape(node.output)) * product(shape(weight)[1:])


def _conv_transpose(node: Node, shape: ShapeOf) -> Dim:
    return product(shape(node.inputs[0])) * product(shape(node.inputs[1])[1:])


def _attention(node: Node, shape: ShapeOf) -> Dim:
    *queries, value_size = shape(node.output)
    keys, key_size = shape(node.inputs[1])[-2:]
    return product(queries) * keys * (key_size + value_size)


def _recurrent(node: Node, shape: ShapeOf) -> Dim:
    weights = node.inputs[1:3]
    if node.kind == "TorchRecurrent":
        weights = [w for w in node.inputs[4:] if w is not None and len(shape(w)) == 2]
    return product(shape(node.inputs[0])[:-1]) * sum(product(shape(w)) for w in weights)


def _einsum(node: Node, shape: ShapeOf) -> Dim:
    """As one loop nest, which is too many for some equations of three operands or more."""
    operands = [Value(TensorType(x.dtype, shape(x))) for x in node.operands]
    factors, result = label_axes(operands, node.attrs["equation"])
    sizes = {label: n for f in factors for label, n in zip(f.labels, f.x.shape) if n != 1}
    return product(sizes.values()) if len(factors) > 1 and sizes.keys() - set(result) else 0


_RULES: dict[str, Callable[[Node, ShapeOf], Dim]] = {
    **dict.fromkeys(["MatMul", "Gemm", "Linear", "MatMulInteger", "QLinearMatMul"], _matmul),
    **dict.fromkeys(["Conv", "ConvInteger", "QLinearConv", "DeformConv"], _conv),
    **dict.fromkeys(["RNN", "GRU", "LSTM", "TorchRecurrent"], _recurrent),
    "ConvTranspose": _conv_transpose,
    "ScaledDotProductAttention": _attention,
    "Einsum": _einsum,
}


def multiply_adds(node: Node, shape: ShapeOf = lambda value: value.shape) -> Dim | None:
    """The count for one run of ``node``, less its subgraphs; None if a rank is not known."""
    try:
        return _RULES[node.kind](node, shape) if node.kind in _RULES else 0
    except UnknownRank:
        return None
