"""The layers that TensorFlow gets by rearranging a channels-last image around a plainer one.

A dilated convolution is a dense one between SpaceToBatch and BatchToSpace, and a layer over one
axis is one over an image that is a single row.
"""

from __future__ import annotations

from functools import partial
from typing import Any, NamedTuple

from graphwright.ir import dims
from graphwright.ir.builder import bind, op
from graphwright.ir.graph import Node, Role, Value, constant
from graphwright.ir.ops.axes import inverse_perm, move_axis
from graphwright.ir.ops.rules import first_order
from graphwright.ir.passes.raising.inspection import private
from graphwright.ir.pattern import P, Rule
from graphwright.ir.types import Ints, Shape


class _Wrapped(NamedTuple):
    """A layer on the channels-last ``x``, and the activation that may be fused with it."""

    x: Value
    layer: Node
    activation: Node | None

    def applied(self, x: Value, weights: list[Value], attrs: dict[str, Any]) -> Value:
        y = bind(self.layer.kind, move_axis(x, -1, 1), *weights, **self.layer.attrs | attrs)
        if self.activation is not None:
            y = bind(self.activation.kind, y, *self.activation.inputs[1:])
        return move_axis(y, 1, -1)


def _wrapped(y: Value, *kinds: str) -> _Wrapped | None:
    """The layer that gives ``y``, if nothing else needs its result."""
    activation = y.made_by("Relu", "Clip")
    back = (activation.inputs[0] if activation else y).made_by("Transpose")
    layer = back and back.inputs[0].made_by(*kinds)
    forth = layer and layer.inputs[0].made_by("Transpose")
    if not (back and layer and forth and private(layer, back, activation or back)):
        return None
    order = first_order(y.rank)
    if forth.attrs["perm"] != order or list(back.attrs["perm"]) != inverse_perm(order):
        return None
    return _Wrapped(forth.inputs[0], layer, activation)


def _unshaped(x: Value) -> Value:
    while x.producer is not None and x.producer.op.reshapes:
        x = x.producer.inputs[0]
    return x


def _reshaped(x: Value, shape: Shape) -> Value:
    x = _unshaped(x)
    return x if x.shape == shape else op.Reshape(x, list(shape))


def _without(items: Any, *places: int) -> Any:
    return tuple(item for index, item in enumerate(items) if index not in places)


def _over_one_axis(squeezed: dict[tuple[Value, int], Value], y: Value, node: Node) -> Value | None:
    found = _wrapped(y, "Conv", "MaxPool", "AveragePool")
    if found is None or y.rank != 4 or _unshaped(found.x) is found.x:
        return None
    attrs, weights = found.layer.attrs, found.layer.operands[1:]
    if weights and weights[0].role is not Role.PARAMETER:
        return None
    kernel = weights[0].shape[2:] if weights else attrs["kernel_shape"]
    idle = (a for a in (0, 1) if found.x.shape[a + 1] == y.shape[a + 1] == kernel[a] == 1)
    if (axis := next(idle, None)) is None or attrs["pads"][axis] or attrs["pads"][axis + 2]:
        return None
    names = ("strides", "dilations", "kernel_shape")
    window = {name: _without(attrs[name], axis) for name in names if attrs.get(name)}
    window["pads"] = _without(attrs["pads"], axis, axis + 2)
    if weights and (data := weights[0].data) is not None:
        stored = constant(data.squeeze(axis + 2), Role.PARAMETER, weights[0].name)
        weights[0] = squeezed.setdefault((weights[0], axis), stored)
    x = _reshaped(found.x, _without(found.x.shape, axis + 1))
    return _reshaped(found.applied(x, weights, window), node.output.shape)


def _to_batch_order(count: int) -> Ints:
    """From the axes (batch, position, offset, position, offset, channel), with offsets first."""
    return (*range(2, 2 * count + 1, 2), 0, *range(1, 2 * count, 2), 2 * count + 1)


def is_space_to_batch(node: Node) -> bool:
    """Whether ``node`` is a transpose like the one at the heart of SpaceToBatch."""
    perm = (node.attrs["perm"] or ()) if node.kind == "Transpose" else ()
    return len(perm) > 3 and perm == _to_batch_order(len(perm) // 2 - 1)


def _dilated(blocks: Value, node: Node) -> Value | None:
    found = _wrapped(y := _unshaped(blocks), "Conv")
    split = found and _unshaped(found.x).made_by("Transpose")
    if not (found and split):
        return None
    count, attrs = y.rank - 2, found.layer.attrs
    order = _to_batch_order(count)
    if split.attrs["perm"] != order or list(node.attrs["perm"]) != inverse_perm(order):
        return None
    steps, (batch, *sizes, channels) = split.output.shape[:count], split.output.shape[count:]
    if found.x.shape != (batch * dims.product(steps), *sizes, channels):
        return None
    if blocks.shape != (*steps, batch, *y.shape[1:]) or not all(isinstance(n, int) for n in steps):
        return None
    if attrs["auto_pad"] != "NOTSET" or any(attrs["pads"]) or set(attrs["strides"]) != {1}:
        return None
    x = _reshaped(split.inputs[0], (batch, *(n * step for n, step in zip(sizes, steps)), channels))
    dilations = [own * step for own, step in zip(attrs["dilations"], steps)]
    y = found.applied(x, found.layer.operands[1:], {"dilations": dilations})
    return _reshaped(y, node.output.shape)


def one_axis_rules() -> list[Rule]:
    """Rules for one graph: they remember each weight that they squeezed, to keep it shared."""
    build = partial(_over_one_axis, {})
    return [(pattern("y", name="node"), build) for pattern in (P.Reshape, P.Squeeze)]


DILATION_RULES: list[Rule] = [(P.Transpose("blocks", name="node"), _dilated)]
