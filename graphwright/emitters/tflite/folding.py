"""Fold batch norms, and constant scales and shifts, into the weights of the layer before them."""

from __future__ import annotations

import numpy as np

from graphwright.ir import Node, Role, Value, bind, constant, op
from graphwright.ir.ops.rules import per_channel
from graphwright.ir.types import FLOAT32, Array


def open_hard_sigmoid(node: Node) -> Value | None:
    """HardSigmoid in terms of a RELU6, which the layer before it can fuse."""
    if node.kind != "HardSigmoid" or node.output.dtype != FLOAT32:
        return None
    sixths = node.inputs[0] * (6 * node.attrs["alpha"]) + 6 * node.attrs["beta"]
    return op.Clip(sixths, 0, 6) * (1 / 6)


def open_batch_norm(node: Node) -> Value | None:
    """A batch norm with stored statistics as one product and one sum."""
    if node.kind != "BatchNormalization":
        return None
    x, *vectors = node.inputs
    if x.dtype != FLOAT32 or any(v.data is None for v in vectors):
        return None
    scale, bias, mean, variance = (v.data.astype(np.float64) for v in vectors)
    with np.errstate(all="ignore"):
        gain = scale / np.sqrt(variance + node.attrs["epsilon"])
        terms = [constant(v.astype(FLOAT32), Role.BUFFER) for v in (gain, bias - mean * gain)]
    return op.Add(x * per_channel(terms[0], x.rank), per_channel(terms[1], x.rank))


def fold_into_layer(node: Node) -> Value | None:
    if node.kind not in ("Add", "Sub", "Mul") or node.output.dtype != FLOAT32:
        return None
    x, other = node.inputs
    if x.data is not None and node.kind != "Sub":
        x, other = other, x
    layer = x.made_by("Conv", "ConvTranspose", "Linear")
    if not layer or x.only_consumer is not node or x.shape != node.output.shape:
        return None
    image, weight, bias = layer.inputs
    items = _along(other, x, x.rank - 1 if layer.kind == "Linear" else 1)
    if items is None or weight.data is None or (bias and bias.data is None):
        return None
    shift = np.zeros_like(items) if bias is None else bias.data
    if node.kind == "Mul":
        if weight.only_consumer is not layer or (
            layer.attrs.get("group", 1) > 1 and layer.kind != "Conv"
        ):
            return None
        later = weight.rank - (2 if layer.kind == "ConvTranspose" else 1)
        weight = constant(weight.data * items.reshape(-1, *[1] * later), weight.role, weight.name)
    shift = {"Add": np.add, "Sub": np.subtract, "Mul": np.multiply}[node.kind](shift, items)
    bias = constant(shift, Role.BUFFER, (bias or other).name)
    layer.detach()  # The next fold must find the weight with one user.
    return bind(layer.kind, image, weight, bias, **layer.attrs)


def _along(operand: Value, x: Value, axis: int) -> Array | None:
    """An item for each index along an axis of ``x``, if a finite constant varies along no other."""
    count = x.shape[axis]
    if operand.data is None or not isinstance(count, int):
        return None
    shape = (1,) * (x.rank - operand.rank) + operand.data.shape
    if operand.data.size != shape[axis] or not np.isfinite(operand.data).all():
        return None
    return np.broadcast_to(operand.data.reshape(-1), count)
