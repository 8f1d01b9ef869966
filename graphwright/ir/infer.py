"""Inference of types, guards and the contents of small values."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from graphwright.errors import ShapeError, UnsupportedError
from graphwright.ir import dims, guards
from graphwright.ir.builder import building, results_of
from graphwright.ir.graph import Graph, Node, Role, UnknownRank, Value
from graphwright.ir.registry import Op
from graphwright.ir.types import Array, TensorType, Type, hide_inner_sizes, map_dims, tensor_of

SMALL = 64
"""The most items whose contents a value carries."""


def infer(graph: Graph) -> None:
    """Infer every node again, as is needed after a change to the inputs' types."""
    for node in graph.nodes:
        infer_node(node)


def infer_node(node: Node) -> None:
    """Bring the outputs of ``node`` up to date, and mark their users stale if they changed."""
    try:
        _check_alike(node)
        with guards.recording() as recorded:
            types = [_manageable(type_) for type_ in _types(node)]
        if not node.outputs:
            node.outputs = [Value(type_, producer=node) for type_ in types]
        before = [(value.type, value.contents) for value in node.outputs]
        for value, type_ in zip(node.outputs, types, strict=True):
            value.type = type_
        contents = _contents(node)
    except ShapeError as error:
        given = ", ".join(str(value.type) for value in node.operands[:6])
        raise ShapeError(f"{node.label} on {given or 'no operands'}: {error}") from None
    for value, (old_type, old_contents), new in zip(node.outputs, before, contents):
        value.contents = new
        if value.uses and (old_type != value.type or not _same_contents(old_contents, new)):
            for user in value.uses:
                user.mark_stale()
    node.guards, node.stale = tuple(recorded), False


def _manageable(type_: Type) -> Type:
    """Give unwieldy sizes fresh symbols, or they could grow without end along a chain."""
    if not any(map(dims.is_unwieldy, tensor_of(type_).shape or ())):
        return type_
    return map_dims(type_, lambda size: dims.fresh() if dims.is_unwieldy(size) else size)


def _same_contents(a: Array | None, b: Array | None) -> bool:
    return a is b if a is None or b is None else np.array_equal(a, b)


def _check_alike(node: Node) -> None:
    alike = (node.inputs[index] for index in node.op.alike)
    if len({value.dtype for value in alike if value is not None}) > 1:
        raise ShapeError("the operands must have one dtype")


def _types(node: Node) -> list[Type]:
    op, inputs, attrs = node.op, node.inputs, node.attrs
    if op.types is not None:
        return list(op.types(*inputs, **attrs))
    count = op.outputs if isinstance(op.outputs, int) else op.outputs(*inputs, **attrs)
    try:
        if op.shape is None:
            return _traced_types(node)
        shapes = op.shape(*inputs, **attrs)
        shapes = [tuple(shape) for shape in ([shapes] if op.outputs == 1 else shapes)]
    except UnknownRank:
        shapes = [None] * count
    dtype = op.dtype(*inputs, **attrs) if callable(op.dtype) else op.dtype
    if dtype is None:
        dtype = node.operands[0].dtype
    dtypes = dtype if isinstance(dtype, list) else [dtype] * count
    return [TensorType(np.dtype(dtype), shape) for dtype, shape in zip(dtypes, shapes, strict=True)]


def trace_decomposition(op: Op, inputs: Sequence[Value | None], attrs: dict[str, Any]) -> Graph:
    """The decomposition of ``op`` as a graph of its own, whose inputs are the given new values."""
    assert op.decompose is not None
    graph = Graph()
    graph.inputs = [value for value in inputs if value is not None]
    with building(graph, near=graph.inputs, scratch=True):
        returned = op.decompose(*inputs, **attrs)
        if returned is None:
            raise UnsupportedError(f"{op.name} is not supported with these operands")
        graph.set_outputs(results_of(returned))
    return graph


def _traced_types(node: Node) -> list[Type]:
    since = dims.watermark()
    inputs = [None if value is None else value.twin() for value in node.inputs]
    graph = trace_decomposition(node.op, inputs, node.attrs)
    for guard in (guard for inner in graph.nodes for guard in inner.guards):
        if not any(dims.depends_on_data(side, since) for side in (guard.left, guard.right)):
            guards.require(guard)
    return hide_inner_sizes([value.type for value in graph.outputs], since)


def is_small(value: Value) -> bool:
    """Whether ``value`` is a tensor of a fixed size of at most ``SMALL`` items."""
    if not value.has_rank:
        return False
    fixed = [size for size in value.shape if isinstance(size, int)]
    return len(fixed) == value.rank and math.prod(fixed) <= SMALL


def _contents(node: Node) -> Sequence[Array | None]:
    from graphwright.ir.evaluate import run_kernel

    op = node.op
    unknown = [None] * len(node.outputs)
    if op.random or op.effect or not all(map(is_small, node.outputs)) or node.subgraphs:
        return unknown
    try:
        if op.kernel is not None and all(map(_is_small_and_fixed, node.operands)):
            return run_kernel(node, [None if v is None else v.known for v in node.inputs])
        if op.contents is None or node.output.dtype.kind not in "ib":
            return unknown
        items = op.contents(node)
    except (IndexError, ValueError) as error:
        raise ShapeError(str(error)) from None
    if items is None:
        return unknown
    arrays = [items] if op.outputs == 1 else items
    return [_settle(np.asarray(x, dtype=object), value) for x, value in zip(arrays, node.outputs)]


def _is_small_and_fixed(value: Value) -> bool:
    known = value.known
    return known is not None and known.size <= SMALL and value.role is not Role.PARAMETER


def _settle(items: Array, value: Value) -> Array | None:
    """An ordinary array if no symbol is left in ``items``; None if nothing is known of them."""
    if all(isinstance(item, int) for item in items.flat):
        wrapped = [(item + 2**63) % 2**64 - 2**63 for item in items.flat]
        return np.array(wrapped, np.int64).astype(value.dtype).reshape(items.shape)
    if any(item is not None and dims.is_unwieldy(item) for item in items.flat):
        return None
    return None if all(item is None for item in items.flat) else items
