"""Sink transposes towards the outputs until they cancel.

A layer in another layout stands between a transpose to its own and a transpose back. Moving the
second past whatever follows brings it to the first of the next layer, so an image keeps one layout
from end to end.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from graphwright.ir import dims
from graphwright.ir.builder import bind, op
from graphwright.ir.graph import Graph, Node, Value
from graphwright.ir.ops.axes import inverse_perm, transposed
from graphwright.ir.ops.quantization import is_single
from graphwright.ir.ops.reductions import reduced_axes
from graphwright.ir.ops.resizing import named_axes
from graphwright.ir.ops.rules import first_order, with_rank
from graphwright.ir.rewrite import rewrite
from graphwright.ir.types import Ints, Shape

_Rule = Callable[[Node, Value, Ints], Any]


def sink_transposes(graph: Graph, *, channels_first: bool = False) -> bool:
    """One sweep in order, which carries each transpose as far as it can go.

    With ``channels_first`` they also pass the ops that a channels-last target wants left alone.
    """
    rules = _RULES | _CHANNELS_FIRST_RULES if channels_first else _RULES
    return rewrite(graph, partial(_sink, rules), revisit=False)


def hoist_transposes_over_pads(graph: Graph) -> bool:
    """Put a pad next to the layer that it serves, where a transpose stands between them."""

    def hoist(node: Node) -> Value | None:
        pad = node.inputs[0].made_by("Pad") if node.kind == "Transpose" else None
        if pad is None or pad.output.only_consumer is not node:
            return None
        perm = node.attrs["perm"]
        if perm != first_order(pad.output.rank):
            return None
        return _with_axes_moved(pad, _turned(pad.inputs[0], perm), inverse_perm(perm))

    return rewrite(graph, hoist)


def reshape_trivial_transposes(graph: Graph) -> bool:
    """A transpose that moves only axes of size 1 moves no item."""

    def reshape(node: Node) -> Value | None:
        if node.kind != "Transpose":
            return None
        x = node.inputs[0]
        moved = [axis for axis in node.attrs["perm"] if x.shape[axis] != 1]
        return op.Reshape(x, list(node.output.shape)) if moved == sorted(moved) else None

    return rewrite(graph, reshape)


def _sink(rules: dict[str, _Rule], node: Node) -> Any:
    if not node.inputs or not node.outputs or node.op.random:
        return None
    if node.kind == "Dims":
        return _sizes_before_transposes(node)
    if node.op.elementwise or node.kind == "Concat":
        return _through_all_operands(node)
    rule = rules.get(node.kind)
    if rule is None or (perm := _perm(node.inputs[0])) is None:
        return None
    return rule(node, node.inputs[0].producer.inputs[0], perm)


def _perm(x: Value) -> Ints | None:
    turn = x.made_by("Transpose")
    return turn.attrs["perm"] if turn is not None and turn.inputs[0].has_rank else None


def _turned(x: Value, perm: Sequence[int]) -> Value:
    """``x`` transposed, with one node at most between it and its source."""
    if (inner := _perm(x)) is not None:
        assert x.producer is not None
        x, perm = x.producer.inputs[0], [inner[axis] for axis in perm]
    return transposed(x, perm)


def _restored(y: Value, source_axes: Sequence[int]) -> Value:
    """Transpose ``y``, whose axes are sorted, so that they come as ``source_axes`` lists them."""
    return _turned(y, inverse_perm(inverse_perm(source_axes)))


def _through_all_operands(node: Node) -> Value | None:
    """Sink the perm that most unbroadcast operands have. On a tie, only an image's perm sinks."""
    shape, joined = node.output.shape, node.kind == "Concat"
    voters = [x for x in node.operands if x.data is None and x.rank == len(shape)]
    if not joined:
        fewest = min((x.shape.count(1) for x in voters), default=0)
        voters = [x for x in voters if x.shape.count(1) == fewest]
    votes = [_perm(x) for x in voters]
    perm = max((vote for vote in votes if vote), key=votes.count, default=None)
    if perm is None:
        return None
    if votes.count(perm) + (perm == first_order(len(perm))) <= votes.count(None):
        return None
    operands = [
        x if x is None or x.rank == 0 else _turned(with_rank(x, len(perm)), inverse_perm(perm))
        for x in node.inputs
    ]
    attrs = node.attrs | ({"axis": perm[node.attrs["axis"]]} if joined else {})
    return _turned(bind(node.kind, *operands, **attrs), perm)


