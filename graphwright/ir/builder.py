"""Appending nodes to a graph: ``op.Conv(x, w, strides=(2, 2))`` inside ``building(graph)``.

An operand may be a value, an array, a Python number, a dim or a list of dims. Numbers take the
dtype of the operands that the op calls ``alike``; otherwise integers are int64 and floats float32.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial
from typing import Any

import numpy as np

from graphwright.errors import ShapeError
from graphwright.ir import dims
from graphwright.ir.dims import Dim, Sym
from graphwright.ir.graph import Graph, Node, Origin, UnknownRank, Value, constant
from graphwright.ir.registry import REQUIRED, Op, lookup
from graphwright.ir.types import FLOAT32, INT64, Array, DType, TensorType, is_float

Anchor = tuple[Value, int]
"""A tensor and one of its axes: a place to read a size at run time."""


class Builder:
    """Where new nodes go, what they are credited to, and where sizes can be read."""

    def __init__(self, graph: Graph, origin: Origin, scratch: bool) -> None:
        self.graph = graph
        self.origin = origin
        self.scratch = scratch
        self._anchors: dict[Dim, Anchor] = {}
        self._noticed: list[Value] = []

    def notice(self, values: Iterable[Value]) -> None:
        """Remember ``values`` as places to read their sizes, unless earlier ones serve."""
        self._noticed += values

    def forget(self, values: Iterable[Value]) -> None:
        """Stop reading sizes from ``values``."""
        gone = set(values)
        self._anchors = {size: x for size, x in self.anchors.items() if x[0] not in gone}

    @property
    def anchors(self) -> dict[Dim, Anchor]:
        """Where to read each size. Most builders never ask, so it is worked out on demand."""
        for size, anchor in _anchors_in(self._noticed):
            self._anchors.setdefault(size, anchor)
        self._noticed.clear()
        return self._anchors

    def find_symbol(self, size: Sym) -> Anchor:
        """Some value in reach that has the bare symbol ``size`` as a dim."""
        graphs = [self.graph]
        while graphs[-1].parent is not None:
            graphs.append(graphs[-1].parent)
        inputs = (value for graph in graphs for value in graph.inputs)
        results = (v for graph in graphs for node in reversed(graph.nodes) for v in node.outputs)
        for values in (inputs, results):
            for found, anchor in _anchors_in(values):
                if found == size:
                    return anchor
        if not self.scratch:
            raise ShapeError(f"no tensor in reach has the size {size}")
        return graphs[-1].add_input("", TensorType(FLOAT32, (size,))), 0


def _anchors_in(values: Iterable[Value]) -> Iterator[tuple[Dim, Anchor]]:
    for value in values:
        if value.has_rank:
            for axis, size in enumerate(value.shape):
                if isinstance(size, Sym):
                    yield size, (value, axis)


_current: ContextVar[Builder] = ContextVar("builder")


def current() -> Builder:
    """The innermost active builder."""
    return _current.get()


@contextmanager
def building(
    graph: Graph, origin: Origin | None = None, near: Iterable[Value] = (), scratch: bool = False
) -> Iterator[Builder]:
    """Append to ``graph`` inside the block. Sizes are read from ``near`` where it has them.

    A ``scratch`` graph is traced only for its types, so it may invent inputs to read sizes from.
    """
    builder = Builder(graph, origin or Origin(), scratch)
    builder.notice(near)
    token = _current.set(builder)
    try:
        yield builder
    finally:
        _current.reset(token)


@contextmanager
def credited_to(origin: Origin) -> Iterator[None]:
    """Give the nodes that are made inside the block this origin."""
    builder = current()
    outer, builder.origin = builder.origin, origin
    try:
        yield
    finally:
        builder.origin = outer


def add_node(kind: str, operands: Sequence[Any], attrs: dict[str, Any]) -> Node:
    """Append a node to the current graph, and infer its outputs."""
    from graphwright.ir.infer import infer_node

    builder, definition = current(), lookup(kind)
    inputs = _operand_values(definition, operands)
    complete = canonical_attrs(definition, inputs, attrs)
    node = Node(builder.graph, definition, inputs, complete, builder.origin)
    try:
        infer_node(node)
    except BaseException:
        node.detach()
        raise
    builder.graph.nodes.append(node)
    builder.notice(node.operands + node.outputs)
    return node


def bind(kind: str, /, *operands: Any, **attrs: Any) -> Any:
    """Append a node and return its output, or a list for an op that can have several."""
    node = add_node(kind, operands, attrs)
    return node.output if node.op.outputs == 1 else list(node.outputs)


class _Namespace:
    def __getattr__(self, kind: str) -> Callable[..., Any]:
        if kind.startswith("_"):
            raise AttributeError(kind)
        return partial(bind, kind)


op = _Namespace()
"""``op.Name(...)`` is ``bind("Name", ...)``."""


def canonical_attrs(
    definition: Op, inputs: Sequence[Value | None], attrs: dict[str, Any]
) -> dict[str, Any]:
    """Every attribute of the op, with defaults filled in and in its canonical form."""
    if unknown := attrs.keys() - definition.attrs.keys():
        raise ShapeError(f"{definition.name} has no attribute {min(unknown)}")
    complete = {
        key: tuple(attr) if isinstance(attr, list) else attr
        for key, attr in (definition.attrs | attrs).items()
    }
    for key, attr in complete.items():
        if attr is REQUIRED:
            raise ShapeError(f"{definition.name} needs the attribute {key}")
    if definition.normalize is None:
        return complete
    try:
        return complete | definition.normalize(*inputs, **complete)
    except UnknownRank:
        return complete


def _operand_values(definition: Op, operands: Sequence[Any]) -> list[Value | None]:
    slots = list(operands) + [None] * (len(definition.operands) - len(operands))
    if len(slots) > len(definition.operands) and not definition.variadic:
        raise ShapeError(f"{definition.name} takes at most {len(definition.operands)} operands")
    for name, operand in zip(definition.operands[: definition.required], slots):
        if operand is None:
            raise ShapeError(f"{definition.name} needs the operand {name}")
    given = [operand for operand in slots if isinstance(operand, Value)]
    typed = (slots[index] for index in definition.alike)
    shared = next((x.dtype for x in typed if isinstance(x, Value | np.ndarray | np.generic)), None)
    return [
        None if x is None else as_value(x, shared if index in definition.alike else None, given)
        for index, x in enumerate(slots)
    ]


def as_value(operand: Any, dtype: DType | None = None, near: Sequence[Value] = ()) -> Value:
    """``operand`` as a value; ``dtype`` applies to Python numbers and dims only."""
    if isinstance(operand, Value):
        return operand
    if isinstance(operand, np.ndarray | np.generic):
        return constant(operand)
    items = np.array(operand, dtype=object)
    if any(isinstance(item, Sym) for item in items.flat):
        if dtype is not None and is_float(dtype):
            return bind("Cast", sizes(items, INT64, near), to=dtype)
        return sizes(items, dtype or INT64, near)
    if dtype is None:
        natural = np.array(operand).dtype if items.size else INT64
        dtype = FLOAT32 if natural.kind == "f" else natural
    with np.errstate(over="ignore"):
        return constant(np.array(operand).astype(dtype))


def sizes(items: Array, dtype: DType = INT64, near: Sequence[Value] = ()) -> Value:
    """A Dims value that computes the object array of dims ``items`` from shapes in reach."""
    builder = current()
    nearby = dict(reversed(list(_anchors_in(near))))
    used: dict[Anchor, int] = {}

    def localise(part: Sym) -> Dim | None:
        anchor = nearby.get(part) or builder.anchors.get(part)
        if anchor is None and part.name is not None:
            anchor = builder.anchors[part] = builder.find_symbol(part)
        return None if anchor is None else dims.symbol(str(used.setdefault(anchor, len(used))))

    exprs = [dims.rebuild(x, localise) if isinstance(x, Sym) else int(x) for x in items.flat]
    tensors, axes = [value for value, _ in used], [axis for _, axis in used]
    return bind("Dims", *tensors, axes=axes, exprs=exprs, shape=items.shape, dtype=dtype)


def subgraph(input_types: Iterable[Any], function: Callable[..., Sequence[Any]]) -> Graph:
    """Trace ``function`` into a graph nested in the current one."""
    outer = current()
    graph = Graph(parent=outer.graph)
    inputs = [graph.add_input("", type_) for type_ in input_types]
    try:
        with building(graph, outer.origin, inputs, outer.scratch):
            graph.set_outputs([as_value(result) for result in function(*inputs)])
    except BaseException:
        graph.detach()
        raise
    return graph


def results_of(returned: Any) -> list[Value]:
    """What a decomposition or a rewrite returned, as a list of values."""
    return [as_value(x) for x in (returned if isinstance(returned, list | tuple) else [returned])]
