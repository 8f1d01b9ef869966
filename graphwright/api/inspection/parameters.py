"""Which constants are a model's parameters, and how many numbers each stands for."""

from __future__ import annotations

import math

from graphwright.ir import Graph, Node, Role, Value
from graphwright.ir.ops.layout import REARRANGING
from graphwright.ir.types import is_float, is_integer

_QUANTISED_SLOTS = {
    "DequantizeLinear": (0,),
    "DequantizePacked": (0,),
    "MatMulInteger": (0, 1),
    "ConvInteger": (1,),
    "QLinearMatMul": (0, 3),
    "QLinearConv": (3, 8),
}
"""The operands that hold the codes of a weight or a bias, unlike scales and zero points."""

_CARRIERS = (*REARRANGING, "Identity", "Gather", "Slice", "Split", "Cast", "Sub")
"""The ops that pass on the codes in their first operand."""

_SAMPLE = 4096
_FEWEST_CODES = 4


def parameter_counts(graph: Graph) -> dict[Value, int]:
    """The trainable constants, and the quantised ones, which the IR holds as buffers."""
    counts = {}
    for value in graph.constants:
        assert value.data is not None
        if value.role is Role.PARAMETER:
            counts[value] = value.data.size
        elif value.role is Role.BUFFER and (decoder := _decoder(value)):
            is_packed = decoder.kind == "DequantizePacked"
            counts[value] = math.prod(decoder.attrs["shape"]) if is_packed else value.data.size
    return counts


def _decoder(constant: Value) -> Node | None:
    """The node that takes ``constant`` as the codes of a quantised weight, if any does."""
    pending = [constant]
    while pending:
        value = pending.pop()
        for node in value.consumers:
            slots = (index for index, operand in enumerate(node.inputs) if operand is value)
            if any(slot in _QUANTISED_SLOTS.get(node.kind, ()) for slot in slots):
                return node
            if node.kind == "Mul" and is_float(value.dtype) and _looks_like_codes(constant):
                return node
            if node.kind in _CARRIERS and node.inputs[0] is value:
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
