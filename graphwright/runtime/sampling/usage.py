"""What a graph does with an input's items, which says what values they may have."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field

from graphwright.ir import Dim, Node, Value

_KEEP_ANY_OPERAND = frozenset({"Clip", "Concat", "Max", "Min", "Where"})
_ORDERINGS = frozenset({"Less", "LessOrEqual", "Greater", "GreaterOrEqual"})


@dataclass
class Usage:
    """The uses of one input."""

    tables: list[Dim] = field(default_factory=list)
    """The size of each axis that the items index, less whatever is first added to them."""
    lengths: list[Dim] = field(default_factory=list)
    """The size of each axis along which the items are lengths."""
    compared: set[int] = field(default_factory=set)
    """The constants that integer items are tested against for equality."""
    positive: bool = False
    """The items go into a root, a logarithm or a power."""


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
    return usage


def _slots(node: Node, value: Value) -> list[int]:
    if node.kind == "Concat":  # Its operands are all alike, and there may be thousands.
        return [0]
    return [slot for slot, x in enumerate(node.inputs) if x is value]


def _keeps_first(node: Node) -> bool:
    return node.op.selects or node.kind in ("Cast", "Pad")


def _carried(node: Node, slot: int) -> Iterator[tuple[Value, int]]:
    """The values that hold the items of an operand, with the most that was added to them."""
    if node.kind in _KEEP_ANY_OPERAND or (slot == 0 and _keeps_first(node)):
        yield from ((result, 0) for result in node.outputs)
    elif node.kind == "Add" and node.output.dtype.kind == "i":
        added = node.inputs[1 - slot].known
        yield node.output, 0 if added is None else int(added.max(initial=0))
    elif node.kind == "Loop" and slot >= 2:
        yield node.attrs["body"].inputs[slot], 0


def _note(usage: Usage, node: Node, slot: int, shift: int) -> None:
    operand = node.op.operands[slot] if slot < len(node.op.operands) else ""
    first = node.inputs[0]
    if operand == "indices" and slot == 1 and first.has_rank:
        usage.tables += [size - shift for size in _indexed_sizes(node)]
    elif operand == "sequence_lens" and first.has_rank:
        usage.lengths.append(first.shape[node.attrs.get("time_axis", node.attrs.get("layout", 0))])
    elif node.kind in _ORDERINGS:
        usage.lengths += _counted_sizes(node.inputs[1 - slot])
    elif node.kind == "Equal" and first.dtype.kind in "iu" and not shift:
        if (known := node.inputs[1 - slot].known) is not None:
            usage.compared.update(known.ravel().tolist())
    elif node.kind in ("Sqrt", "Log", "Pow") and slot == 0:
        usage.positive = True


def _indexed_sizes(node: Node) -> list[Dim]:
    table, indices = node.inputs[:2]
    if "axis" in node.attrs:
        return [table.shape[node.attrs["axis"]]]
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
