"""Write a run of reshapes, or of concatenations, as one."""

from __future__ import annotations

from graphwright.ir.builder import op
from graphwright.ir.graph import Graph, Node, Value
from graphwright.ir.rewrite import rewrite

_MOST_JOINED = 16


def merge_reshapes(graph: Graph) -> bool:
    """Merge each run. This only shortens emitted source, as engines copy nothing on a reshape."""
    return rewrite(graph, _merge)


def _merge(node: Node) -> Value | None:
    if node.kind == "Concat":
        return _concat(node)
    inner = node.inputs[0].producer if node.op.reshapes and node.output.has_rank else None
    if inner is None or not inner.op.reshapes or inner.output.only_consumer is not node:
        return None
    x, shape = inner.inputs[0], node.output.shape
    if x.shape == shape:
        return x
    if node.kind == "Reshape":
        return op.Reshape(x, node.inputs[1]) if node.attrs["allowzero"] else None
    if node.kind == inner.kind == "Unsqueeze":
        first, second = inner.inputs[1].ints, node.inputs[1].ints
        if first is None or second is None:
            return None
        added = {axis % len(shape) for axis in second}
        kept = [axis for axis in range(len(shape)) if axis not in added]
        return op.Unsqueeze(x, sorted(added | {kept[axis] for axis in first}))
    free = [size for size in shape if not isinstance(size, int)]
    if inner.kind == "Reshape" and len(free) <= 1 and 0 not in shape:
        return op.Reshape(x, [size if isinstance(size, int) else -1 for size in shape])
    return None


def _concat(node: Node) -> Value | None:
    parts: list[Value] = []
    for part in node.inputs:
        inner = part.made_by("Concat")
        is_nested = inner and inner.attrs == node.attrs and part.only_consumer is node
        parts += inner.inputs if inner and is_nested else [part]
    return (
        op.Concat(*parts, **node.attrs) if len(node.inputs) < len(parts) <= _MOST_JOINED else None
    )
