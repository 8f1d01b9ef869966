"""Keys and values that are repeated for groups of query heads, which the kernel reads only once."""

from __future__ import annotations

import numpy as np

from graphwright.ir import dims
from graphwright.ir.builder import op
from graphwright.ir.graph import Value
from graphwright.ir.ops.rules import with_rank, with_size


def shared_heads(key: Value, value: Value) -> tuple[Value, Value]:
    """Both with one head for each group, if they are repeated alike. Otherwise as they are."""
    if key.rank >= 3 and value.rank >= 3:
        few_keys, few_values = (_unrepeated(x, x.rank - 3) or x for x in (key, value))
        if few_keys.shape[:-2] == few_values.shape[:-2]:
            return few_keys, few_values
    return key, value


def _unrepeated(x: Value, axis: int) -> Value | None:
    """What gives ``x`` when each of its items is repeated in place along ``axis``."""
    node, size = x.producer, x.shape[axis]
    if node is None or not isinstance(size, int) or size < 2 or not node.operands:
        return None
    source = node.operands[0]
    if not source.has_rank:
        return None
    if node.kind == "Transpose":
        found = _unrepeated(source, node.attrs["perm"][axis])
        return found and op.Transpose(found, perm=node.attrs["perm"])
    if node.kind == "Cast":
        found = _unrepeated(source, axis)
        return found and op.Cast(found, **node.attrs)
    if node.kind in ("Expand", "Tile"):
        return _before_spreading(x, axis)
    if node.kind == "Reshape":
        pair = source.shape[axis : axis + 2]
        if source.rank != x.rank + 1 or source.shape != with_size(x.shape, axis, *pair):
            return None
        found = _before_spreading(source, axis + 1) if dims.product(pair) == size else None
        return found and op.Squeeze(found, [axis + 1])
    if node.kind == "Gather" and node.attrs["axis"] == axis and source.rank == x.rank:
        heads, indices = source.shape[axis], node.inputs[1].known
        if isinstance(heads, int) and heads > 0 and indices is not None:
            is_repeat = np.array_equal(indices, np.repeat(np.arange(heads), size // heads))
            return source if is_repeat else None
    return None


def _before_spreading(x: Value, axis: int) -> Value | None:
    """The operand of an Expand or a Tile that only lengthens ``axis`` from one item."""
    node = x.made_by("Expand", "Tile")
    if node is None or not node.inputs[0].has_rank:
        return None
    source = with_rank(node.inputs[0], x.rank)
    return source if source.shape == with_size(x.shape, axis, 1) else None
