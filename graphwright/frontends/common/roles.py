"""Deciding which of a file's constants are trainable, which ONNX does not record.

The evidence is how a constant is used, and for single numbers its name. No role changes what the
model computes. Until this has run, initializers and the tensors of Constant nodes are buffers, and
the single numbers of Constant nodes are named literals.
"""

from __future__ import annotations

import re

import numpy as np

from graphwright.ir.graph import Graph, Node, Role, Value
from graphwright.ir.infer import SMALL
from graphwright.ir.types import Array, is_float

_STATISTICS = ("BatchNormalization", "QuantizeLinear", "DequantizeLinear")
_WEIGHT_NAME = re.compile(r"(^|[._/])(weight|bias|gamma|beta|[wb]_\d+)(:0)?$")
_GAIN_NAME = re.compile(r"(^|[._])(scale|alpha|gain|temperature)\d*$")
_QUANTISER_NAME = re.compile(r"(weight|MatMul_\d+|Conv_\d+)_(scale|zero_point)$")
_TRACED_NAME = re.compile(r"Constant(_\d+)?_output_\d+$")
_GENERATED_NAME = re.compile(
    r"^[\W\d_]*$|^/|::|:\d+$|const|scalar|eps|sqrt|tmp|^(val|_v|ortshared)_|^[a-z_]+_\d+$",
    re.IGNORECASE,
)
_MASK_SAMPLE = 4096
_MASKED = -1e4


def assign_roles(graph: Graph) -> None:
    """Give each of the file's constants its role."""
    trained: set[Value] = set()
    _mark_trained(graph, trained)
    for value in graph.constants:
        if value.role is Role.LITERAL and not value.name:
            continue
        assert value.data is not None
        if value in trained and is_float(value.dtype) and _is_learned(value, value.data):
            value.role = Role.PARAMETER
            for node in value.consumers:
                node.mark_stale()
        else:
            value.role = Role.BUFFER if _is_table(value, value.data) else Role.LITERAL


def _mark_trained(graph: Graph, trained: set[Value]) -> None:
    """Collect the values that a gradient could reach, from the outputs or from some other loss."""
    trained.update(graph.outputs)
    for node in reversed(graph.nodes):
        for subgraph in node.subgraphs:
            _mark_trained(subgraph, trained)
        is_reached = any(v in trained and is_float(v.dtype) for v in node.outputs)
        if is_reached or node.subgraphs or _had_a_loss(node):
            trained.update(v for i, v in enumerate(node.inputs) if i not in node.op.untrained)


def _had_a_loss(node: Node) -> bool:
    """Whether a node was trained, with all that feeds it, even if its result is then rounded.

    That holds for a layer whose weight is named as one, and for scores of which the best is chosen.
    """
    names = (v.name for v in _weights(node) if v.data is not None)
    return node.kind == "ArgMax" or any(map(_WEIGHT_NAME.search, names))


def _weights(node: Node) -> list[Value]:
    return [v for index, v in enumerate(node.inputs) if v and index in node.op.weights]


def _is_learned(value: Value, data: Array) -> bool:
    if data.size == 0 or _TRACED_NAME.search(value.name) or _QUANTISER_NAME.search(value.name):
        return False
    if any(value in _weights(node) for node in value.consumers):
        return True
    if data.size > 1:
        return not _is_mask(data)
    if _WEIGHT_NAME.search(value.name):
        return True
    if value.role is Role.LITERAL or _GENERATED_NAME.search(value.name) or _is_mask(data):
        return False
    # Training does not arrive at round numbers.
    return bool(
        _GAIN_NAME.search(value.name) or data != data.dtype.type(float(f"{data.item():.3g}"))
    )


def _is_mask(data: Array) -> bool:
    """Whether ``data`` shuts items out, by huge negative terms or by factors of zero and one."""
    sample = data.flat[:_MASK_SAMPLE].astype(np.float64)
    if not np.isfinite(sample).all() or sample.min() <= _MASKED:
        return True
    return np.unique(sample).tolist() == [0, 1]


def _is_table(value: Value, data: Array) -> bool:
    """Whether a constant that is not trained is still stored with the weights."""
    kinds = {node.kind for node in value.consumers}
    if data.size <= 1:
        return "BatchNormalization" in kinds
    return data.size > SMALL or data.ndim > 1 or not kinds.isdisjoint(_STATISTICS)
