"""Activations as uint8, which changes no number.

On x86, ONNX Runtime leaves in float each layer next to an int8 tensor with two users, as in a
residual block. Targets that prefer int8 shift the codes back.
"""

from __future__ import annotations

import numpy as np

from graphwright.ir import Graph, Node, Role, Value, bind, constant
from graphwright.ir.rewrite import rewrite


def make_activations_unsigned(graph: Graph) -> None:
    """Weights, which have a zero point for each channel, stay int8."""
    for node in graph.walk():
        if node.kind == "DequantizeLinear" and _is_signed_activation(node):
            for slot in (0, 2):
                if node.inputs[slot].data is not None:
                    node.set_input(slot, _shifted(node.inputs[slot]))
    rewrite(graph, _unsigned_quantiser)


def _is_signed_activation(node: Node) -> bool:
    zero_point = node.inputs[2]
    return zero_point is not None and zero_point.dtype == np.int8 and not zero_point.rank


def _unsigned_quantiser(node: Node) -> Value | None:
    if node.kind != "QuantizeLinear" or not _is_signed_activation(node):
        return None
    x, scale, zero_point = node.inputs
    return bind(node.kind, x, scale, _shifted(zero_point))


def _shifted(codes: Value) -> Value:
    assert codes.data is not None
    shifted = (codes.data.astype(np.int16) + 128).astype(np.uint8)
    return constant(shifted, codes.role or Role.LITERAL, codes.name)
