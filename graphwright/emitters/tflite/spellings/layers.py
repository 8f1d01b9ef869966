"""Softmax, products, and the layers on channels-last images."""

from __future__ import annotations

from graphwright.emitters.tflite.model import Tensor
from graphwright.emitters.tflite.writer import Writer, spelling
from graphwright.ir import Node, Value
from graphwright.ir.types import Ints


@spelling("Softmax", supports=lambda node: node.attrs["axis"] == node.output.rank - 1)
def softmax(w: Writer, node: Node) -> None:
    w.add("SOFTMAX", node.inputs, node.output, Beta=1.0)


@spelling(
    "Linear", supports=lambda node: node.inputs[1].data is not None and node.inputs[1].data.size > 0
)
def fully_connected(w: Writer, node: Node) -> None:
    w.add("FULLY_CONNECTED", node.inputs, node.output, KeepNumDims=node.output.rank != 2)


@spelling("MatMul", rank=5, supports=lambda node: min(x.rank for x in node.inputs) > 1)
def batch_matmul(w: Writer, node: Node) -> None:
    a, b = node.inputs
    turn = b.made_by("Transpose")
    is_turned = bool(turn and turn.attrs["perm"] == (*range(b.rank - 2), b.rank - 1, b.rank - 2))
    w.add("BATCH_MATMUL", [a, turn.inputs[0] if is_turned else b], node.output, AdjY=is_turned)


_FILTER_ORDERS = {
    "CONV_2D": (0, 2, 3, 1),
    "DEPTHWISE_CONV_2D": (1, 2, 3, 0),
    "TRANSPOSE_CONV": (1, 2, 3, 0),
    "CONV_3D": (2, 3, 4, 1, 0),
}


def _transposed(w: Writer, x: Value, perm: Ints) -> Tensor:
    tensor = w.tensor(x)
    if tensor.data is None:
        y = w.blank(x.dtype, [x.shape[axis] for axis in perm])
        return w.add("TRANSPOSE", [x, w.vector(perm)], y)
    turned = Tensor.of(tensor.data.transpose(perm), tensor.name)
    turned.half = None if tensor.half is None else tensor.half.transpose(perm)
    return turned


@spelling("tflite.Layer")
def layer(w: Writer, node: Node) -> None:
    builtin, operands = node.attrs["builtin"], node.inputs[:1]
    if builtin in _FILTER_ORDERS:
        x, weight, bias = node.inputs
        operands = [x, _transposed(w, weight, _FILTER_ORDERS[builtin]), bias]
    if builtin == "TRANSPOSE_CONV":
        operands = [w.vector(node.output.shape), operands[1], x, bias]
    if builtin.startswith("RESIZE"):
        operands.append(w.vector(node.output.shape[1:3]))
    w.add(builtin, operands, node.output, **dict(node.attrs["options"]))
