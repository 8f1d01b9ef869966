"""Checking a graph that came from a file, and working out again all that follows from it."""

from __future__ import annotations

import inspect
import re
from collections.abc import Iterator
from functools import cache
from typing import Any

import numpy as np

from graphwright.errors import ModelError, UnsupportedError
from graphwright.ir.builder import canonical_attrs
from graphwright.ir.check import check_structure
from graphwright.ir.dims import Sym
from graphwright.ir.graph import Graph, Node, Origin, Role, Scope, Value
from graphwright.ir.infer import infer
from graphwright.ir.metadata import Metadata
from graphwright.ir.ops.control import COUNTER_TYPES
from graphwright.ir.ports import Ports
from graphwright.ir.registry import Op
from graphwright.ir.types import (
    FLOAT16,
    FLOAT32,
    STRING,
    OptionalType,
    SequenceType,
    TensorType,
    tensor_of,
)

NUMBER_TYPES = frozenset(
    {
        "bool",
        *(f"{sign}int{bits}" for sign in ("", "u") for bits in (2, 4, 8, 16, 32, 64)),
        *(f"float{bits}" for bits in (16, 32, 64)),
        *(f"float8_{form}" for form in ("e4m3fn", "e4m3fnuz", "e5m2", "e5m2fnuz", "e8m0fnu")),
        *("bfloat16", "float6_e2m3fn", "float6_e3m2fn", "float4_e2m1fn", "complex64", "complex128"),
    }
)
MAX_SIZE_PARTS = 100_000
"""The most parts that one symbolic size may have when it is written out in full."""
MAX_NESTING = 32
"""How deeply subgraphs may nest. It leaves room for those that a frontend adds to a source's."""

_INTEGERS = (int, np.integer, np.bool_)
_ITEMS: dict[str, tuple[type, ...]] = {
    **dict.fromkeys(["int", "Ints", "bool"], _INTEGERS),
    "float": (*_INTEGERS, float, np.floating),
    "Dim": (*_INTEGERS, Sym),
    "DType": (np.dtype,),
    "Array": (np.ndarray, np.generic),
    "str": (str,),
    "None": (type(None),),
    "generic": (np.generic,),
    "Type": (TensorType, SequenceType, OptionalType),
    "Any": (Graph,),
}
"""What each word in the annotation of an attribute lets it hold."""


def expect(condition: bool, message: str) -> None:
    if not condition:
        raise ModelError(message)


def is_storable(op: Op) -> bool:
    """Whether ``op`` is one of the IR's own, and not the private op of some emitter."""
    return (op.kernel or op.decompose).__module__.startswith("graphwright.ir.")


def check_sizes(rows: list[list[Any]]) -> None:
    """Refuse rows that refer to each other so that building them would take exponential time."""
    parts: list[int] = []
    for kind, *items in rows:
        if kind == "sum":
            used = [row for _, *factors in items for row in factors]
            expect(all(rows[row][0] != "sum" for row in used), "a sum is a factor of a size")
        else:
            used = [item[1] for item in items if isinstance(item, list)]
        expect(all(0 <= row < len(parts) for row in used), "a size is used before it is defined")
        parts.append(1 + sum(parts[row] for row in used))
        expect(parts[-1] <= MAX_SIZE_PARTS, f"a size has more than {MAX_SIZE_PARTS} parts")


def restore(graph: Graph) -> None:
    """Check every field of a model, widen its float16 storage, and infer its types."""
    _check_graph(graph)
    for value in graph.constants:
        _restore_constant(value)
    expect(graph.failure is None, "the model is marked as a branch that cannot run")
    expect(bool(graph.outputs), "the model has no outputs")
    expect(len({x.name for x in graph.inputs}) == len(graph.inputs), "two inputs have one name")
    for value in graph.inputs:
        sizes = tensor_of(value.type).shape or ()
        is_plain = all(n >= 0 if isinstance(n, int) else n.name is not None for n in sizes)
        expect(is_plain, f"the input {value.name!r} cannot be a {value.type}")
    _complete_attributes(graph)
    check_structure(graph)
    infer(graph)
    expect(all(isinstance(x.first, np.ndarray | None) for x in graph.state), "its state is bad")
    if reason := Ports.of(graph).state_fault():
        raise ModelError(reason)