def _transpose(node: Node, _: Value, __: Ints) -> Value:
    return _turned(node.inputs[0], node.attrs["perm"])


def _rowwise(node: Node, x: Value, perm: Ints) -> Value | None:
    if perm[-1] != len(perm) - 1:
        return None
    return _turned(bind(node.kind, x, *node.inputs[1:], **node.attrs), perm)


def _quantizer(node: Node, x: Value, perm: Ints) -> Value | None:
    if node.attrs["block_size"]:
        return None
    axis = 1 if is_single(node.inputs[1]) else perm[node.attrs["axis"]]
    return _turned(bind(node.kind, x, *node.inputs[1:], **node.attrs | {"axis": axis}), perm)


def _by_range(node: Node, x: Value, perm: Ints) -> Value | None:
    """The axes that share a range may come in any order."""
    first = node.attrs["axis"] % len(perm)
    if min(perm[first:]) != first:
        return None
    return _turned(bind(node.kind, x, **node.attrs), perm)


def _split(node: Node, x: Value, perm: Ints) -> list[Value]:
    parts = op.Split(x, node.inputs[1], axis=perm[node.attrs["axis"]])
    return [_turned(part, perm) for part in parts]


def _named_axes(node: Node, x: Value, perm: Ints) -> Value | None:
    y = _with_axes_moved(node, x, perm)
    return None if y is None else _turned(y, perm)


def _with_axes_moved(node: Node, x: Value, perm: Sequence[int]) -> Value | None:
    """Slice and Pad, whose fourth operand says which axes the others speak of."""
    operands, axes = node.inputs[1:], node.inputs[3]
    count = len(perm) if node.kind == "Pad" else dims.product(operands[0].shape)
    if axes is not None:
        named = axes.ints
    else:
        named = list(range(count)) if isinstance(count, int) else None
    if named is None:
        return None
    operands[2] = np.array([perm[axis] for axis in named], np.int64)
    return bind(node.kind, x, *operands, **node.attrs)


def _sizes_before_transposes(node: Node) -> Value | None:
    """A transpose is not kept just to have its sizes read."""
    if not any(map(_perm, node.inputs)):
        return None
    tensors, axes = [], []
    for x, axis in zip(node.inputs, node.attrs["axes"]):
        perm = _perm(x)
        tensors.append(x.producer.inputs[0] if perm else x)
        axes.append(perm[axis] if perm else axis)
    return op.Dims(*tensors, **node.attrs | {"axes": axes})


def _along_axis(node: Node, x: Value, perm: Ints) -> Value:
    attrs = node.attrs | {"axis": perm[node.attrs["axis"]]}
    return _turned(bind(node.kind, x, *node.inputs[1:], **attrs), perm)


def _tile(node: Node, x: Value, perm: Ints) -> Value | None:
    repeats = node.inputs[1].dims
    if repeats is None or len(repeats) != len(perm):
        return None
    return _turned(op.Tile(x, [repeats[axis] for axis in inverse_perm(perm)]), perm)


def _resize(node: Node, x: Value, perm: Ints) -> Value | None:
    """Only the resize of a channels-last image moves, since it becomes that of a usual one."""
    if tuple(inverse_perm(perm)) != first_order(len(perm)) or len(perm) < 3:
        return None
    before, after = node.inputs[0].shape, node.output.shape
    if (before[0], before[-1]) != (after[0], after[-1]):
        return None
    axes = [perm[axis] for axis in named_axes(node.inputs[0], node.attrs["axes"])]
    return _turned(op.Resize(x, *node.inputs[1:], **node.attrs | {"axes": axes}), perm)


