"""Turning ONNX's recurrent ops into PyTorch's form, wherever its layers compute the same."""

from __future__ import annotations

import hashlib
from typing import Any

import numpy as np

from graphwright.ir import Graph, Node, Role, Value, constant, op
from graphwright.ir.evaluate import run_kernel
from graphwright.ir.ops.cells import USUAL_ACTIVATIONS, equal_parts
from graphwright.ir.ops.recurrent import DIRECTIONS, flip_time
from graphwright.ir.ops.torch_recurrent import TORCH_GATES, pick_gates
from graphwright.ir.rewrite import rewrite
from graphwright.ir.types import FLOAT16, FLOAT32, FLOAT64, Array

_MOST_MOVES = 8


def raise_recurrent_layers(graph: Graph) -> bool:
    """Replace LSTM, GRU and RNN by TorchRecurrent. Nodes that shared weights still do."""
    stored: dict[Any, list[Value]] = {}
    return rewrite(graph, lambda node: _raise(node, stored) if _suits_torch(node) else None)


def _suits_torch(node: Node) -> bool:
    if node.kind not in TORCH_GATES or node.output.dtype not in (FLOAT16, FLOAT32, FLOAT64):
        return False
    attrs, passes = node.attrs, len(DIRECTIONS[node.attrs["direction"]])
    known = [(), USUAL_ACTIVATIONS[node.kind] * passes]
    if node.kind == "RNN":
        known.append(("Relu",) * passes)
    return (
        attrs["activations"] in known
        and attrs["clip"] is None
        and attrs.get("linear_before_reset", True)
        and not attrs.get("input_forget")
        and not any(node.inputs[7:])
    )


def _fixed(value: Value, sources: dict[Value, None], depth: int = 0) -> Array | None:
    """What ``value`` holds if it only rearranges constants, which are added to ``sources``."""
    node = value.producer
    if node is None:
        if value.role is not Role.LITERAL:
            sources[value] = None
        return value.data
    if not (node.op.selects or node.kind == "Concat") or depth == _MOST_MOVES:
        return None
    arrays = []
    for operand in node.inputs:
        arrays.append(None if operand is None else _fixed(operand, sources, depth + 1))
        if operand is not None and arrays[-1] is None:
            return None
    return run_kernel(node, arrays)[node.outputs.index(value)]


def _parameters(node: Node, stored: dict[Any, list[Value]]) -> list[Value] | None:
    """The layer's weights as PyTorch keeps them, unless they are known only at run time."""
    sources: dict[Value, None] = {}
    found = [_fixed(value, sources) for value in node.inputs[1:4] if value is not None]
    given = [array for array in found if array is not None]
    if len(given) < len(found):
        return None
    w, r, *biases = given[:2] + (np.split(given[2], 2, axis=1) if given[2:] else [])
    order = list(TORCH_GATES[node.kind])
    arrays = [
        own.reshape(len(order), -1)[order].reshape(own.shape)
        for direction in zip(w, r, *biases)
        for own in direction
    ]
    digests = (hashlib.sha256(array.tobytes()).digest() for array in arrays)
    key = (node.kind, node.attrs["activations"], *sources, *digests)
    name = next((v.name.rpartition(".weight_")[0] for v in sources if ".weight_" in v.name), "")
    return stored.setdefault(key, [constant(array, Role.PARAMETER, name) for array in arrays])


def _computed_weights(node: Node, passes: int) -> list[Value]:
    w, r, b = node.inputs[1:4]
    stacked = [w, r, *([] if b is None else equal_parts(b, 2))]
    return [
        pick_gates(op.Gather(value, index), TORCH_GATES[node.kind])
        for index in range(passes)
        for value in stacked
    ]


def _raise(node: Node, stored: dict[Any, list[Value]]) -> list[Value] | None:
    x, lengths, (h, c) = node.inputs[0], node.inputs[4], [*node.inputs[5:7], None][:2]
    direction, hidden = node.attrs["direction"], node.attrs["hidden_size"]
    passes, (steps, batch, _) = len(DIRECTIONS[direction]), x.shape
    weights = _parameters(node, stored)
    if weights is None and lengths is not None:
        return None
    if node.kind == "LSTM" and (h is None) != (c is None):
        zeros = op.ConstantOfShape([passes, batch, hidden], value=np.zeros((), x.dtype)[()])
        h, c = h or zeros, c or zeros

    def ordered(sequence: Value) -> Value:
        if direction != "reverse":
            return sequence
        return flip_time(sequence) if lengths is None else op.ReverseSequence(sequence, lengths)

    y, *states = op.TorchRecurrent(
        *(ordered(x), lengths, h, c),
        *(weights or _computed_weights(node, passes)),
        kind=node.kind,
        hidden_size=hidden,
        bidirectional=passes == 2,
        relu="Relu" in node.attrs["activations"],
    )
    if passes == 1:
        return [op.Unsqueeze(ordered(y), [1]), *states]
    return [op.Transpose(op.Reshape(y, [steps, batch, 2, hidden]), perm=(0, 2, 1, 3)), *states]
