"""Merging neighbouring operators: reshapes with reshapes, and activations with their layers."""

from __future__ import annotations

from graphwright.emitters.tflite.model import Subgraph, Tensor
from graphwright.ir.types import FLOAT32

_ACTIVATIONS = ("RELU", "RELU6", "RELU_N1_TO_1")
_TAKE_ACTIVATIONS = """
    CONV_2D DEPTHWISE_CONV_2D TRANSPOSE_CONV CONV_3D FULLY_CONNECTED ADD SUB MUL""".split()  # noqa: SIM905


def fuse(subgraph: Subgraph) -> None:
    subgraph.remove_dead_operators()
    producers, uses = subgraph.producers(), subgraph.use_counts()
    for operator in subgraph.operators:
        if operator.name not in _ACTIVATIONS:
            continue
        x = operator.inputs[0]
        before = layer = producers.get(x) if uses[x] == 1 else None
        while layer and layer.name == "RESHAPE":
            layer = producers.get(layer.inputs[0]) if uses[layer.inputs[0]] == 1 else None
        if not before or not layer or layer.name not in _TAKE_ACTIVATIONS or x.dtype != FLOAT32:
            continue
        if "FusedActivationFunction" not in layer.options:
            layer.options["FusedActivationFunction"] = operator.name
            before.outputs, operator.outputs = operator.outputs, []
            producers[before.output] = before
    merge_reshapes(subgraph)


def merge_reshapes(subgraph: Subgraph) -> None:
    producers, same = subgraph.producers(), dict[Tensor, Tensor]()
    for operator in subgraph.operators:
        operator.inputs = [same.get(x, x) for x in operator.inputs]
        if operator.name != "RESHAPE":
            continue
        if (inner := producers.get(operator.inputs[0])) and inner.name == "RESHAPE":
            operator.inputs[0] = inner.inputs[0]
        x, y = operator.inputs[0], operator.output
        is_idle = (x.shape, x.free) == (y.shape, y.free) and len(x.free) <= 1 and 0 not in x.shape
        if (
            is_idle
            and x in producers
            and y not in subgraph.outputs
            and not _feeds_loop(subgraph, y)
        ):
            same[y] = x
    subgraph.remove_dead_operators()


def _feeds_loop(subgraph: Subgraph, x: Tensor) -> bool:
    """A loop's operands are copied on purpose, since it takes each tensor only once."""
    return any(op.name == "WHILE" and x in op.inputs for op in subgraph.operators)
