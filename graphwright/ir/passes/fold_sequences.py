"""Replace reads of sequences and optionals by the tensors that they are known to give.

Exporters write ``chunk``, ``unbind`` and Python's lists as sequences. Without them, sizes are
known exactly and the model runs in C.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from graphwright.ir import dims, guards
from graphwright.ir.builder import op
from graphwright.ir.graph import Graph, Node, Value
from graphwright.ir.ops.control import with_row_shape
from graphwright.ir.ops.rules import cast
from graphwright.ir.ops.sequences import chunk_sizes, index_of
from graphwright.ir.rewrite import rewrite
from graphwright.ir.types import INT64, OptionalType, SequenceType

_READS = ("SequenceAt", "SequenceLength", "ConcatFromSequence")
_MOST_PARTS = 64
"""A split into more parts than this is read by slices, each where it is needed."""


def fold_sequences(graph: Graph) -> bool:
    """Apply the rule for each node's op."""
    return any(node.kind in _RULES for node in graph.walk()) and rewrite(graph, _fold)


def _fold(node: Node) -> Any:
    rule = _RULES.get(node.kind)
    try:
        return None if rule is None else rule(node, *node.inputs)
    except ValueError:
        return None  # The node may stand in a branch that never runs; if it runs, it fails then.


def known_items(sequence: Value) -> list[Value] | None:
    """The items of a sequence that is built from tensors at fixed positions."""
    edits = []
    while node := sequence.made_by("SequenceInsert", "SequenceErase"):
        edits.append(node)
        sequence = node.inputs[0]
    if (node := sequence.made_by("SequenceEmpty", "SequenceConstruct")) is None:
        return None
    items = node.operands
    for edit in reversed(edits):
        inserts, given = edit.kind == "SequenceInsert", edit.inputs[-1]
        position = len(items) - 1 + inserts if given is None else given.scalar
        if position is None or not -len(items) <= position < len(items) + inserts:
            return None
        if inserts:
            items.insert(position, edit.inputs[1])
        else:
            del items[position]
    return items


def known_item(sequence: Value, position: Value) -> Value | None:
    """The tensor at ``position``, if both that and the items are known."""
    items = None if position.scalar is None else known_items(sequence)
    if items is None or not -len(items) <= position.scalar < len(items):
        return None
    return items[index_of(position.scalar, len(items))]


def _split(node: Node, x: Value, split: Value | None) -> Value | None:
    """One Split, if there is a fixed number of parts and no read at a computed position."""
    if any(n.kind == "SequenceAt" and n.inputs[1].scalar is None for n in node.output.consumers):
        return None
    axis = node.attrs["axis"]
    sizes: Any = split
    if split is not None and split.rank:
        count = split.shape[0]
    else:
        total, size = x.shape[axis], 1 if split is None else split.scalar
        if size is None or not isinstance(total, int) or total > size * _MOST_PARTS:
            return None
        sizes = chunk_sizes(total, size)
        count = len(sizes)
    if not isinstance(count, int) or count == 0:
        return None
    parts = op.Split(x, sizes, axis=axis)
    if split is None and not node.attrs["keepdims"]:
        parts = [op.Squeeze(part, [axis]) for part in parts]
    return op.SequenceConstruct(*parts)


def _part_count(splitting: Node) -> Value:
    x, split = splitting.inputs
    if split is not None and split.rank:
        return op.Size(split)
    total = op.Gather(op.Shape(x), splitting.attrs["axis"])
    if split is None:
        return total
    if total.dims and split.scalar is not None and split.scalar > 0:
        return op.Identity(dims.ceildiv(total.dims[0], split.scalar))
    size = cast(split, INT64)
    op.Check(size > 0, message="the size of a split's parts must be positive")
    return (total + size - 1) / op.Max(size, 1)