def _reduce(node: Node, x: Value, perm: Ints) -> Value | None:
    gone = reduced_axes(*node.inputs)
    if not gone:
        return None
    y = bind(node.kind, x, sorted(perm[axis] for axis in gone), **node.attrs)
    kept = [perm[i] for i in range(len(perm)) if node.attrs["keepdims"] or i not in gone]
    return _restored(y, kept)


def _search(node: Node, x: Value, perm: Ints) -> Value:
    source = perm[node.attrs["axis"]]
    y = bind(node.kind, x, **node.attrs | {"axis": source})
    return _restored(y, [axis for axis in perm if node.attrs["keepdims"] or axis != source])


def _gather(node: Node, x: Value, perm: Ints) -> Value:
    indices, source = node.inputs[1], perm[node.attrs["axis"]]
    order: list[int] = []
    for axis in perm:
        if axis == source:
            order += range(source, source + indices.rank)
        else:
            order.append(axis if axis < source else axis + indices.rank - 1)
    return _turned(op.Gather(x, indices, axis=source), order)


def _axis_groups(before: Shape, after: Shape) -> list[tuple[list[int], list[int]]] | None:
    """The runs of axes that a reshape turns into each other, leaving out those of size 1."""
    old = [axis for axis, size in enumerate(before) if size != 1]
    new = [axis for axis, size in enumerate(after) if size != 1]
    groups = []
    while old or new:
        have = {dims.product(before[a] for a in old[:n]): n for n in range(len(old), 0, -1)}
        totals = (dims.product(after[a] for a in new[: n + 1]) for n in range(len(new)))
        match = next(((have[t], n + 1) for n, t in enumerate(totals) if t in have), None)
        if match is None:
            return None
        groups.append((old[: match[0]], new[: match[1]]))
        old, new = old[match[0] :], new[match[1] :]
    return groups


def _reshape(node: Node, x: Value, perm: Ints) -> Value | None:
    """Reshape each run of axes where it lies. Only axes that are merged may have to move first."""
    before, after = node.inputs[0].shape, node.output.shape
    groups = _axis_groups(before, after)
    if not groups:
        return None
    ordered = sorted(groups, key=lambda group: max(perm[axis] for axis in group[0]))
    if ordered == groups:
        return None
    gathered = [perm[axis] for old, _ in ordered for axis in old]
    if gathered != sorted(gathered):
        x = _turned(x, [axis for axis in range(x.rank) if axis not in gathered] + gathered)
    order = [axis for _, new in ordered for axis in new]
    # Axes of size 1 could go anywhere; this place gives an image its usual channels-last order.
    for axis in (axis for axis, size in enumerate(after) if size == 1):
        follows = 0 if axis == 2 else axis - 1
        order.insert(order.index(follows) + 1 if axis else 0, axis)
    return _turned(op.Reshape(x, [after[axis] for axis in order]), inverse_perm(order))


_RULES: dict[str, _Rule] = {
    "Transpose": _transpose,
    "Split": _split,
    "DynamicFakeQuantize": _by_range,
    **dict.fromkeys(["QuantizeLinear", "DequantizeLinear"], _quantizer),
    "Gather": _gather,
    "Tile": _tile,
    **dict.fromkeys(["c.Softmax", "c.LayerNormalization", "c.RMSNormalization"], _rowwise),
    **dict.fromkeys(["Slice", "Pad"], _named_axes),
    **dict.fromkeys(["ArgMax", "ArgMin"], _search),
    **dict.fromkeys(["Reshape", "Squeeze", "Unsqueeze"], _reshape),
    **dict.fromkeys(["ReduceSum", "ReduceMean", "ReduceProd", "ReduceMax", "ReduceMin"], _reduce),
}

_CHANNELS_FIRST_RULES: dict[str, _Rule] = {
    "Resize": _resize,
    **dict.fromkeys(["Softmax", "LogSoftmax", "LpNormalization"], _along_axis),
}
