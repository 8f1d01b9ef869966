"""How many multiply-adds a graph needs.

Only products of matrices count: those in layers, convolutions, attention and recurrent cells. Each
is counted as its definition has it, whatever a kernel saves by padding, masks or a transform.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from graphwright.ir import dims
from graphwright.ir.dims import Dim, product
from graphwright.ir.evaluate import Interpreter
from graphwright.ir.graph import Graph, Node, UnknownRank, Value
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


def multiply_adds_on(graph: Graph, inputs: Sequence[Any]) -> int:
    """The count for one run. Where the inputs' shapes do not settle it, the graph is evaluated."""
    sizes: dict[str, Dim] = {
        name: size
        for value, x in zip(graph.inputs, inputs, strict=True)
        if value.has_rank
        for dim, size in zip(value.shape, x.shape)
        for name in dims.symbols(dim)
    }
    total = _from_sizes(graph, sizes)
    return _by_running(graph, inputs) if total is None else total


def _from_sizes(graph: Graph, sizes: Mapping[str, Dim]) -> int | None:
    total = 0
    for node in graph.walk():
        count = multiply_adds(node)
        if count is not None:
            count = dims.substitute(count, sizes)
        if not isinstance(count, int) or (count and node.graph is not graph):
            return None
        total += count
    return total


def _by_running(graph: Graph, inputs: Sequence[Any]) -> int:
    shapes: dict[Value, Shape] = {}
    counts = []

    def note(values: Sequence[Value], items: Sequence[Any]) -> None:
        shapes.update((v, x.shape) for v, x in zip(values, items) if isinstance(x, np.ndarray))

    def observe(node: Node, results: list[Any]) -> None:
        note(node.outputs, results)
        counts.append(multiply_adds(node, lambda x: shapes.get(x) or x.shape))

    note(graph.inputs, inputs)
    Interpreter(graph).run(inputs, observe)
    # A size of a loop body's own input is not observed, so a count that needs one is left out.
    return sum(count for count in counts if isinstance(count, int))
