"""Finding the numbers that an exporter may have computed from an input's fixed size.

``x[:, : n // 2]`` is exported as ``x[:, :4]``, and nothing says which of the two was written. A
number that bears the marks of a size therefore counts as one, and that size cannot be changed.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass

from graphwright.errors import InputError
from graphwright.ir import Dim, Graph, Node, Value, dims
from graphwright.ir.graph import UnknownRank
from graphwright.ir.ops.reductions import reduced_axes
from graphwright.ir.ops.rules import partial_dims
from graphwright.ir.ops.slicing import pad_amounts
from graphwright.ir.passes.resize_inputs import Changes


@dataclass(frozen=True)
class _Change:
    """One symbol that stands for a changed size, and what all such symbols were at the export."""

    symbol: str
    old: Mapping[str, int]

    def moves(self, size: Dim) -> bool:
        return self.symbol in dims.symbols(size)

    def was(self, size: Dim) -> Dim:
        return dims.substitute(size, self.old)

    def pins(self, size: Dim, positions: Iterable[Dim | None]) -> bool:
        """Whether a fixed position lies within the old axis, and is not just at one of its ends."""
        if not self.moves(size):
            return False
        old = self.was(size)
        limit = old if isinstance(old, int) else self.old[self.symbol]
        # On an axis of up to three items, 1 is also its half or its whole.
        ends = (0, 1, -1) if limit > 3 else (0, -1)
        return any(isinstance(at, int) and at not in ends and abs(at) <= limit for at in positions)


def refuse_frozen_sizes(graph: Graph, changes: Changes) -> None:
    """Refuse a graph, in which the changed sizes are symbols, if a node may hold an old one."""
    inputs = {value.name: value for value in graph.inputs}
    sizes = {(name, axis): inputs[name].shape[axis] for name, axis, _ in changes if name in inputs}
    symbols = {place: str(size) for place, size in sizes.items() if not isinstance(size, int)}
    old = {symbols[name, axis]: size for name, axis, size in changes if (name, axis) in symbols}
    for (name, axis), symbol in symbols.items():
        for node in graph.walk():
            if _is_frozen(node, _Change(symbol, old)):
                raise InputError(
                    f"axis {axis} of {name!r} cannot be changed: the {node.label} holds a number "
                    f"that may be written for the size {old[symbol]}. "
                    "Export it again with that axis dynamic, or at the size that you need"
                )


def _is_frozen(node: Node, change: _Change) -> bool:
    for guard in node.guards:  # An axis that has shrunk to 1 would be broadcast to its old size.
        is_fixed = isinstance(guard.right, int) and guard.right > 1
        if guard.relation == "fits" and is_fixed and change.moves(guard.left):
            return True
    try:
        return node.kind in _RULES and _RULES[node.kind](node, change)
    except UnknownRank:
        return False


def _slice(node: Node, change: _Change) -> bool:
    x, starts, ends, axes, _ = node.inputs
    bounds = list(zip(partial_dims(starts), partial_dims(ends)))
    named = range(len(bounds)) if axes is None else axes.ints or ()
    return any(change.pins(x.shape[axis], pair) for axis, pair in zip(named, bounds))


def _gather(node: Node, change: _Change) -> bool:
    x, indices = node.inputs[:2]
    return change.pins(x.shape[node.attrs["axis"]], indices.ints or ())


def _gather_nd(node: Node, change: _Change) -> bool:
    x, indices = node.inputs[:2]
    if indices.known is None:
        return False
    sizes = x.shape[node.attrs.get("batch_dims", 0) :][: indices.known.shape[-1]]
    columns = (indices.known[..., axis].ravel().tolist() for axis in range(len(sizes)))
    return any(map(change.pins, sizes, columns))


def _reshape(node: Node, change: _Change) -> bool:
    """A -1 takes up the change, while a fixed size is cut out of the changed axis."""
    before, after, wanted = node.inputs[0].shape, node.output.shape, node.inputs[1].dims
    moved = [size for size in before if change.moves(size)]
    if wanted is None or any(map(change.moves, wanted)) or all(size in after for size in moved):
        return False
    fixed = math.prod(size for size in after if isinstance(size, int))
    if fixed and dims.exact_quotient(dims.product(before), fixed) is None:
        return True
    return 1 in map(change.was, moved) and after.count(1) > before.count(1)


def _resize(node: Node, change: _Change) -> bool:
    pairs = zip(node.inputs[0].shape, node.output.shape)
    return any(change.moves(size) and isinstance(new, int) for size, new in pairs)


def _pool(node: Node, change: _Change) -> bool:
    """A window over the whole of the old axis was a global pool."""
    pairs = zip(node.inputs[0].shape[2:], node.attrs["kernel_shape"])
    is_padded = any(node.attrs["pads"])
    return not is_padded and any(change.moves(n) and change.was(n) == k != 1 for n, k in pairs)


def _top_k(node: Node, change: _Change) -> bool:
    size = node.inputs[0].shape[node.attrs["axis"]]
    return change.moves(size) and change.was(size) == node.inputs[1].scalar


def _pad(node: Node, change: _Change) -> bool:
    """Padding at one end fills an axis up to a length, unless it is a window's."""
    x, pads, _, axes = node.inputs
    if all(isinstance(user, Node) and "strides" in user.attrs for user in node.output.uses):
        return False
    return any(
        change.moves(size) and isinstance(after, int) and before == 0 and after != 0
        for size, (before, after) in zip(x.shape, pad_amounts(x, pads, axes) or ())
    )


def _summed_sizes(total: Value) -> list[Dim]:
    """The sizes of the axes that ``total`` is a sum along."""
    node = total.producer
    if node is None:
        return []
    if node.kind in ("ReduceSum", "ReduceSumSquare", "ReduceL1", "ReduceL2"):
        return [node.inputs[0].shape[axis] for axis in reduced_axes(*node.inputs) or ()]
    if node.kind == "MatMul":
        return [node.inputs[0].shape[-1]]
    return _summed_sizes(node.inputs[0]) if node.op.rearranges else []


def _scaled_sum(node: Node, change: _Change) -> bool:
    """A sum along the changed axis, over something like the old number of its terms."""
    for total, factor in (node.inputs, node.inputs[::-1]):
        terms, number = dims.product(_summed_sizes(total)), factor.scalar
        count = change.was(terms)
        if number and change.moves(terms) and isinstance(count, int) and count > 1:
            divisor = number if node.kind == "Div" else 1 / number
            times = round(divisor / count) if math.isfinite(divisor) else 0
            usual = (count * max(times, 1), count - 1, math.sqrt(count))
            if any(math.isclose(divisor, x, rel_tol=1e-3) for x in usual):
                return True
    return False


_RULES: dict[str, Callable[[Node, _Change], bool]] = {
    "Slice": _slice,
    **dict.fromkeys(["Gather", "GatherElements", "ScatterElements"], _gather),
    **dict.fromkeys(["GatherND", "ScatterND"], _gather_nd),
    "Reshape": _reshape,
    "Resize": _resize,
    **dict.fromkeys(["AveragePool", "MaxPool", "MaxPoolWithIndices", "LpPool"], _pool),
    "TopK": _top_k,
    "Pad": _pad,
    **dict.fromkeys(["Div", "Mul"], _scaled_sum),
}
