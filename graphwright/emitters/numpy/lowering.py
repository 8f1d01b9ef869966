"""Rewriting a graph until NumPy source can say every node."""

from __future__ import annotations

from typing import Any

from graphwright.emitters.numpy.kernels import has_kernel, has_plain_attributes
from graphwright.emitters.numpy.spellings import Lowering
from graphwright.emitters.weights import DTYPE_CODES
from graphwright.errors import UnsupportedError
from graphwright.ir import Graph, Node, TensorType, Value, bind
from graphwright.ir.builder import results_of
from graphwright.ir.ops.rules import cast
from graphwright.ir.passes.channels_first import keep_channels_first
from graphwright.ir.passes.legalize import legalize
from graphwright.ir.passes.merge_reshapes import merge_reshapes
from graphwright.ir.passes.raising import raise_layers
from graphwright.ir.passes.simplify import simplify
from graphwright.ir.passes.widen_narrow import widen_narrow
from graphwright.ir.types import FLOAT16, FLOAT32

_DTYPES = DTYPE_CODES.keys() - {"bfloat16"}


def _is_half(value: Value | None) -> bool:
    return value is not None and isinstance(value.type, TensorType) and value.dtype == FLOAT16


def _needs_widening(node: Node) -> bool:
    return not node.op.exact and any(map(_is_half, node.operands))


def _supports(node: Node) -> bool:
    if any(value.dtype.name not in _DTYPES for value in node.operands + node.outputs):
        return False
    if _needs_widening(node):
        return False
    if not hasattr(Lowering, f"emit_{node.kind}"):
        return has_kernel(node.op) and has_plain_attributes(node)
    check = getattr(Lowering, f"supports_{node.kind}", None)
    return check is None or check(node)


def _widen_halves(node: Node) -> Any:
    """A primitive on float16 computes in float32. A composite says for itself where it does."""
    if node.op.kernel is None or not _needs_widening(node):
        return None
    operands = [cast(x, FLOAT32) if x and _is_half(x) else x for x in node.inputs]
    results = results_of(bind(node.kind, *operands, **node.attrs))
    return [cast(new, FLOAT16) if _is_half(old) else new for old, new in zip(node.outputs, results)]


def prepare(graph: Graph) -> Graph:
    """A copy of ``graph`` with its layers raised, in which every node has a spelling."""
    graph = graph.copy()
    raise_layers(graph)
    if keep_channels_first(graph):
        raise_layers(graph)
    merge_reshapes(graph)
    simplify(graph)
    legalize(graph, _supports, "NumPy source", [widen_narrow, _widen_halves])
    for value in graph.inputs + graph.outputs:
        if value.dtype.name not in _DTYPES:
            raise UnsupportedError(f"NumPy source cannot hold {value.name!r}, a {value.type}")
    return graph