def _check_graph(graph: Graph, depth: int = 0) -> None:
    expect(depth <= MAX_NESTING, f"its subgraphs are nested more than {MAX_NESTING} deep")
    texts = [graph.name, graph.doc, graph.failure or "", *graph.output_names]
    expect(_all_are(str, *texts, *graph.metadata.values()), "a name in a graph is not text")
    Metadata.of(graph)
    expect(type(graph.opset) is int and graph.opset >= 0, "its opset is not a whole number")
    labels = [size for sizes in graph.output_dims.values() for size in sizes]
    expect(_all_are(int | str | None, *labels), "an output has a bad size")
    for value in graph.inputs:
        _check_value(value)
    for node in graph.nodes:
        for value in node.outputs:
            _check_value(value)
        _check_node(node)
        for subgraph in node.subgraphs:
            _check_graph(subgraph, depth + 1)


def _all_are(kind: Any, *items: object) -> bool:
    return all(isinstance(item, kind) for item in items)


def _check_value(value: Value) -> None:
    expect(isinstance(value.name, str), "the name of a value is not text")
    expect(_is_type(value.type), f"the value {value.name!r} has a bad type")
    value.contents = None


def _is_type(type_: object) -> bool:
    if isinstance(type_, SequenceType | OptionalType):
        return _is_type(type_.element)
    return (
        isinstance(type_, TensorType)
        and isinstance(type_.dtype, np.dtype)
        and _is_dtype(type_.dtype)
        and isinstance(type_.shape, tuple | None)
        and _all_are(int | Sym, *type_.shape or ())
    )


@cache
def _is_dtype(dtype: np.dtype[Any]) -> bool:
    return dtype == STRING or (dtype.name in NUMBER_TYPES and dtype.isnative)


def _restore_constant(value: Value) -> None:
    _check_value(value)
    data, label = value.data, f"the constant {value.name!r}"
    if not isinstance(data, np.ndarray) or not isinstance(value.role, Role):
        raise ModelError(f"{label} lacks its array or its role")
    if (data.dtype, value.dtype) == (FLOAT16, FLOAT32):
        data = value.data = data.astype(FLOAT32)
    expect(value.type == TensorType(data.dtype, data.shape), f"{label} is not a {value.type}")
    expect(data.dtype != STRING or _all_are(str | bytes, *data.flat), f"{label} is not text")


def _check_node(node: Node) -> None:
    op, origin = node.op, node.origin
    if not is_storable(op):
        raise UnsupportedError(f"graphwright has no operator {op.name}")
    is_origin = (
        isinstance(origin, Origin)
        and isinstance(origin.name, str)
        and isinstance(origin.scope, tuple)
        and _all_are(Scope, *origin.scope)
        and all(_all_are(str, s.name, s.class_name) and type(s.call) is int for s in origin.scope)
    )
    expect(is_origin, f"a {op.name} node has a bad origin")
    node.inputs += [None] * (len(op.operands) - len(node.inputs))
    is_full = all(value is not None for value in node.inputs[: op.required])
    expect(is_full, f"{node.label} lacks an operand")
    expect(op.variadic or len(node.inputs) == len(op.operands), f"{node.label} has extra operands")
    for name, attr in node.attrs.items():
        if name not in op.attrs:
            raise UnsupportedError(f"{op.name} has no attribute {name!r}")
        kinds = _item_types(op)[name]
        is_right = all(isinstance(item, kinds) and _is_sound(item) for item in _leaves(attr))
        expect(is_right, f"the attribute {name} of {node.label} has the wrong type")
    if node.kind == "Loop":
        counters = tuple(value.type for value in node.attrs["body"].inputs[:2])
        expect(counters == COUNTER_TYPES, f"the body of {node.label} has the wrong inputs")
    node.guards, node.stale = (), True


@cache
def _item_types(op: Op) -> dict[str, tuple[type, ...]]:
    """What each attribute may hold, by the annotations of the op's own signature."""
    function = op.kernel or op.decompose
    assert function is not None
    parameters = inspect.signature(function).parameters
    words = {name: re.findall(r"\w+", str(parameters[name].annotation)) for name in op.attrs}
    return {
        name: tuple(kind for word in words[name] for kind in _ITEMS.get(word, ()))
        for name in op.attrs
    }


def _is_sound(item: object) -> bool:
    if isinstance(item, np.dtype):
        return _is_dtype(item)
    return not isinstance(item, TensorType | SequenceType | OptionalType) or _is_type(item)


def _leaves(attr: Any) -> Iterator[Any]:
    if isinstance(attr, tuple | list):
        for item in attr:
            yield from _leaves(item)
    else:
        yield attr


def _complete_attributes(graph: Graph) -> None:
    """Attributes that a later release adds get their defaults, which keep the old meaning."""
    for node in graph.nodes:
        if graph.failure is None:
            node.attrs = canonical_attrs(node.op, node.inputs, node.attrs)
        else:
            node.attrs = node.op.attrs | node.attrs
        for subgraph in node.subgraphs:
            _complete_attributes(subgraph)
