"""Give each product its stored matrix in the order in which it lies in memory.

A weight is often a transposed view of the file's data. Packing reads either order, so naming the
one that exists saves a copy of the largest arrays in the model.
"""

from __future__ import annotations

from graphwright.ir.builder import bind
from graphwright.ir.graph import Graph, Node, Role, Value, constant
from graphwright.ir.rewrite import rewrite


def follow_storage_order(graph: Graph) -> bool:
    """Flip ``transposed`` wherever that makes the right factor row-major."""
    flipped: dict[Value, Value] = {}

    def flip(node: Node) -> Value | None:
        if node.kind != "c.MatMul":
            return None
        a, b, *others = node.inputs
        if b.data is None or b.rank != 2 or b.data.flags.c_contiguous:
            return None
        if not b.data.flags.f_contiguous:
            return None
        stored = flipped.setdefault(b, constant(b.data.T, b.role or Role.BUFFER, b.name))
        attrs = node.attrs | {"transposed": not node.attrs["transposed"]}
        return bind(node.kind, a, stored, *others, **attrs)

    return rewrite(graph, flip, revisit=False)
