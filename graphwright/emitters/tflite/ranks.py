"""Most builtins take four to six axes. A node with more is computed on merged ones."""

from __future__ import annotations

from itertools import groupby
from typing import Any

from graphwright.emitters.tflite.writer import SPELLINGS, highest_rank
from graphwright.ir import Dim, Node, Value, bind, dims, op
from graphwright.ir.ops.rules import with_rank
from graphwright.ir.ops.slicing import pad_amounts


def merge_axes(node: Node) -> Any:
    found = SPELLINGS.get(node.kind)
    if not found or node.subgraphs or highest_rank(node) <= found.rank:
        return None
    if node.op.elementwise:
        return _elementwise(node, found.rank)
    rule = _RULES.get(node.kind)
    return rule(node, *node.inputs) if rule else None


def _elementwise(node: Node, limit: int) -> Value:
    """Neighbouring axes merge if each operand is broadcast along both or neither."""
    shape = node.output.shape
    operands = [x and with_rank(x, len(shape)) for x in node.inputs]

    def pattern(axis: int) -> Any:
        sizes = [x.shape[axis] for x in operands if x]
        is_known = all(size in (1, shape[axis]) for size in sizes)
        return [size == 1 for size in sizes] if is_known else axis

    axes = [axis for axis, size in enumerate(shape) if size != 1]
    groups = [list(group) for _, group in groupby(axes, pattern)]
    if len(groups) > limit:
        operands, groups = [x and op.Expand(x, list(shape)) for x in operands], [axes]
    merged = (
        x and op.Reshape(x, [dims.product(x.shape[axis] for axis in group) for group in groups])
        for x in operands
    )
    return op.Reshape(bind(node.kind, *merged, **node.attrs), list(shape))


def _around(x: Value, axis: int) -> Value:
    """``x`` with three axes, of which ``axis`` is the second."""
    shape = x.shape
    return op.Reshape(x, [dims.product(shape[:axis]), shape[axis], dims.product(shape[axis + 1 :])])


def _restored(y: Value, x: Value, axis: int) -> Value:
    return op.Reshape(y, [*x.shape[:axis], y.shape[1], *x.shape[axis + 1 :]])


def _transpose(node: Node, x: Value) -> Value:
    """Axes that stay together merge. If too many are left, each run moves to the end in turn."""
    runs: list[list[int]] = []
    kept = [axis for axis in range(x.rank) if x.shape[axis] != 1]
    for axis in (axis for axis in node.attrs["perm"] if axis in kept):
        if runs and kept.index(axis) == kept.index(runs[-1][-1]) + 1:
            runs[-1].append(axis)
        else:
            runs.append([axis])
    order = sorted(runs)

    def size(some: list[list[int]]) -> Dim:
        return dims.product(x.shape[axis] for run in some for axis in run)

    y = x
    if len(runs) <= SPELLINGS["Transpose"].rank:
        y = op.Reshape(x, [size([run]) for run in order])
        y = op.Transpose(y, perm=[order.index(run) for run in runs])
    else:
        for run in runs:
            at = order.index(run)
            y = op.Reshape(y, [size(order[:at]), size([run]), size(order[at + 1 :])])
            y = op.Transpose(y, perm=(0, 2, 1))
            order.append(order.pop(at))
    return op.Reshape(y, list(node.output.shape))


def _slice(_: Node, x: Value, starts: Value, ends: Value, axes: Value, steps: Value) -> Any:
    named = range(len(starts.dims or ())) if axes is None else axes.ints
    if not named:
        return None
    for index, axis in enumerate(axis % x.rank for axis in named):
        start, end, step = (v and op.Gather(v, [index]) for v in (starts, ends, steps))
        x = _restored(op.Slice(_around(x, axis), start, end, [1], step), x, axis)
    return x


def _pad(node: Node, x: Value, pads: Value, value: Value, axes: Value) -> Any:
    amounts = pad_amounts(x, pads, axes)
    if amounts is None or any(n is None for pair in amounts for n in pair):
        return None
    for axis, pair in enumerate(amounts):
        if pair != (0, 0):
            x = _restored(op.Pad(_around(x, axis), list(pair), value, [1], **node.attrs), x, axis)
    return x


def _product(node: Node, a: Value, b: Value) -> Value:
    batch = node.output.shape[:-2]
    a, b = (
        op.Reshape(op.Expand(x, [*batch, 1, 1]), [dims.product(batch), *x.shape[-2:]])
        for x in (a, b)
    )
    return op.Reshape(a @ b, list(node.output.shape))


_RULES: dict[str, Any] = {"Transpose": _transpose, "Slice": _slice, "Pad": _pad, "MatMul": _product}
