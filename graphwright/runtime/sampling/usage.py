"""What a graph does with an input's items, which says what values they may have."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass, field

from graphwright.ir import Dim, Node, Value

_KEEP_ANY_OPERAND = frozenset({"Clip", "Concat", "Max", "Min", "Where"})
_HIDDEN_SCORE = -1e3
_MOST_THRESHOLDS = 8
_ORDERINGS = frozenset({"Less", "LessOrEqual", "Greater", "GreaterOrEqual"})


@dataclass
class Usage:
    """The uses of one input."""

    tables: list[Dim] = field(default_factory=list)
    """The size of each axis that the items index, less whatever is first added to them."""
    lengths: list[Dim] = field(default_factory=list)
    """The size of each axis along which the items are lengths."""
    offsets: tuple[Dim, bool] | None = None
    """If the items say where bags start: the number of indices, and whether it is the last item."""
    compared: set[float] = field(default_factory=set)
    """The constants that the items are tested against for equality."""
    thresholds: set[float] = field(default_factory=set)
    """Those that they are tested to be above or below."""
    counts_trips: bool = False
    hides: bool | None = None
    """For a mask, whether a true item hides its place, if the graph shows that."""
    is_added: bool = False
    """For a mask, that it is added to scores as it is."""
    positive: bool = False
    """The items go into a root or a logarithm."""


def usage_of(value: Value) -> Usage:
    """Follow ``value`` through the nodes that only move or shift its items, and note each use."""
    usage = Usage()
    pending, seen = [(value, 0)], {value}
    while pending:
        current, shift = pending.pop()
        for node in current.consumers:
            for slot in _slots(node, current):
                _note(usage, node, slot, shift)
                for result, added in _carried(node, slot):
                    if result not in seen:
                        seen.add(result)
                        pending.append((result, shift + added))
    usage.hides = _hides(value)
    return usage


def _slots(node: Node, value: Value) -> list[int]:
    if node.kind == "Concat":  # Its operands are all alike, and there may be thousands.
        return [0]
    return [slot for slot, x in enumerate(node.inputs) if x is value]


def _keeps_first(node: Node) -> bool:
    return node.op.selects or node.kind in ("Cast", "Pad", "Not")


def _carried(node: Node, slot: int) -> Iterator[tuple[Value, int]]:
    """The values that hold the items of an operand, with the most that was added to them."""
    if node.kind in _KEEP_ANY_OPERAND or (slot == 0 and _keeps_first(node)):
        yield from ((result, 0) for result in node.outputs)
    elif node.kind == "Add" and node.output.dtype.kind == "i":
        added = node.inputs[1 - slot].known
        yield node.output, 0 if added is None else int(added.max(initial=0))
    elif node.kind == "Loop" and slot >= 2:
        yield node.attrs["body"].inputs[slot], 0
    elif node.kind in ("ReduceMax", "ReduceMin") and slot == 0:
        yield node.output, 0


def _note(usage: Usage, node: Node, slot: int, shift: int) -> None:
    operand = node.op.operands[slot] if slot < len(node.op.operands) else ""
    first = node.inputs[0]
    if operand == "indices" and slot == 1 and first.has_rank:
        usage.tables += [size - shift for size in _indexed_sizes(node)]
    elif node.kind == "EmbeddingBag" and operand == "offsets":
        usage.offsets = node.inputs[1].shape[0], node.attrs["include_last_offset"]
    elif operand == "sequence_lens" and first.has_rank:
        usage.lengths.append(first.shape[node.attrs.get("time_axis", node.attrs.get("layout", 0))])
    elif node.kind in ("Equal", *_ORDERINGS):
        other = node.inputs[1 - slot]
        usage.lengths += _counted_sizes(other) if node.kind != "Equal" else []
        if other.known is not None and other.dtype.kind in "iuf":
            constants = {x - shift for x in other.known.ravel().tolist() if math.isfinite(x)}
            if node.kind == "Equal":
                usage.compared |= constants
            elif len(constants) <= _MOST_THRESHOLDS:
                usage.thresholds |= constants
    elif node.kind == "Cast" and node.output.dtype.kind == "b" and not shift:
        usage.compared.add(0)
    elif node.kind == "Loop" and slot == 0:
        usage.counts_trips = True
    elif node.kind == "Add" or operand in ("mask", "attn_mask"):
        usage.is_added |= node.inputs[1 - slot if node.kind == "Add" else 0].known is None
    elif node.kind in ("Sqrt", "Log", "Pow") and slot == 0:
        exponent = node.inputs[1].scalar if node.kind == "Pow" else None
        usage.positive |= exponent is None or not float(exponent).is_integer()


def _hides(mask: Value) -> bool | None:
    """Follow a mask to a Where that puts a very low score on one of its sides."""
    pending, seen = [(mask, True)], {mask}
    while pending:
        value, is_true = pending.pop()
        for node in value.consumers:
            if node.kind == "Where" and node.inputs[0] is value:
                for side, filler in zip((is_true, not is_true), node.inputs[1:]):
                    if node.output.dtype.kind == "f" and (filler.scalar or 0) <= _HIDDEN_SCORE:
                        return side
            elif node.inputs[0] is value and _keeps_first(node) and node.output not in seen:
                seen.add(node.output)
                pending.append((node.output, is_true != (node.kind == "Not")))
    return None


def _indexed_sizes(node: Node) -> list[Dim]:
    table, indices = node.inputs[:2]
    if "axis" in node.attrs:
        return [table.shape[node.attrs["axis"]]]
    if node.kind == "EmbeddingBag":
        return [table.shape[0]]
    sizes = table.shape[node.attrs.get("batch_dims", 0) :]
    depth = indices.shape[-1] if indices.has_rank else None
    return list(sizes[:depth] if isinstance(depth, int) else sizes)


def _counted_sizes(value: Value) -> list[Dim]:
    """The size of the count 0, 1, 2, ... that ``value`` holds, if it holds one."""
    while value.producer is not None and _keeps_first(value.producer):
        value = value.producer.inputs[0]
    if value.made_by("Range"):
        return [value.shape[0]]
    known = value.known
    if known is not None and known.size > 1 and known.ravel().tolist() == list(range(known.size)):
        return [known.size]
    return []