def _at(_: Node, sequence: Value, position: Value) -> Value | None:
    splitting = sequence.made_by("SplitToSequence")
    if splitting is None:
        return known_item(sequence, position)
    (x, split), axis = splitting.inputs, splitting.attrs["axis"]
    if split is None:
        shape = [1] * splitting.attrs["keepdims"]
        return op.Gather(x, op.Reshape(position, shape), axis=axis)
    if split.rank:
        return None
    index, count = cast(op.Reshape(position, [1]), INT64), _part_count(splitting)
    if position.scalar is None or position.scalar < 0:
        index = op.Where(index < 0, index + count, index)
    op.Check((index >= 0) & (index < count), message="a split has no part at this position")
    size = cast(split, INT64)
    return op.Slice(x, index * size, (index + 1) * size, [axis])


def _length(_: Node, sequence: Value) -> Any:
    if splitting := sequence.made_by("SplitToSequence"):
        return _part_count(splitting)
    items = known_items(sequence)
    return None if items is None else len(items)


def _concat(node: Node, sequence: Value) -> Value | None:
    splitting = sequence.made_by("SplitToSequence")
    if splitting is not None and splitting.inputs[1] is None and not splitting.attrs["keepdims"]:
        return _rejoined(splitting.inputs[0], splitting.attrs["axis"], **node.attrs)
    items, axis = known_items(sequence), node.attrs["axis"]
    if not items:
        return None
    if node.attrs["new_axis"]:
        items = [op.Unsqueeze(item, [axis]) for item in items]
    return op.Concat(*items, axis=axis)


def _rejoined(x: Value, split_axis: int, *, axis: int, new_axis: bool) -> Value:
    """The slices of ``x`` along one axis, stacked or concatenated along another."""
    order = list(range(x.rank))
    source = order.pop(split_axis)
    axis = guards.axis_index(axis, len(order) + new_axis)
    order.insert(axis, source)
    op.Check(op.Greater(x.shape[source], 0), message="an empty sequence cannot be joined")
    stacked = op.Transpose(x, perm=order)
    if new_axis:
        return stacked
    sizes = list(stacked.shape)
    sizes[axis : axis + 2] = [sizes[axis] * sizes[axis + 1]]
    return op.Reshape(stacked, sizes)


def _appended(loop: Node, index: int) -> Node | None:
    """The insertion, if a Loop only appends items of one shape to a list that is then read."""
    body, initial = loop.attrs["body"], loop.inputs[2 + index].type
    insertion, grown = body.inputs[2 + index].only_consumer, body.outputs[1 + index]
    if not (isinstance(initial, SequenceType) and initial.empty):
        return None
    if insertion is None or insertion is not grown.made_by("SequenceInsert"):
        return None
    _, item, position = insertion.inputs
    if position is not None or not item.has_rank or any(map(dims.depends_on_data, item.shape)):
        return None
    is_private = list(grown.uses) == [body] and body.outputs.count(grown) == 1
    is_read = all(isinstance(n, Node) and n.kind in _READS for n in loop.outputs[index].uses)
    return insertion if is_private and is_read else None


def _loop(node: Node, trips: Value | None, going: Value | None, *initial: Value) -> Any:
    """Scan one list out of a Loop as a stack, and split that."""
    for index in range(len(initial)):
        if insertion := _appended(node, index):
            body, item = node.attrs["body"], insertion.inputs[1]
            body.set_outputs([*(y for y in body.outputs if y is not insertion.output), item])
            body.nodes.remove(insertion)
            insertion.detach()
            del body.inputs[2 + index]
            others = [*initial[:index], *initial[index + 1 :]]
            *results, stack = op.Loop(trips, going, *others, body=body)
            results.insert(index, op.SplitToSequence(with_row_shape(stack, item), keepdims=False))
            return results
    return None


def _has_element(_: Node, x: Value) -> Any:
    if wrapping := x.made_by("Optional"):
        return np.bool_(wrapping.inputs[0] is not None)
    return None if isinstance(x.type, OptionalType) else np.True_


def _element(_: Node, x: Value) -> Value | None:
    if wrapping := x.made_by("Optional"):
        return wrapping.inputs[0]
    return None if isinstance(x.type, OptionalType) else x


_RULES: dict[str, Callable[..., Any]] = {
    "SplitToSequence": _split,
    "Loop": _loop,
    "SequenceAt": _at,
    "SequenceLength": _length,
    "ConcatFromSequence": _concat,
    "OptionalHasElement": _has_element,
    "OptionalGetElement": _element,
}
