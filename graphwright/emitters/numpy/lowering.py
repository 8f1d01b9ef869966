"""Rewriting a graph until NumPy source can say every node."""

from __future__ import annotations

from typing import Any

from graphwright.emitters.numpy.kernels import has_kernel, is_plain
from graphwright.emitters.numpy.spellings import Lowering
from graphwright.emitters.weights import DTYPE_CODES
from graphwright.errors import UnsupportedError
from graphwright.ir import Graph, Node, TensorType
from graphwright.ir.ops.rules import widen_halves
from graphwright.ir.passes.channels_first import keep_channels_first
from graphwright.ir.passes.counted_indices import scatter_as_concat
from graphwright.ir.passes.fold_fills import fold_fills
from graphwright.ir.passes.legalize import legalize
from graphwright.ir.passes.merge_reshapes import merge_reshapes
from graphwright.ir.passes.raising import raise_layers
from graphwright.ir.passes.remove_dropout import remove_dropout
from graphwright.ir.passes.simplify import simplify
from graphwright.ir.passes.widen_narrow import widen_narrow
from graphwright.ir.rewrite import rewrite
from graphwright.ir.types import FLOAT16

_DTYPES = DTYPE_CODES.keys() - {"bfloat16"}


def _needs_widening(node: Node) -> bool:
    tensors = (x for x in node.operands if isinstance(x.type, TensorType))
    return not node.op.exact and any(x.dtype == FLOAT16 for x in tensors)


def _supports(node: Node) -> bool:
    if any(value.dtype.name not in _DTYPES for value in node.operands + node.outputs):
        return False
    if _needs_widening(node):
        return False
    if not hasattr(Lowering, f"emit_{node.kind}"):
        return has_kernel(node.op) and all(map(is_plain, node.attrs.values()))
    return Lowering.accepts(node)


def _widen_halves(node: Node) -> Any:
    """A primitive on float16 computes in float32. A composite says for itself where it does."""
    return widen_halves(node) if node.op.kernel and _needs_widening(node) else None


def prepare(graph: Graph) -> Graph:
    """A copy of ``graph`` with its layers raised, in which every node has a spelling."""
    graph = graph.copy()
    remove_dropout(graph)
    raise_layers(graph)
    if keep_channels_first(graph):
        raise_layers(graph)
    rewrite(graph, scatter_as_concat)
    fold_fills(graph)
    merge_reshapes(graph)
    simplify(graph)
    legalize(graph, _supports, "NumPy source", [widen_narrow, _widen_halves])
    for value in graph.inputs + graph.outputs:
        if value.dtype.name not in _DTYPES:
            raise UnsupportedError(f"NumPy source cannot hold {value.name!r}, a {value.type}")
    return graph
