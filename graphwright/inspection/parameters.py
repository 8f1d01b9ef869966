"""Which constants are a model's parameters, and how many numbers each stands for."""

from __future__ import annotations

import math

import numpy as np

from graphwright.ir import Graph, Node, Role, Value
from graphwright.ir.types import is_float, is_integer

_SAMPLE = 4096
_FEWEST_CODES = 4
_ROWS_COMPARED = 256


def parameter_counts(graph: Graph) -> dict[Value, int]:
    """The trainable constants, and the quantised ones, which to the IR are not parameters."""
    counts = {}
    for value in graph.constants:
        assert value.data is not None
        if value.role is Role.PARAMETER:
            counts[value] = value.data.size
        elif (value.role is Role.BUFFER or value.data.size > 1) and (decoder := _decoder(value)):
            is_packed = decoder.kind == "DequantizePacked"
            counts[value] = math.prod(decoder.attrs["shape"]) if is_packed else value.data.size
    matrices = [value for value in counts if value.rank == 2]
    for table in filter(_is_looked_up, matrices):
        counts |= {x: 0 for x in matrices if not _is_looked_up(x) and _is_transpose(x, table)}
    return counts


def _is_looked_up(matrix: Value) -> bool:
    return any(node.kind == "Gather" for node in matrix.consumers)


def _is_transpose(matrix: Value, table: Value) -> bool:
    """Exporters store a tied embedding table once more, transposed, for the output layer."""
    assert matrix.data is not None and table.data is not None
    if matrix.shape != table.shape[::-1]:
        return False
    rows = table.data[:_ROWS_COMPARED]
    return np.array_equal(matrix.data.T[:_ROWS_COMPARED], rows) and bool((rows != rows[:1]).any())


def _decoder(constant: Value) -> Node | None:
    """The node that takes ``constant`` as the codes of a quantised weight, if any does."""
    pending = [constant]
    while pending:
        value = pending.pop()
        for node in value.consumers:
            if any(node.inputs[slot] is value for slot in node.op.quantised):
                return node
            if node.kind == "Add" and any(x.made_by("MatMulInteger") for x in node.operands):
                return node
            if node.kind == "Mul" and is_float(value.dtype) and _looks_like_codes(constant):
                return node
            if (node.op.selects or node.kind in ("Cast", "Sub")) and node.inputs[0] is value:
                pending += node.outputs
    return None


def _looks_like_codes(constant: Value) -> bool:
    """Whether it is a matrix of whole numbers that fit a byte, and no mask.

    Some models scale those by plain arithmetic, and their Cast to floats may have been folded.
    """
    assert constant.data is not None
    if constant.rank < 2 or not (is_integer(constant.dtype) or is_float(constant.dtype)):
        return False
    sample = set(constant.data.flat[:_SAMPLE].tolist())
    return len(sample) >= _FEWEST_CODES and sample <= set(range(-128, 256))
